//! The store's own SQL functions.

use super::{Db, Stored, call, functions};

pub(crate) const FUNCTIONS: &[&str] = functions!["probe", "versions", "wakeups"];

pub(crate) async fn probe(db: &Db, needs_space: bool) -> Stored<()> {
    call!(db, probe(needs_space));
    Ok(())
}

/// Drops those of `suspects` that no replica runs, and gives the other versions that none runs.
pub(crate) async fn drop_versions(db: &Db, suspects: &[String]) -> Stored<Vec<String>> {
    call!(db, drop_versions(own: db.version(), suspects)).list()
}

pub(super) async fn send_wakeups(db: &Db, payloads: &[String]) -> Stored<()> {
    call!(db, send_wakeups(channel: db.namespace(), payloads));
    Ok(())
}
