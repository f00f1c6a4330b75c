//! Numbers new events, and prunes old ones.

use serde::Deserialize;
use uuid::Uuid;

use crate::{
    store::{Batch, Db, IfLocked, Stored, Wakeup, Wakeups, call},
    value::EventId,
};

pub(crate) struct Sequencer {
    pub db: Db,
    pub wakeups: Wakeups,
}

impl Batch for Sequencer {
    type Item = ();
    /// The end of the feed.
    type Reply = EventId;

    async fn run(&self, calls: &[()], _: IfLocked) -> Stored<Vec<EventId>> {
        let row = call!(self.db, sequence_events()).row()?;
        if row.try_get("has_moved")? {
            self.wakeups.send([Wakeup::Events]);
        }
        Ok(vec![EventId::new(row.try_get("last")?, row.try_get("last_at")?); calls.len()])
    }
}

#[derive(Deserialize)]
pub(crate) struct FeedSize {
    /// All that were ever numbered.
    pub events: u64,
    /// The age of the oldest that is not.
    pub lag_seconds: f64,
}

pub(crate) async fn feed_size(db: &Db) -> Stored<FeedSize> {
    call!(db, feed_size()).one()
}

pub(crate) async fn prune_events(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_events(after, seconds)).row()?.try_get(0)?)
}
