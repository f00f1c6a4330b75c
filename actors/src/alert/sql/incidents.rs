//! Lists incidents, and finds those that have ended.

use jiff::Timestamp;
use serde::Deserialize;
use tokio_postgres::types::Json;
use uuid::Uuid;

use crate::{
    alert::{Incident, Place},
    store::{Db, Stored, call},
    value::{AlertName, Labels, Severity, Subject, Trusted},
};

/// An alert on record, with what it takes to raise or resolve it again.
#[derive(Deserialize)]
pub(crate) struct StoredAlert {
    pub id: Uuid,
    pub key: Uuid,
    pub name: AlertName,
    pub subject: Subject,
    pub severity: Severity,
    pub message: String,
    pub labels: Option<Labels>,
    /// The length of its window.
    pub seconds: f64,
    pub ends_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub(crate) struct Check {
    pub at: Timestamp,
    /// The latest alerts of incidents whose end has passed.
    pub ended: Vec<StoredAlert>,
    /// Withheld alerts whose silence has ended.
    pub released: Vec<StoredAlert>,
    /// Until there is more to check.
    pub seconds: Option<f64>,
}

pub(crate) async fn check_incidents(db: &Db, last_check: Option<Timestamp>) -> Stored<Check> {
    call!(db, check_incidents(last_check)).one()
}

pub(crate) struct Scanned {
    pub place: Place,
    /// None if its alert is past the retention.
    pub names: Option<(AlertName, Subject)>,
    pub labels: Option<Labels>,
}

pub(crate) async fn scan_incidents(
    db: &Db,
    after: Place,
    lowest: i16,
    rows: i64,
    with_labels: bool,
) -> Stored<Vec<Scanned>> {
    let found =
        call!(db, scan_incidents(rank: after.rank, since: after.since, key: after.key, lowest, rows, with_labels));
    let read = |row: &tokio_postgres::Row| {
        let names = row.try_get::<_, Option<String>>("name")?.zip(row.try_get("subject")?);
        Ok(Scanned {
            place: Place { rank: row.try_get("rank")?, since: row.try_get("began")?, key: row.try_get("key")? },
            names: names.map(|(name, subject)| (AlertName::trusted(name), Subject::trusted(subject))),
            labels: row.try_get::<_, Option<Json<Labels>>>("labels")?.map(|json| json.0),
        })
    };
    found.0.iter().map(read).collect()
}

pub(crate) async fn get_incidents(db: &Db, keys: &[Uuid]) -> Stored<Vec<Incident>> {
    call!(db, get_incidents(keys)).list()
}

#[derive(Deserialize)]
pub(crate) struct IncidentCounts {
    pub firing: i64,
    pub silences: i64,
}

pub(crate) async fn incident_counts(db: &Db) -> Stored<IncidentCounts> {
    call!(db, incident_counts()).one()
}
