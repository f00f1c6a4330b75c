//! Writes a build's log to the database, under its lease.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use uuid::Uuid;

use super::{
    Builds,
    log_buffer::{Flush, LogBuffer, Position},
};
use crate::{
    availability::{StoreError, Stored},
    batch::{Batch, column},
    heartbeat::{LeaseKey, persist},
    hint::Hint,
    output::Lines,
    postgres::Db,
    postgres::IfLocked,
    shared::Shared,
};

/// Keeps a chatty build from writing a row for each line.
const SPACING: Duration = Duration::from_millis(20);

/// Where a build's output goes. Any bytes are safe, secrets are masked, and no write blocks.
#[derive(Clone)]
pub struct BuildLog(Arc<Inner>);

struct Inner {
    state: Mutex<State>,
    written: Notify,
    closing: Notify,
}

struct State {
    lines: Lines,
    buffer: LogBuffer,
    last_output: Instant,
    closed: bool,
}

impl BuildLog {
    pub(super) async fn open(shared: &Shared, id: Uuid, adopted: bool) -> Self {
        let stored = if adopted {
            persist(|| async { shared.db.first::<Position>("log_position", &[&id]).await }).await
        } else {
            None
        };
        let state = State {
            lines: Lines::new(shared.mask.clone()),
            buffer: LogBuffer::new(shared.settings.publish.max_log_bytes, stored.unwrap_or_default()),
            last_output: Instant::now(),
            closed: false,
        };
        Self(Arc::new(Inner { state: Mutex::new(state), written: Notify::new(), closing: Notify::new() }))
    }

    /// Adds output, split anywhere.
    pub fn write(&self, bytes: &[u8]) {
        self.append(bytes, 0);
    }

    /// Adds the next lines of a remote log, and counts them.
    pub fn write_lines(&self, lines: &[String]) {
        for line in lines {
            self.append(format!("{}\n", line.strip_suffix('\n').unwrap_or(line)).as_bytes(), 1);
        }
    }

    /// How many lines [`write_lines`](Self::write_lines) has added, on this or an earlier replica.
    pub fn remote_lines(&self) -> u64 {
        self.0.state.lock().buffer.position.source_lines as u64
    }

    fn append(&self, bytes: &[u8], source_lines: i64) {
        let mut state = self.0.state.lock();
        if !state.closed && !bytes.is_empty() {
            let text = state.lines.push(bytes);
            state.buffer.push(&text, source_lines);
            state.last_output = Instant::now();
            self.0.written.notify_one();
        }
    }

    pub(super) fn last_output(&self) -> Instant {
        self.0.state.lock().last_output
    }

    pub(super) fn close(&self) {
        let mut state = self.0.state.lock();
        let text = state.lines.finish();
        state.buffer.push(&text, 0);
        state.closed = true;
        self.0.written.notify_one();
        self.0.closing.notify_one();
    }

    /// Stores lines as they come, until the log is closed and all of it is stored.
    pub(super) async fn store(&self, builds: &Builds, lease: LeaseKey) {
        loop {
            let (flush, all_taken, closed) = {
                let mut state = self.0.state.lock();
                (state.buffer.take().map(Arc::new), state.buffer.is_empty(), state.closed)
            };
            if let Some(flush) = &flush {
                append(builds, lease, flush).await;
            }
            match flush {
                _ if all_taken && closed => return,
                None => self.0.written.notified().await,
                Some(_) if !closed => drop(tokio::time::timeout(SPACING, self.0.closing.notified()).await),
                Some(_) => {}
            }
        }
    }
}

async fn append(builds: &Builds, lease: LeaseKey, flush: &Arc<Flush>) {
    let write = || async {
        match builds.appends.call((lease, flush.clone())).await {
            // Lines that the database will never take must not keep the build from ending.
            Err(StoreError::Refused(_)) => Ok(true),
            held => held,
        }
    };
    if !persist(write).await {
        builds.shared.leases.lost(lease);
    }
    builds.shared.hints.send(Hint::Changed(lease.id));
}

pub(super) struct Appends(pub Db);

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
        let rows = self
            .0
            .if_locked(if_locked)
            .call(
                "append_log",
                &[
                    &column(appends, |(lease, _)| lease.id),
                    &column(appends, |(lease, _)| lease.token),
                    &column(appends, |(_, flush)| flush.cut.map(|cut| cut.0)),
                    &column(appends, |(_, flush)| flush.cut.map(|cut| cut.1)),
                    &column(&chunks, |(owner, _)| *owner),
                    &column(&chunks, |(_, chunk)| chunk.first_line),
                    &column(&chunks, |(_, chunk)| chunk.last_line),
                    &column(&chunks, |(_, chunk)| chunk.end_byte),
                    &column(&chunks, |(_, chunk)| chunk.source_lines),
                    &column(&chunks, |(_, chunk)| chunk.text.as_str()),
                ],
            )
            .await?;
        Ok(rows.first().map(|row| row.try_get("held")).transpose()?.unwrap_or_default())
    }
}
