//! Takes deliveries from the outbox, and keeps it short.

use std::collections::BTreeMap;

use serde::Deserialize;
use uuid::Uuid;

use crate::{
    delivery::{Notification, TAKEN_FOR},
    lease::Reservation,
    store::{Db, Stored, call},
    value::Name,
};

#[derive(Deserialize)]
pub(crate) struct Taken {
    /// Its place in the order of its key.
    pub turn: i64,
    pub attempts: u32,
    /// Seconds since its alert was raised.
    pub age: f64,
    #[serde(flatten)]
    pub notification: Notification,
}

pub(crate) async fn take_deliveries(
    db: &Db,
    sink: &Name,
    reservation: &Reservation,
    paces: &[f64],
) -> Stored<Vec<Taken>> {
    let (token, most) = (reservation.token, reservation.places() as i64);
    call!(db, take_deliveries(sink: sink.as_str(), token, seconds: TAKEN_FOR.as_secs_f64(), most, paces)).list()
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
