//! Finds and takes builds.

use std::{collections::HashSet, sync::Arc};

use serde::Deserialize;
use uuid::Uuid;

use crate::{
    build::Builds,
    lease::Reservation,
    store::{Db, Stored, call},
    value::Deployment,
};

/// Who a statement grants leases to.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub replica: Uuid,
    pub is_remote: bool,
    /// The length of a lease.
    pub seconds: f64,
}

impl Owner {
    pub fn kind(self) -> &'static str {
        if self.is_remote { "remote" } else { "build" }
    }
}

/// A deployment that the database gave to this replica.
#[derive(Deserialize)]
pub(crate) struct Grant {
    pub deployment: Arc<Deployment>,
    /// How long it has been building.
    pub seconds: f64,
}

#[derive(Deserialize)]
pub(crate) struct FoundGrant {
    pub token: Uuid,
    pub grant: Grant,
}

#[derive(Deserialize)]
pub(crate) struct PendingWork {
    /// A deployment is queued and could start.
    pub waiting: bool,
    /// A remote build's replica is gone.
    pub orphans: bool,
    /// This replica's builds that were asked to stop.
    pub cancels: HashSet<Uuid>,
    /// Local builds whose lease has run out.
    pub expired: Vec<Expired>,
}

/// A lease that has run out.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Expired {
    pub id: Uuid,
    pub token: Uuid,
    pub is_callers: bool,
    pub has_started: bool,
}

/// Only with `ends_waiters` does it list the callers who have let their turn pass.
pub(crate) async fn pending_work(db: &Db, replica: Uuid, ends_waiters: bool) -> Stored<PendingWork> {
    call!(db, pending_work(replica, ends_waiters)).one()
}

pub(crate) async fn start_builds(db: &Db, builds: &Builds, reservation: &Reservation) -> Stored<Vec<Grant>> {
    let (owner, per_tenant) = (builds.owner, builds.per_tenant.map(|most| i64::from(most.get())));
    let (token, most) = (reservation.token, reservation.places() as i64);
    call!(db, start_builds(replica: owner.replica, token, kind: owner.kind(), seconds: owner.seconds, most, per_tenant))
        .list()
}

pub(crate) async fn adopt_builds(db: &Db, owner: Owner, reservation: &Reservation) -> Stored<Vec<Grant>> {
    let (token, most) = (reservation.token, reservation.places() as i64);
    call!(db, adopt_builds(replica: owner.replica, token, kind: owner.kind(), seconds: owner.seconds, most)).list()
}

pub(crate) async fn granted_to(db: &Db, tokens: &[Uuid]) -> Stored<Vec<FoundGrant>> {
    call!(db, granted_to(tokens)).list()
}

#[derive(Deserialize)]
pub(crate) struct QueueSize {
    pub depth: u64,
    pub oldest_seconds: f64,
}

pub(crate) async fn queue_size(db: &Db) -> Stored<QueueSize> {
    call!(db, queue_size()).one()
}
