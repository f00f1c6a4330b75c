//! Takes deliveries from the outbox, and keeps it short.

use std::collections::BTreeMap;

use tokio_postgres::{Row, types::Json};
use uuid::Uuid;

use crate::{
    delivery::{Notification, Reached, SinkConfig, TAKEN_FOR},
    lease::Reservation,
    store::{Db, StoreError, Stored, call},
    value::{Event, Name, StoredEvent},
};

pub(crate) struct Taken {
    pub key: Uuid,
    /// Its place in the order of its key.
    pub turn: i64,
    pub attempts: u32,
    /// Seconds since its alert was raised, or its event happened.
    pub age: f64,
    pub reached: Reached,
    pub content: Content,
}

pub(crate) enum Content {
    Alert(Notification),
    Event(Event),
}

pub(crate) async fn take_deliveries(
    db: &Db,
    sink: &SinkConfig,
    reservation: &Reservation,
    paces: &[f64],
) -> Stored<Vec<Taken>> {
    let rows = call!(db, take_deliveries(
        sink: sink.name.as_str(), takes_events: !sink.filter.events.is_empty(), paces,
        token: reservation.token, most: reservation.places() as i64, seconds: TAKEN_FOR.as_secs_f64(),
    ));
    rows.0.iter().map(taken).collect()
}

fn taken(row: &Row) -> Stored<Taken> {
    let content = match row.try_get::<_, Option<Json<StoredEvent>>>("event")? {
        Some(Json(event)) => Content::Event(Event::try_from(event).map_err(|e| StoreError::Unknown(e.to_string()))?),
        None => Content::Alert(row.try_get::<_, Json<_>>("alert")?.0),
    };
    Ok(Taken {
        key: row.try_get("key")?,
        turn: row.try_get("turn")?,
        attempts: row.try_get::<_, i32>("attempts")? as u32,
        age: row.try_get("age")?,
        reached: row.try_get::<_, Option<Json<Reached>>>("reached")?.map(|json| json.0).unwrap_or_default(),
        content,
    })
}

/// Tells whether there may be many more to defer.
pub(crate) async fn defer_deliveries(db: &Db, sink: &Name) -> Stored<bool> {
    call!(db, defer_deliveries(sink: sink.as_str())).one()
}

/// The deliveries still to make, by sink.
pub(crate) async fn outbox_depth(db: &Db) -> Stored<BTreeMap<String, f64>> {
    call!(db, outbox_depth()).one()
}

pub(crate) async fn prune_outbox(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_outbox(after, seconds)).row()?.try_get(0)?)
}
