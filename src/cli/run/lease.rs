//! The lease of a command that runs on this machine, held over HTTP.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::{Serialize, de::DeserializeOwned};
use soloist_actors::{
    Backoff, Code, Deployment, FinalStatus, FinishBuild, LeaseClock, LeaseState, Period, RenewLease, StartBuild, Status,
};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{cli::api::Api, drivers::process::Clocks, http::Problem};

/// A turn must be taken within three seconds, so no pause is long.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(500));
/// The longest pause between renewals. The sooner they come, the more of the lease is left when an outage begins.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(5);
/// How long a request for the turn waits, and how late an answer may be before it is asked again. Together they are
/// well under those three seconds.
const PATIENCE: Duration = Duration::from_millis(750);
/// A command that ends before this needs no second connection.
const FIRST_WATCH_AFTER: Duration = Duration::from_millis(50);
const WATCH_FOR: Period = Period::secs(20);

pub struct Lease<'a> {
    pub api: &'a Api,
    pub id: Uuid,
    pub token: Uuid,
    length: Duration,
}

/// The right to run the command.
pub struct Turn {
    pub deployment: Deployment,
    pub clock: LeaseClock,
    pub asked: Clocks,
}

impl<'a> Lease<'a> {
    pub fn new(api: &'a Api, deployment: &Deployment, token: Uuid) -> Self {
        Self { api, id: deployment.id, token, length: deployment.lease.unwrap_or_default().0 }
    }

    fn heartbeat(&self) -> Duration {
        (self.length / 20).min(LONGEST_HEARTBEAT)
    }

    /// One attempt. A connection that has stalled is given up in time for another to be tried.
    async fn send<T: DeserializeOwned>(
        &self,
        action: &str,
        body: &impl Serialize,
        wait: Duration,
    ) -> Result<T, Problem> {
        self.api.under_lease(self.id, action, body, wait + (self.length / 3).min(Duration::from_secs(10))).await
    }

    /// For what is urgent. A connection can die unnoticed, so while no answer has come it asks again on another.
    /// Gives the first outcome, and when that request was sent.
    async fn send_overlapping(
        &self,
        action: &str,
        body: &impl Serialize,
        wait: Duration,
    ) -> (Clocks, Result<LeaseState, Problem>) {
        let mut attempts = FuturesUnordered::new();
        loop {
            attempts.push(async { (Clocks::read(), self.send(action, body, wait).await) });
            if let Ok(Some(outcome)) = timeout(wait + self.heartbeat().min(PATIENCE), attempts.next()).await {
                return outcome;
            }
        }
    }

    /// Waits until the command may start. None if it never will: the deployment has ended, or is another process's.
    /// `granted` is a time before the claim, if that claim was certainly this process's own.
    pub async fn turn(&self, claimed: &Deployment, granted: Option<Clocks>) -> Result<Option<Turn>> {
        let turn = |deployment: Deployment, asked: Clocks| {
            let is_fresh = deployment.status == Status::Building && asked.instant().elapsed() < self.length / 2;
            is_fresh.then(|| Turn { deployment, clock: LeaseClock::granted(asked.instant(), self.length), asked })
        };
        if let Some(turn) = granted.and_then(|asked| turn(claimed.clone(), asked)) {
            return Ok(Some(turn));
        }
        let (wait, mut heard, mut failures) = (self.heartbeat().min(PATIENCE), Instant::now(), 0);
        let start = StartBuild { wait: Period(wait), ..StartBuild::new(self.id, self.token) };
        loop {
            let (asked, answer) = self.send_overlapping("start", &start, wait).await;
            match answer {
                // It was cancelled before its command began.
                Ok(LeaseState { stop: Some(_), .. }) => {
                    let _ = timeout(self.length, self.finish(&self.end(FinalStatus::Cancelled))).await;
                    return Ok(None);
                }
                Ok(state) => match turn(state.deployment, asked) {
                    Some(turn) => return Ok(Some(turn)),
                    None => (heard, failures) = (Instant::now(), 0),
                },
                Err(problem) if problem.code == Code::LeaseLost => return Ok(None),
                Err(problem) if failures > 1 && heard.elapsed() > self.length => {
                    return Err(problem).context("Nothing was run, and the place in the queue is lost");
                }
                Err(_) => {
                    failures += 1;
                    sleep(RETRIES.pause(failures)).await;
                }
            }
        }
    }

    /// Renews the lease, and fires `stop` when the server asks for that.
    pub async fn keep(&self, clock: &LeaseClock, stop: &CancellationToken) -> ! {
        let renewal = |wait: Period| RenewLease { wait, ..RenewLease::new(self.id, self.token) };
        let heed = |answer: Result<LeaseState, Problem>| {
            match answer {
                Ok(state) => {
                    state.stop.inspect(|_| stop.cancel());
                    return true;
                }
                Err(problem) if problem.code == Code::LeaseLost => clock.lose(),
                Err(_) => {}
            }
            false
        };
        let renewals = async {
            let mut next = Instant::now() + self.heartbeat();
            // Past the deadline the command is dead, and the lease should end.
            while !clock.deadline().has_passed() {
                sleep_until(next).await;
                let (asked, answer) = self.send_overlapping("renew", &renewal(Period::default()), Duration::ZERO).await;
                let asked = asked.instant();
                next = asked + self.heartbeat().min(RETRIES.pause(u32::MAX));
                if heed(answer) {
                    clock.renewed(asked);
                    next = asked + self.heartbeat();
                }
            }
        };
        // A request that waits hears of a cancel at once. Its answer comes too late to count as a renewal.
        let watch = async {
            sleep(FIRST_WATCH_AFTER).await;
            while !stop.is_cancelled() && !clock.deadline().has_passed() {
                let again = Instant::now() + RETRIES.pause(u32::MAX);
                heed(self.send("renew", &renewal(WATCH_FOR), WATCH_FOR.0).await);
                sleep_until(again).await;
            }
        };
        tokio::join!(renewals, watch);
        std::future::pending().await
    }

    pub fn end(&self, status: FinalStatus) -> FinishBuild {
        FinishBuild::new(self.id, self.token, status)
    }

    /// Tries until the server has the result or refuses it. The caller bounds the time.
    pub async fn finish(&self, finish: &FinishBuild) -> Result<Deployment, Problem> {
        self.until_answered("finish", finish).await
    }

    /// A 404 is repeated too, since it comes from a replica that is not upgraded yet.
    pub async fn until_answered<T: DeserializeOwned>(&self, action: &str, body: &impl Serialize) -> Result<T, Problem> {
        let attempt = || async {
            match self.send(action, body, Duration::ZERO).await {
                Err(problem) if problem.code.is_temporary() || problem.code == Code::NotFound => Err(problem),
                answer => Ok(answer),
            }
        };
        RETRIES.retry(attempt).await
    }
}
