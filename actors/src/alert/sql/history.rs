//! Reads the history of alerts, counts duplicates in it, and prunes it.

use uuid::Uuid;

use crate::{
    alert::Alert,
    store::{Db, Stored, call, column},
    value::AlertName,
};

pub(crate) async fn list_alerts(db: &Db, name: Option<&AlertName>, before: Uuid, rows: i64) -> Stored<Vec<Alert>> {
    call!(db, list_alerts(name: name.map(AlertName::as_str), before, rows)).list()
}

/// Adds each count to its alert. Gives back those whose alert is locked.
pub(crate) async fn count_suppressed(db: &Db, counts: &[(Uuid, i64)]) -> Stored<Vec<(Uuid, i64)>> {
    call!(db, count_suppressed(ids: column(counts, |(id, _)| *id), counts: column(counts, |(_, count)| *count))).list()
}

pub(crate) async fn prune_alerts(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_alerts(after, seconds)).row()?.try_get(0)?)
}

pub(crate) async fn prune_incidents(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_incidents(after, seconds)).row()?.try_get(0)?)
}
