//! The lease of a command that runs on this machine, held over HTTP.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use soloist_actors::{
    Backoff, Code, Deployment, FinalStatus, FinishBuild, LeaseClock, LeaseState, Period, RenewLease, StartBuild, Status,
};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{cli::api::Api, http::Problem};

/// A turn must be taken within three seconds, so no pause is long.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(500));
/// The longest pause between renewals. The sooner they come, the more of the lease is left when an outage begins.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(5);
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

    /// Waits until the command may start. None if it never will: the deployment has ended, or is another process's.
    /// `granted` is a time before the claim, if that claim was certainly this process's own.
    pub async fn turn(&self, claimed: &Deployment, granted: Option<Instant>) -> Result<Option<Turn>> {
        let turn = |deployment: Deployment, asked: Instant| {
            let is_fresh = deployment.status == Status::Building && asked.elapsed() < self.length / 2;
            is_fresh.then(|| Turn { deployment, clock: LeaseClock::granted(asked, self.length) })
        };
        if let Some(turn) = granted.and_then(|asked| turn(claimed.clone(), asked)) {
            return Ok(Some(turn));
        }
        let (wait, mut heard, mut failures) = (self.heartbeat(), Instant::now(), 0);
        let start = StartBuild { wait: Period(wait), ..StartBuild::new(self.id, self.token) };
        loop {
            let asked = Instant::now();
            match self.send::<LeaseState>("start", &start, wait).await {
                // It was cancelled before its command began.
                Ok(LeaseState { stop: Some(_), .. }) => {
                    let _ = tokio::time::timeout(self.length, self.finish(&self.end(FinalStatus::Cancelled))).await;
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
        let renew = async |wait: Period| {
            let renewal = RenewLease { wait, ..RenewLease::new(self.id, self.token) };
            match self.send::<LeaseState>("renew", &renewal, wait.0).await {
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
                let asked = Instant::now();
                next = asked + self.heartbeat().min(RETRIES.pause(u32::MAX));
                if renew(Period::default()).await {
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
                renew(WATCH_FOR).await;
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
