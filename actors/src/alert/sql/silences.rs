//! Stores and reads silences, and releases what they held back.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    store::{Db, Stored, call},
    value::{Silence, UserName},
};

/// The version, and those that have not ended. None if `known` is that version.
pub(crate) async fn load_silences(db: &Db, known: Uuid) -> Stored<Option<(Uuid, Vec<Silence>)>> {
    call!(db, load_silences(known)).first()
}

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(crate) enum Put {
    Stored { silence: Box<Silence> },
    Unknown,
    TooMany,
}

/// With no `starts_at` it starts at once.
pub(crate) async fn put_silence(
    db: &Db,
    silence: &Silence,
    starts_at: Option<Timestamp>,
    replaces: Option<Uuid>,
    most: i64,
) -> Stored<Put> {
    let Silence { id, name, subject, labels, matchers, reason, by, on_behalf_of, ends_at, .. } = silence;
    call!(db.patient(), put_silence(
        id: *id, selector: json!({ "name": name, "subject": subject, "labels": labels, "matchers": matchers }),
        reason: reason.as_str(), by: by.as_str(), user: on_behalf_of.as_ref().map(UserName::as_str),
        starts_at, ends_at: *ends_at, replaces, most,
    ))
    .one()
}

pub(crate) async fn end_silence(db: &Db, id: Uuid, by: &str) -> Stored<Option<Silence>> {
    call!(db.patient(), end_silence(id, by)).first()
}

pub(crate) async fn get_silence(db: &Db, id: Uuid) -> Stored<Option<Silence>> {
    call!(db, get_silence(id)).first()
}

pub(crate) async fn list_silences(db: &Db, with_expired: bool, before: Uuid, rows: i64) -> Stored<Vec<Silence>> {
    call!(db, list_silences(with_expired, before, rows)).list()
}

pub(crate) async fn prune_silences(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_silences(after, seconds)).row()?.try_get(0)?)
}

/// False, and nothing is done, if the silences are no longer of that version.
pub(crate) async fn release_withheld(db: &Db, alerts: Value, version: Uuid) -> Stored<bool> {
    call!(db, release_withheld(alerts, version)).one()
}
