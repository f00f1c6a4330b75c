//! Starts, renews and reads the lease of a build that its caller runs.

use serde::Deserialize;

use crate::{
    build::Position,
    lease::LeaseKey,
    store::{Db, Stored, call},
    value::Deployment,
};

#[derive(Clone, Copy)]
pub(crate) enum LeaseAction<'a> {
    Start,
    Renew,
    /// Notes who cancels it.
    Cancel(&'a str),
    Read,
}

#[derive(Deserialize)]
pub(crate) struct CallerLease {
    pub deployment: Deployment,
    /// After a start or a renewal: that it was granted. Otherwise: that writes under the lease are still taken.
    pub is_held: bool,
    /// A start would start it now.
    pub is_turn: bool,
    /// How long it has been building.
    pub seconds: Option<f64>,
    pub log: Option<Position>,
}

/// None if there is no such deployment that a caller runs.
pub(crate) async fn use_lease(
    db: &Db,
    LeaseKey { id, token }: LeaseKey,
    action: LeaseAction<'_>,
) -> Stored<Option<CallerLease>> {
    let (action, by) = match action {
        LeaseAction::Start => ("start", None),
        LeaseAction::Renew => ("renew", None),
        LeaseAction::Cancel(by) => ("cancel", Some(by)),
        LeaseAction::Read => ("read", None),
    };
    call!(db, use_lease(id, token, action, by)).first()
}
