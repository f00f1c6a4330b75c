//! Reads the history of alerts, counts duplicates in it, and prunes it.

use jiff::Timestamp;
use uuid::Uuid;

use crate::{
    alert::{Alert, ListAlerts},
    store::{Db, Stored, call, column},
    value::{AlertName, Name},
};

pub(crate) async fn list_alerts(db: &Db, list: &ListAlerts, before: Uuid, rows: i64) -> Stored<Vec<Alert>> {
    let (name, failed_at) = (list.name.as_ref().map(AlertName::as_str), list.failed_at.as_ref().map(Name::as_str));
    call!(db, list_alerts(name, failed_at, before, rows)).list()
}

/// The duplicates that one alert held back.
#[derive(Clone, Copy, Default)]
pub(crate) struct Duplicates {
    pub count: i64,
    pub latest: Timestamp,
}

/// Gives the alerts that it left out because a row is locked.
pub(crate) async fn count_duplicates(db: &Db, all: &[(Uuid, Duplicates)]) -> Stored<Vec<Uuid>> {
    call!(db, count_duplicates(
        ids: column(all, |(id, _)| *id), counts: column(all, |(_, it)| it.count), times: column(all, |(_, it)| it.latest),
    ))
    .list()
}

pub(crate) async fn prune_alerts(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_alerts(after, seconds)).row()?.try_get(0)?)
}

pub(crate) async fn prune_incidents(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_incidents(after, seconds)).row()?.try_get(0)?)
}
