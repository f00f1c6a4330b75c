//! Writes a build's log to the database, under its lease.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{BuildWriter, Flush, LogBuffer, Position};
use crate::{
    lease::Lease,
    store::UNTIL_STORED,
    value::{Mask, MaskedLines, Stream},
};

/// Keeps a chatty build from writing a row for each line.
const SPACING: Duration = Duration::from_millis(20);

/// Where a build's output goes. Any bytes are safe, secrets are masked, and no write blocks.
///
/// A line with `::add-mask::VALUE` masks that value from then on.
#[derive(Clone)]
pub struct BuildLog(Arc<Inner>);

struct Inner {
    state: Mutex<State>,
    written: Notify,
    closing: Notify,
}

struct State {
    lines: MaskedLines,
    buffer: LogBuffer,
    /// The remote lines that an earlier replica has stored and this one has not read yet.
    unread: u64,
    last_output: Instant,
    closed: bool,
}

impl BuildLog {
    pub(super) fn new(mask: Mask, cap: usize, stored: Position) -> Self {
        let state = State {
            lines: MaskedLines::with(mask),
            buffer: LogBuffer::new(cap, stored),
            unread: stored.source_lines as u64,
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
            self.append(with_line_feed(line).as_bytes(), 1);
        }
    }

    /// How many lines [`write_lines`](Self::write_lines) has added, on this or an earlier replica.
    pub fn remote_lines(&self) -> u64 {
        self.0.state.lock().buffer.position.source_lines as u64
    }

    /// Where [`read_lines`](Self::read_lines) goes on. An adopted log is read from its start, since only there are the
    /// values of `::add-mask::` to be had.
    pub(super) fn lines_read(&self) -> u64 {
        let state = self.0.state.lock();
        state.buffer.position.source_lines as u64 - state.unread
    }

    /// Takes the next lines of a remote log, and adds those that are not stored yet.
    pub(super) fn read_lines(&self, lines: &[String]) {
        let (stored, new) = lines.split_at(lines.len().min(self.0.state.lock().unread as usize));
        for line in stored {
            let mut state = self.0.state.lock();
            state.lines.push(Stream::Output, with_line_feed(line).as_bytes());
            state.unread -= 1;
        }
        self.write_lines(new);
    }

    /// The lines that are not stored yet, with an unfinished one. For [`Build::for_test`](crate::Build::for_test),
    /// that is the whole log.
    pub fn text(&self) -> String {
        let state = self.0.state.lock();
        state.buffer.text() + &state.lines.clone().finish()
    }

    /// The build's error, masked as its log is.
    pub(super) fn note(&self, error: &str) -> String {
        self.0.state.lock().lines.note(error)
    }

    /// The same for the release's address.
    pub(super) fn address(&self, url: &str, public: &[&str]) -> Option<String> {
        self.0.state.lock().lines.address(url, public)
    }

    fn append(&self, bytes: &[u8], source_lines: i64) {
        let mut state = self.0.state.lock();
        if !state.closed && !bytes.is_empty() {
            let text = state.lines.push(Stream::Output, bytes);
            if text.is_empty() {
                // Lines that are left out count too, or they would be read for ever.
                state.buffer.position.source_lines += source_lines;
            }
            state.buffer.push(&text, source_lines);
            state.last_output = Instant::now();
            self.0.written.notify_one();
        }
    }

    /// The oldest lines that are not stored yet.
    pub(super) fn take(&self) -> Option<Arc<Flush>> {
        self.0.state.lock().buffer.take().map(Arc::new)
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

fn with_line_feed(line: &str) -> String {
    format!("{}\n", line.strip_suffix('\n').unwrap_or(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_adopted_log_learns_the_masks_of_the_stored_lines_and_adds_only_new_ones() {
        let log = BuildLog::new(Mask::default(), 1 << 20, Position { lines: 2, bytes: 20, source_lines: 2 });
        for (n, line) in ["::add-mask::hunter2", "old", "new hunter2"].into_iter().enumerate() {
            assert_eq!((log.lines_read(), log.remote_lines()), (n as u64, 2));
            log.read_lines(&[line.into()]);
        }
        assert_eq!((log.text().as_str(), log.lines_read()), ("new ***\n", 3));
    }

    #[test]
    fn remote_lines_that_are_left_out_still_count() {
        let log = BuildLog::new(Mask::default(), 1 << 20, Position::default());
        log.write_lines(&[format!("::add-mask::{}", "x".repeat(20_000)), "one".into(), "two".into()]);
        assert_eq!(log.remote_lines(), 3);
    }
}
