//! The read that explains a lost claim.

use std::sync::Arc;

use serde::Deserialize;
use uuid::Uuid;

use super::Candidate;
use crate::{
    store::{Batch, Db, IfLocked, Stored, call, column},
    value::{Deployment, Hold, Slug},
};

/// Asks what stands in a candidate's way.
#[derive(Clone)]
pub(crate) struct Inspection {
    pub candidate: Arc<Candidate>,
    /// A claim for it had an unknown outcome.
    pub unsure: bool,
}

impl Inspection {
    /// Inspections of one app with the same question get the same answer.
    pub fn question(&self) -> impl std::hash::Hash + Eq + '_ {
        let candidate = &self.candidate;
        (candidate.slug(), candidate.key().map(|key| (key, &candidate.publish.by)), self.unsure.then_some(candidate.id))
    }
}

/// An app as one read found it.
#[derive(Deserialize)]
pub(crate) struct AppState {
    /// None when the app does not exist.
    pub slug: Option<Slug>,
    pub sequence: Option<i64>,
    pub frozen: Option<Hold>,
    pub holder: Option<Arc<Deployment>>,
    /// The holder's token, if its lease has run out.
    pub expired: Option<Uuid>,
    pub slug_taken: bool,
    /// The deployment that this candidate, or its idempotency key, has made already.
    pub earlier: Option<Arc<Deployment>>,
    pub fingerprint: Option<Uuid>,
}

pub(crate) struct Inspections(pub Db);

impl Batch for Inspections {
    type Item = Inspection;
    type Reply = AppState;

    async fn run(&self, all: &[Inspection], if_locked: IfLocked) -> Stored<Vec<AppState>> {
        call!(self.0.if_locked(if_locked), inspect_apps(
            apps: column(all, |one| one.candidate.publish.app.as_str()),
            slugs: column(all, |one| one.candidate.slug()),
            default_slugs: column(all, |one| one.candidate.default_slug.as_str()),
            bys: column(all, |one| one.candidate.publish.by.as_str()),
            keys: column(all, |one| one.candidate.key()),
            own: column(all, |one| one.unsure.then_some(one.candidate.id)),
        ))
        .list()
    }
}
