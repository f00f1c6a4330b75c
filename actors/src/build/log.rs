//! Writes a build's log to the database, under its lease.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{BuildWriter, LogBuffer, Position};
use crate::{
    lease::Lease,
    store::UNTIL_STORED,
    value::{Lines, Mask},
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
    pub(super) fn new(mask: Mask, cap: usize, stored: Position) -> Self {
        let state = State {
            lines: Lines::new(mask),
            buffer: LogBuffer::new(cap, stored),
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

    /// The whole lines that are not stored yet. For [`Build::for_test`](crate::Build::for_test), that is the whole log.
    pub fn text(&self) -> String {
        self.0.state.lock().buffer.text()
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
    pub(super) async fn store(&self, writer: &BuildWriter, lease: &Lease) {
        loop {
            let (flush, all_taken, closed) = {
                let mut state = self.0.state.lock();
                (state.buffer.take().map(Arc::new), state.buffer.is_empty(), state.closed)
            };
            if let Some(flush) = &flush
                && !UNTIL_STORED.retry(|| writer.append(lease.key, flush.clone())).await
            {
                lease.lose();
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
