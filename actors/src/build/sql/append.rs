//! Appends to builds' logs.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    build::{Flush, Position},
    lease::LeaseKey,
    store::{Batch, Db, IfLocked, Stored, Wakeup, Wakeups, call, column},
};

pub(crate) struct Appends {
    pub db: Db,
    pub wakeups: Wakeups,
}

impl Batch for Appends {
    type Item = (LeaseKey, Arc<Flush>);
    /// Whether the lease still holds.
    type Reply = bool;

    fn weight((_, flush): &Self::Item) -> usize {
        1 + flush.chunks.iter().map(|chunk| chunk.text.len()).sum::<usize>() / 4096
    }

    async fn run(&self, appends: &[Self::Item], if_locked: IfLocked) -> Stored<Vec<bool>> {
        let chunks: Vec<_> = (1i64..)
            .zip(appends)
            .flat_map(|(n, (_, flush))| flush.chunks.iter().map(move |chunk| (n, chunk)))
            .collect();
        let row = call!(self.db.if_locked(if_locked), append_log(
            ids: column(appends, |(lease, _)| lease.id),
            tokens: column(appends, |(lease, _)| lease.token),
            cut_from: column(appends, |(_, flush)| flush.cut.map(|cut| cut.0)),
            cut_to: column(appends, |(_, flush)| flush.cut.map(|cut| cut.1)),
            owners: column(&chunks, |(owner, _)| *owner),
            first: column(&chunks, |(_, chunk)| chunk.first_line),
            last: column(&chunks, |(_, chunk)| chunk.last_line),
            end: column(&chunks, |(_, chunk)| chunk.end_byte),
            sources: column(&chunks, |(_, chunk)| chunk.source_lines),
            texts: column(&chunks, |(_, chunk)| chunk.text.as_str()),
        ))
        .row()?;
        self.wakeups.send(appends.iter().map(|(lease, _)| Wakeup::Changed(lease.id)));
        Ok(row.try_get("held")?)
    }
}

/// None for an empty log.
pub(crate) async fn log_position(db: &Db, id: Uuid) -> Stored<Option<Position>> {
    call!(db, log_position(id)).first()
}
