//! Builds on a service of their own, which outlive the replica that started them.
//!
//! A build ends only on the service's word. Silence, an error or a garbled reply keeps the claim.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{Build, BuildEnd, BuildLog, Orchestrator};
use crate::value::{Backoff, Deployment, Rest, Result};

/// After this many starts that broke, the start is withdrawn.
const BROKEN_STARTS: u32 = 3;
const RETRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A service that runs builds. Each call is idempotent by the deployment's id.
#[async_trait]
pub trait BuildService: Send + Sync + 'static {
    /// Starts the build, unless it has been started or stopped before. Any log is given from its first line.
    async fn start(&self, deployment: &Deployment) -> Result<RemoteState, RemoteError>;

    /// Reads the build, with the lines of its log after the first `log_after`.
    async fn read(&self, id: Uuid, log_after: u64) -> Result<RemoteState, RemoteError>;

    /// Asks the build to stop, and refuses any later start of it. Any log is given from its first line.
    async fn stop(&self, id: Uuid) -> Result<Option<RemoteState>, RemoteError>;
}

/// A build as its service showed it.
#[derive(Clone, Debug, Default)]
pub struct RemoteState {
    /// None while it runs.
    pub end: Option<BuildEnd>,
    /// None if the reply does not include the log.
    pub log: Option<Vec<String>>,
    #[doc(hidden)]
    pub _rest: Rest,
}

/// Why a call did not show the build.
#[derive(Clone, Debug)]
pub struct RemoteError {
    pub kind: RemoteErrorKind,
    pub cause: String,
    /// The pause that the service asked for.
    pub retry_after: Option<Duration>,
    #[doc(hidden)]
    pub _rest: Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemoteErrorKind {
    /// The service says that it has no such build.
    NotFound,
    /// The service did nothing, and would refuse the call again.
    Refused,
    /// The service failed on this call, or its reply made no sense.
    Broken,
    /// The service was not reached or is busy. The call may have arrived.
    Unavailable,
}

impl RemoteError {
    pub fn new(kind: RemoteErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), retry_after: None, _rest: Rest }
    }
}

/// The [`Orchestrator`] for a [`BuildService`]. It starts each build once, and adopts those whose replica is gone.
pub struct Remote<S> {
    service: S,
    patience: Duration,
}

impl<S: BuildService> Remote<S> {
    /// After `patience` without an answer, `orchestrator_unreachable` is raised. A build that the service had shown,
    /// and then denies for that long, has failed.
    pub fn new(service: S, patience: Duration) -> Self {
        Self { service, patience }
    }

    async fn send(&self, call: Call, build: &Build) -> Result<Option<RemoteState>, RemoteError> {
        match call {
            Call::Start => self.service.start(&build.deployment).await.map(Some),
            Call::Read => self.service.read(build.deployment.id, build.log.lines_read()).await.map(Some),
            Call::Stop => self.service.stop(build.deployment.id).await,
        }
    }
}

#[async_trait]
impl<S: BuildService> Orchestrator for Remote<S> {
    fn is_remote(&self) -> bool {
        true
    }

    async fn build(&self, build: Build) -> BuildEnd {
        let seen = build.log.remote_lines() > 0;
        let mut progress = Progress {
            seen,
            maybe_sent: build.adopted,
            absent: !build.adopted,
            patience: self.patience,
            ..Progress::default()
        };
        let (mut last_news, mut last_answer, mut failures, mut reported) = (Instant::now(), Instant::now(), 0, false);
        loop {
            let stopping = build.stop.is_cancelled();
            let (call, lines) = (progress.next_call(stopping), build.log.lines_read());
            let pause = match progress.learn(call, self.send(call, &build).await, &build.log) {
                Ok(Some(end)) => return end,
                Ok(None) if progress.absent => Duration::ZERO,
                Ok(None) => {
                    (last_answer, failures, reported) = (Instant::now(), 0, false);
                    if build.log.lines_read() > lines || call != Call::Read {
                        last_news = last_answer;
                    }
                    // The longer a build has been silent, the less often it is asked.
                    (last_news.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(5))
                }
                Err(error) => {
                    if last_answer.elapsed() > self.patience && !std::mem::replace(&mut reported, true) {
                        build.report_unreachable(&error.cause);
                    }
                    failures += 1;
                    RETRIES.pause(failures).max(error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
                }
            };
            if stopping {
                sleep(pause).await;
            } else if !pause.is_zero() {
                build.stop.run_until_cancelled(sleep(pause)).await;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Start,
    Read,
    Stop,
}

/// What this replica knows of one remote build.
#[derive(Default)]
struct Progress {
    /// The service has shown the build, so it must never be started again.
    seen: bool,
    /// A start may have arrived, or may yet arrive.
    maybe_sent: bool,
    /// The service said just now that it does not have the build.
    absent: bool,
    /// The latest call was a stop.
    stopping: bool,
    /// The service has taken a stop.
    stopped: bool,
    broken_starts: u32,
    missing_since: Option<Instant>,
    /// How long a build that was seen may be missing.
    patience: Duration,
    /// Why the start is being withdrawn.
    withdrawn: Option<String>,
}

impl Progress {
    fn next_call(&mut self, must_stop: bool) -> Call {
        let ending = must_stop || self.withdrawn.is_some();
        // A stop may have worked although its answer told nothing, so reads come in between.
        self.stopping = ending && !self.stopped && !self.stopping;
        match self {
            Self { stopping: true, .. } => Call::Stop,
            Self { absent: true, .. } if !ending => Call::Start,
            _ => Call::Read,
        }
    }

    /// Gives the build's end if the reply settles it, or an error if the reply tells nothing.
    fn learn(
        &mut self,
        call: Call,
        reply: Result<Option<RemoteState>, RemoteError>,
        log: &BuildLog,
    ) -> Result<Option<BuildEnd>, RemoteError> {
        let first_start = call == Call::Start && !std::mem::replace(&mut self.maybe_sent, true);
        self.absent = false;
        self.stopped |= call == Call::Stop && reply.is_ok();
        let state = match reply {
            Ok(Some(state)) => state,
            Ok(None) => return Ok(None),
            Err(error) if error.kind == RemoteErrorKind::Unavailable => return Err(error),
            Err(error) if call == Call::Start => return self.learn_not_started(error, first_start),
            Err(error) if error.kind == RemoteErrorKind::NotFound => return self.learn_missing(call, error),
            Err(error) => return Err(error),
        };
        (self.seen, self.missing_since) = (true, None);
        // Only a read takes an offset; the other calls give the log from its start.
        let known = if call == Call::Read { 0 } else { log.lines_read() as usize };
        log.read_lines(state.log.as_deref().and_then(|lines| lines.get(known..)).unwrap_or_default());
        Ok(match state.end {
            end @ Some(BuildEnd::Succeeded { .. }) if call != Call::Stop => end,
            // Read once more, for the end of the log.
            _ if call != Call::Read && state.log.is_none() => None,
            Some(BuildEnd::Cancelled) => Some(self.cancelled()),
            end => end,
        })
    }

    fn learn_not_started(&mut self, error: RemoteError, first_start: bool) -> Result<Option<BuildEnd>, RemoteError> {
        let failure = format!("The orchestrator did not start the build: {}", error.cause);
        let refused = error.kind != RemoteErrorKind::Broken;
        if refused && first_start {
            return Ok(Some(BuildEnd::Failed { error: failure }));
        }
        // An earlier start may be running, so it is stopped before the build counts as failed.
        self.broken_starts += 1;
        self.withdrawn = (refused || self.broken_starts >= BROKEN_STARTS).then_some(failure);
        Err(error)
    }

    fn learn_missing(&mut self, call: Call, error: RemoteError) -> Result<Option<BuildEnd>, RemoteError> {
        // A proxy in front of a restarting service can say "not found" too.
        if self.seen && self.missing_since.get_or_insert_with(Instant::now).elapsed() < self.patience {
            return Err(RemoteError { cause: format!("{} for a build that it had shown", error.cause), ..error });
        }
        if self.stopped || call == Call::Stop {
            return Ok(Some(self.cancelled()));
        }
        self.absent = !self.seen;
        let error = "The orchestrator no longer knows this build. Check that it keeps its records, and publish again.";
        Ok(self.seen.then(|| BuildEnd::Failed { error: error.into() }))
    }

    fn cancelled(&mut self) -> BuildEnd {
        self.withdrawn.take().map_or(BuildEnd::Cancelled, |error| BuildEnd::Failed { error })
    }
}
