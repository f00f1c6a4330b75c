//! The request that reads a log, and its reply.

use serde::Deserialize;
use uuid::Uuid;

use crate::value::{Deployment, Period, Rest, Status};

/// Where to start reading a log.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum LogFrom {
    /// After this line. The first is line 1.
    After(u64),
    /// This many lines before the end.
    Last(std::num::NonZeroU32),
}

/// Reads the next part of a log, waiting up to `wait` for new lines or a new state.
#[derive(Clone, Debug)]
pub struct ReadLog {
    pub id: Uuid,
    pub from: LogFrom,
    pub wait: Period,
    /// The state that the caller has seen.
    pub status: Option<Status>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl ReadLog {
    /// Reads what is there now.
    pub fn new(id: Uuid, from: LogFrom) -> Self {
        Self { id, from, wait: Period::default(), status: None, _rest: Rest }
    }
}

/// Part of a log, with the deployment as it was at the same moment.
#[derive(Debug, Deserialize)]
pub struct LogPage {
    pub deployment: Deployment,
    after: Option<u64>,
    last: u64,
    chunks: Vec<Chunk>,
}

#[derive(Debug, Deserialize)]
struct Chunk {
    first: u64,
    last: u64,
    text: String,
}

impl LogPage {
    /// The lines with their numbers. One line stands for any that the cap cut out.
    pub fn lines(&self) -> impl Iterator<Item = (u64, std::borrow::Cow<'_, str>)> {
        self.lines_after(0)
    }

    /// The same, from the one after line `after` on.
    pub fn lines_after(&self, after: u64) -> impl Iterator<Item = (u64, std::borrow::Cow<'_, str>)> {
        let mut shown = self.after.unwrap_or(0).max(after);
        self.chunks.iter().filter(move |chunk| chunk.last > after).flat_map(move |chunk| {
            let before = std::mem::replace(&mut shown, chunk.last);
            let cut = (chunk.first - 1).saturating_sub(before);
            let gap = (cut > 0)
                .then(|| (chunk.first - 1, format!("[{cut} lines were cut here: the log is over its cap]").into()));
            let skipped = before.saturating_sub(chunk.first - 1);
            let start = skipped
                .checked_sub(1)
                .and_then(|last| memchr::memchr_iter(b'\n', chunk.text.as_bytes()).nth(last as usize));
            let lines = chunk.text[start.map_or(0, |end| end + 1)..].split_terminator('\n').map(Into::into);
            gap.into_iter().chain((chunk.first + skipped..).zip(lines))
        })
    }

    pub fn text(&self) -> String {
        self.lines().fold(String::new(), |text, (_, line)| text + &line + "\n")
    }

    /// The message that reads on from here.
    pub fn next(&self, wait: Period) -> ReadLog {
        ReadLog {
            wait,
            status: Some(self.deployment.status),
            ..ReadLog::new(self.deployment.id, LogFrom::After(self.position()))
        }
    }

    /// The number of the log's last line, when this page was read.
    pub fn stored_lines(&self) -> u64 {
        self.last
    }

    /// The number of the last line read so far.
    pub fn position(&self) -> u64 {
        self.chunks.last().map_or(self.after.unwrap_or(0), |chunk| chunk.last)
    }

    pub(super) fn has_lines(&self) -> bool {
        !self.chunks.is_empty()
    }

    /// Whether more lines are stored already.
    pub fn has_more(&self) -> bool {
        self.position() < self.last
    }

    /// Whether the deployment has ended and its whole log has been read.
    pub fn is_end(&self) -> bool {
        self.deployment.status.is_final() && !self.has_more()
    }
}
