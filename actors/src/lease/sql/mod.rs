//! The SQL functions for leases and replicas.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::{LeaseKey, Replica};
use crate::store::{Db, Stored, call, column, functions};

pub(crate) const FUNCTIONS: &[&str] = functions!["renew", "replicas"];

pub(super) enum Renewed {
    Yes,
    /// Its row was locked just now.
    NotNow,
    Lost,
}

/// Renews each lease for its length.
pub(super) async fn renew_leases(db: &Db, leases: &[(LeaseKey, Duration)]) -> Stored<Vec<Renewed>> {
    let row = call!(db, renew_leases(
        ids: column(leases, |(key, _)| key.id),
        tokens: column(leases, |(key, _)| key.token),
        seconds: column(leases, |(_, length)| length.as_secs_f64()),
    ))
    .row()?;
    Ok(column(&row.try_get::<_, Vec<Option<bool>>>("renewed")?, |renewed| match renewed {
        Some(true) => Renewed::Yes,
        Some(false) => Renewed::NotNow,
        None => Renewed::Lost,
    }))
}

/// Gives PostgreSQL's time, and whether another replica is present.
pub(super) async fn show_presence(db: &Db, replica: Uuid, name: &str, draining: bool) -> Stored<(Timestamp, bool)> {
    let (version, functions) = (env!("CARGO_PKG_VERSION"), db.version());
    let row = call!(db, show_presence(replica, name, version, functions, draining)).row()?;
    Ok((row.try_get("clock")?, row.try_get("has_peers")?))
}

pub(super) async fn list_replicas(db: &Db) -> Stored<Vec<Replica>> {
    call!(db, list_replicas()).list()
}

pub(super) async fn remove_replica(db: &Db, replica: Uuid, work_is_gone: bool) -> Stored<()> {
    call!(db, remove_replica(replica, work_is_gone));
    Ok(())
}

pub(crate) async fn prune_replicas(db: &Db) -> Stored<()> {
    call!(db, prune_replicas());
    Ok(())
}
