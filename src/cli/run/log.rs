//! Masks a command's output, and sends it to the server. The command never waits for that.

use std::{
    cell::{RefCell, RefMut},
    collections::VecDeque,
    time::Duration,
};

use anyhow::Result;
use soloist_actors::{AppendLog, Code, LogOffset, MaskedLines, Stream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Lease;

/// Escaping at most doubles it, so a request stays under the server's 256 KiB.
const REQUEST_BYTES: usize = 110 * 1024;
/// Of each of the two ends that are kept while the server is behind. It keeps less than that by default.
const KEPT_BYTES: usize = 16 << 20;
/// Keeps a chatty command from making a request for each line.
const SPACING: Duration = Duration::from_millis(20);

pub struct Log {
    masked: RefCell<MaskedLines>,
    /// None if nothing is to be sent.
    unsent: RefCell<Option<Backlog>>,
    written: Notify,
    closed: CancellationToken,
}

impl Log {
    pub fn new(secrets: &[String], is_sent: bool) -> Result<Self> {
        let (masked, unsent) = (MaskedLines::new(secrets)?.into(), is_sent.then(Backlog::default).into());
        Ok(Self { masked, unsent, written: Notify::new(), closed: CancellationToken::new() })
    }

    pub fn masked(&self) -> RefMut<'_, MaskedLines> {
        self.masked.borrow_mut()
    }

    /// It is masked even if it is not sent, so that a value of `::add-mask::` stays out of the release's address.
    pub fn write(&self, stream: Stream, bytes: &[u8]) {
        self.queue(self.masked().push(stream, bytes));
    }

    pub fn close(&self) {
        self.queue(self.masked().finish());
        self.closed.cancel();
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    fn queue(&self, text: String) {
        if let Some(unsent) = &mut *self.unsent.borrow_mut() {
            unsent.push(text);
            self.written.notify_one();
        }
    }

    /// Returns when the log is closed and all of it is stored, or the server takes no more.
    pub async fn send(&self, lease: &Lease<'_>) {
        let mut offset = 0;
        loop {
            let Some(lines) = self.unsent.borrow_mut().as_mut().map(Backlog::take) else { return };
            if lines.is_empty() {
                if self.closed.is_cancelled() {
                    return;
                }
                self.closed.run_until_cancelled(self.written.notified()).await;
                continue;
            }
            match append(lease, AppendLog::new(lease.id, lease.token, offset, lines)).await {
                Some(next) => offset = next,
                None => return drop(self.unsent.take()),
            }
            if self.unsent.borrow().as_ref().is_some_and(|unsent| unsent.older.bytes < REQUEST_BYTES) {
                self.closed.run_until_cancelled(tokio::time::sleep(SPACING)).await;
            }
        }
    }
}

/// Gives the next offset.
async fn append(lease: &Lease<'_>, mut request: AppendLog) -> Option<u64> {
    loop {
        match lease.until_answered::<LogOffset>("append", &request).await {
            Ok(next) => return Some(next.offset),
            // A failover has lost the latest lines, which are no longer here either.
            Err(problem) if problem.code == Code::LogGap => {
                let ask = AppendLog::new(lease.id, lease.token, 0, Vec::new());
                request.offset = lease.until_answered::<LogOffset>("append", &ask).await.ok()?.offset;
                request.lines.insert(0, "[the database has lost some lines here]".into());
            }
            Err(_) => return None,
        }
    }
}

/// Runs of whole lines.
#[derive(Default)]
struct Texts {
    texts: VecDeque<String>,
    bytes: usize,
}

impl Texts {
    fn push(&mut self, text: String) {
        self.bytes += text.len();
        match self.texts.back_mut() {
            Some(last) if last.len() < REQUEST_BYTES / 4 => last.push_str(&text),
            _ => self.texts.push_back(text),
        }
    }

    fn pop(&mut self) -> Option<String> {
        self.texts.pop_front().inspect(|text| self.bytes -= text.len())
    }
}

/// Lines that are not sent yet. When it is full, those in the middle are dropped.
#[derive(Default)]
struct Backlog {
    older: Texts,
    dropped: usize,
    newer: Texts,
}

impl Backlog {
    fn push(&mut self, text: String) {
        if self.older.bytes < KEPT_BYTES && self.newer.texts.is_empty() {
            return self.older.push(text);
        }
        self.newer.push(text);
        while self.newer.bytes > KEPT_BYTES {
            self.dropped += self.newer.pop().map_or(0, |text| text.lines().count());
        }
    }

    /// The oldest lines, for one request.
    fn take(&mut self) -> Vec<String> {
        let (mut lines, mut room) = (Vec::new(), REQUEST_BYTES);
        if self.older.texts.is_empty() {
            self.older = std::mem::take(&mut self.newer);
            if let count @ 1.. = std::mem::take(&mut self.dropped) {
                lines.push(format!("[{count} lines were cut here: they came faster than the server took them]"));
            }
        }
        while let Some(text) = self.older.pop() {
            let mut rest = text.as_str();
            while let Some((line, after)) = rest.split_once('\n') {
                let Some(left) = room.checked_sub(line.len() + 2) else {
                    self.older.bytes += rest.len();
                    self.older.texts.push_front(rest.into());
                    return lines;
                };
                lines.push(line.into());
                (room, rest) = (left, after);
            }
        }
        if lines.is_empty() && !self.newer.texts.is_empty() { self.take() } else { lines }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_is_bounded_keeps_both_ends_in_order_and_counts_what_it_drops() {
        let (mut backlog, mut sent) = (Backlog::default(), Vec::new());
        for n in 0..6000 {
            backlog.push(format!("{n}{}\n", " \"".repeat(n % 3 * 8000)));
            assert!(backlog.older.bytes + backlog.newer.bytes < 2 * KEPT_BYTES + REQUEST_BYTES);
            sent.extend(if n % 100 == 0 { backlog.take() } else { Vec::new() });
        }
        sent.extend(std::iter::from_fn(|| Some(backlog.take()).filter(|lines| !lines.is_empty())).flatten());
        let mut next = 0;
        for word in sent.iter().map(|line| line.split(' ').next().unwrap()) {
            next += word
                .strip_prefix('[')
                .map_or_else(|| usize::from(word == next.to_string()), |cut| cut.parse().unwrap());
        }
        assert_eq!((next, sent.iter().filter(|line| line.starts_with('[')).count()), (6000, 1));
    }
}
