//! Builds on an HTTP orchestrator, whose calls are idempotent by deployment id.
//!
//! A build ends only on the orchestrator's word. Silence, an error or a garbled reply keeps the claim.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use reqwest::{Client, StatusCode};
use serde::{Deserialize, Serialize};
use soloist_actors::{AppId, Build, BuildEnd, Orchestrator, Params, Revision, Slug};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use super::client::{self, Reply};
use crate::config::{Address, Secret};

const MAX_REPLY: usize = 64 << 20;
const CONNECTIONS: usize = 256;
/// After this many answers of 500 or the like to the start, the start is withdrawn.
const BROKEN_STARTS: u32 = 3;

pub struct HttpOrchestrator {
    address: Address,
    client: Client,
    connections: Semaphore,
    /// How long it may fail before that is told.
    patience: Duration,
}

#[derive(Serialize)]
struct Start<'a> {
    app: &'a AppId,
    slug: &'a Slug,
    revision: &'a Option<Revision>,
    params: &'a Params,
    fence: Option<i64>,
}

#[derive(Deserialize)]
struct State {
    status: Status,
    url: Option<String>,
    error: Option<String>,
    log: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Building,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Put,
    Get,
    Delete,
}

/// What this replica knows of one remote build.
#[derive(Default)]
struct Progress {
    /// The orchestrator has shown the build, so it must never be started again.
    seen: bool,
    /// A start may have arrived, or may yet arrive.
    maybe_sent: bool,
    /// The orchestrator said just now that it does not have the build.
    absent: bool,
    /// The latest call was a DELETE.
    deleting: bool,
    deleted: bool,
    broken_starts: u32,
    missing_since: Option<Instant>,
    /// How long a build that was seen may be missing.
    patience: Duration,
    /// Why the start is being withdrawn.
    withdrawn: Option<String>,
}

impl HttpOrchestrator {
    pub fn new(address: Address, token: Option<&Secret>, timeout: Duration) -> Result<Self> {
        let client = client::builder(&address).default_headers(client::bearer(token)?).timeout(timeout).build()?;
        Ok(Self { address, client, connections: Semaphore::new(CONNECTIONS), patience: timeout * 3 })
    }

    async fn send(&self, call: Call, build: &Build) -> Result<Reply, String> {
        let _connection = self.connections.acquire().await;
        let deployment = &*build.deployment;
        let url = self.address.join(&["deployments", &deployment.id.to_string()]);
        let request = match call {
            Call::Put => {
                let soloist_actors::Deployment { app, slug, revision, params, fence, .. } = deployment;
                self.client.put(url).json(&Start { app, slug, revision, params, fence: *fence })
            }
            Call::Get => self.client.get(url).query(&[("log_after", build.log.remote_lines())]),
            Call::Delete => self.client.delete(url),
        };
        client::fetch(request, MAX_REPLY).await
    }
}

#[async_trait]
impl Orchestrator for HttpOrchestrator {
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
        let (mut last_news, mut last_answer, mut reported) = (Instant::now(), Instant::now(), false);
        loop {
            let stopping = build.stop.is_cancelled();
            let (call, lines) = (progress.next_call(stopping), build.log.remote_lines());
            let result = self.send(call, &build).await;
            let mut pause = Duration::ZERO;
            match progress.learn(call, &result, &build) {
                Ok(Some(end)) => return end,
                Ok(None) if progress.absent => {}
                Ok(None) => {
                    (last_answer, reported) = (Instant::now(), false);
                    if build.log.remote_lines() > lines || call != Call::Get {
                        last_news = last_answer;
                    }
                    // The longer a build has been silent, the less often it is asked.
                    pause = (last_news.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(5));
                }
                Err(cause) => {
                    if last_answer.elapsed() > self.patience && !std::mem::replace(&mut reported, true) {
                        build.report_unreachable(&cause);
                    }
                    let backoff = (last_answer.elapsed() / 2).clamp(Duration::from_millis(100), Duration::from_secs(5));
                    let asked = result.ok().and_then(|reply| reply.retry_after()).unwrap_or_default();
                    pause = backoff.mul_f64(0.5 + fastrand::f64()).max(asked.min(Duration::from_secs(60)));
                }
            }
            if stopping {
                sleep(pause).await;
            } else if !pause.is_zero() {
                build.stop.run_until_cancelled(sleep(pause)).await;
            }
        }
    }
}

impl Progress {
    fn next_call(&mut self, stopping: bool) -> Call {
        let ending = stopping || self.withdrawn.is_some();
        // A DELETE may have worked although its answer told nothing, so reads come in between.
        self.deleting = ending && !self.deleted && !self.deleting;
        match self {
            Self { deleting: true, .. } => Call::Delete,
            Self { absent: true, .. } if !ending => Call::Put,
            _ => Call::Get,
        }
    }

    /// Gives the build's end if the reply settles it, or an error if the reply tells nothing.
    fn learn(&mut self, call: Call, result: &Result<Reply, String>, build: &Build) -> Result<Option<BuildEnd>, String> {
        let first_start = call == Call::Put && !std::mem::replace(&mut self.maybe_sent, true);
        self.absent = false;
        let reply = result.as_ref().map_err(Clone::clone)?;
        self.deleted |= call == Call::Delete && reply.status.is_success();
        if reply.status == StatusCode::NOT_FOUND && call != Call::Put {
            return self.learn_missing(call);
        }
        let state: State = match reply.json() {
            Ok(state) => state,
            Err(cause) if call == Call::Put && !matches!(reply.status.as_u16(), 408 | 425 | 429 | 502..=504) => {
                let error = format!("The orchestrator did not start the build: {cause}");
                let refused = !reply.status.is_success() && !reply.is_temporary();
                if refused && first_start {
                    return Ok(Some(BuildEnd::Failed { error }));
                }
                self.broken_starts += 1;
                self.withdrawn = (refused || self.broken_starts >= BROKEN_STARTS).then_some(error);
                return Err(cause);
            }
            Err(cause) => return Err(cause),
        };
        (self.seen, self.missing_since) = (true, None);
        // Only a read takes an offset; the other calls give the log from its start.
        let known = if call == Call::Get { 0 } else { build.log.remote_lines() as usize };
        build.log.write_lines(state.log.as_deref().and_then(|log| log.get(known..)).unwrap_or_default());
        Ok(match state.status {
            Status::Building => None,
            Status::Succeeded if call != Call::Delete => Some(BuildEnd::Succeeded { url: state.url }),
            // Read once more, for the end of the log.
            _ if call != Call::Get && state.log.is_none() => None,
            Status::Succeeded => Some(BuildEnd::Succeeded { url: state.url }),
            Status::Failed => Some(BuildEnd::Failed {
                error: state.error.unwrap_or_else(|| "The build failed. Its log has the cause.".into()),
            }),
            Status::Cancelled => Some(self.cancelled()),
        })
    }

    fn learn_missing(&mut self, call: Call) -> Result<Option<BuildEnd>, String> {
        // A proxy in front of a restarting orchestrator can say 404 too.
        if self.seen && self.missing_since.get_or_insert_with(Instant::now).elapsed() < self.patience {
            return Err("HTTP 404 for a build that it had shown".into());
        }
        if self.deleted || call == Call::Delete {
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
