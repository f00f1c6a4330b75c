//! What a job does: the part of scheduling that the user supplies.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    lease::{Deadline, LeaseKey},
    value::{Mask, MaskedLines, Name, Period, Rest, Result, Stream},
};

const KEPT_OUTPUT: usize = 8 * 1024;

/// Work that is done once for each window.
#[async_trait]
pub trait Job: Send + Sync + 'static {
    /// Does one window's work, or says what went wrong. The future is dropped if the lease is lost.
    async fn run(&self, run: JobRun) -> Result<(), String>;
}

/// When a job runs.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub name: Name,
    /// The length of a window.
    pub every: Period,
    /// Run every missed window, oldest first, and not only the present one.
    pub catch_up: bool,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Schedule {
    /// After a pause it runs only the present window.
    pub fn new(name: Name, every: Period) -> Self {
        Self { name, every, catch_up: false, _rest: Rest }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.every.within(&format!("`every` of the job {}", self.name), Period::secs(1), Period::days(366)).map(drop)
    }
}

/// A run that this replica has the right to make.
#[non_exhaustive]
pub struct JobRun {
    pub job: Name,
    pub window_start: Timestamp,
    pub window_end: Timestamp,
    /// The same for every run of this window. Make side effects idempotent by it.
    pub key: String,
    pub output: JobOutput,
    /// Fires when the replica shuts down. A run that then fails is done again elsewhere.
    pub stop: CancellationToken,
    pub deadline: Deadline,
    pub(crate) lease: LeaseKey,
}

impl JobRun {
    /// A run for a test of your own job, with no database. Keep a clone of `output` to read it afterwards.
    pub fn for_test(job: Name, window_start: Timestamp, window_end: Timestamp) -> Self {
        Self {
            key: Self::key("test", &job, window_start),
            job,
            window_start,
            window_end,
            output: JobOutput::new(Mask::default()),
            stop: CancellationToken::new(),
            deadline: Deadline::distant(),
            lease: LeaseKey { id: Uuid::nil(), token: Uuid::nil() },
        }
    }

    pub(super) fn key(namespace: &str, job: &Name, window_start: Timestamp) -> String {
        format!("{namespace}:{job}:{window_start}")
    }
}

/// What a run leaves in its history: the end of its output, and a report.
#[derive(Clone)]
pub struct JobOutput(Arc<Mutex<(MaskedLines, String, Option<Value>)>>);

impl JobOutput {
    pub(super) fn new(mask: Mask) -> Self {
        Self(Arc::new(Mutex::new((MaskedLines::with(mask), String::new(), None))))
    }

    /// Adds output. Any bytes are safe, and secrets are masked.
    pub fn write(&self, bytes: &[u8]) {
        let (lines, text, _) = &mut *self.0.lock();
        text.push_str(&lines.push(Stream::Output, bytes));
        keep_end(text);
    }

    /// The last 8 KiB of output, as they would be stored if the run ended now.
    pub fn text(&self) -> String {
        let (lines, text, _) = &*self.0.lock();
        let mut text = text.clone() + &lines.clone().finish();
        keep_end(&mut text);
        text
    }

    pub(crate) fn report(&self, report: Value) {
        self.0.lock().2 = Some(report);
    }

    pub(super) fn finish(&self) -> (String, Option<Value>) {
        let (lines, text, report) = &mut *self.0.lock();
        text.push_str(&lines.finish());
        keep_end(text);
        (std::mem::take(text), report.take())
    }
}

fn keep_end(text: &mut String) {
    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(KEPT_OUTPUT)));
}
