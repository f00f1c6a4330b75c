//! What publishing and the BuildActor need to get builds, and to write to them.

use std::{num::NonZeroU32, sync::Arc};

use actix::Addr;
use tokio::runtime::Handle;

use super::{BuildActor, Flush, sql};
use crate::{
    alert::OwnAlerts,
    lease::{LeaseKey, Room},
    runtime::Outcomes,
    store::{Batcher, Db, StoreError, Stored, Wakeups},
    value::Status,
};

/// This replica's means to take builds.
#[derive(Clone)]
pub(crate) struct Builds {
    pub owner: sql::Owner,
    pub room: Room,
    pub per_tenant: Option<NonZeroU32>,
    pub actor: Addr<BuildActor>,
}

/// The writes under a build's lease.
#[derive(Clone)]
pub(crate) struct BuildWriter {
    appends: Batcher<sql::Appends>,
    finishes: Batcher<sql::Finishes>,
}

impl BuildWriter {
    pub fn new(
        db: &Db,
        wakeups: &Wakeups,
        own: OwnAlerts,
        outcomes: Outcomes,
        limits_tenants: bool,
        runtime: &Handle,
    ) -> Self {
        Self {
            appends: Batcher::start(sql::Appends { db: db.clone(), wakeups: wakeups.clone() }, runtime),
            finishes: Batcher::start(
                sql::Finishes { db: db.clone(), wakeups: wakeups.clone(), own, outcomes, limits_tenants },
                runtime,
            ),
        }
    }

    /// Tells whether the lease still holds.
    pub(super) async fn append(&self, lease: LeaseKey, flush: Arc<Flush>) -> Stored<bool> {
        match self.appends.call((lease, flush)).await {
            // Lines that the database will never take must not keep the build from ending.
            Err(StoreError::Refused(_)) => Ok(true),
            held => held,
        }
    }

    /// Does nothing if the lease is another's by now.
    pub(super) async fn finish(&self, lease: LeaseKey, end: Arc<sql::FinalState>) -> Stored<()> {
        self.finishes.call(sql::Finish { lease, end, if_expired: false }).await
    }

    /// Ends a build on its owner's behalf, if its lease has run out.
    pub async fn abandon(&self, sql::Expired { id, token, is_callers, has_started }: sql::Expired) -> Stored<()> {
        let cause = match (is_callers, has_started) {
            (false, _) => "Its replica died, or lost the database, before the build ended. Publish again.",
            (true, true) => "Its caller died, or was cut off, before the command ended. Run it again.",
            (true, false) => "Its caller died, or was cut off, while it waited for its turn. Nothing was run.",
        };
        let (lease, error) = (LeaseKey { id, token }, Some(cause.into()));
        let end = Arc::new(sql::FinalState { status: Status::Abandoned, url: None, error });
        self.finishes.call(sql::Finish { lease, end, if_expired: true }).await
    }
}
