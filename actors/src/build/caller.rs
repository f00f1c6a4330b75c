//! Builds that run on their callers' machines. No replica keeps anything about them, so any replica serves any request.

use std::{sync::Arc, time::Duration};

use prometheus_client::metrics::histogram::Histogram;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{
    AppendLog, BuildLog, BuildWriter, FinalStatus, FinishBuild, LeaseState, LogOffset, RenewLease, StartBuild,
    StopReason,
    sql::{self, CallerLease, FinalState, LeaseAction},
    timed_out,
};
use crate::{
    lease::LeaseKey,
    runtime::POLL,
    store::{Db, Wakeup, Wakeups},
    value::{Code, Deployment, Error, Mask, Period, PublishSettings, Result, Status},
};

pub(crate) struct CallerBuilds {
    pub db: Db,
    pub writer: BuildWriter,
    pub wakeups: Wakeups,
    pub settings: PublishSettings,
    pub mask: Mask,
    pub durations: Histogram,
    /// Ends all waits.
    pub released: CancellationToken,
}

impl CallerBuilds {
    pub async fn start(&self, StartBuild { id, token, wait, .. }: StartBuild) -> Result<LeaseState> {
        let has_news = |lease: &CallerLease| lease.is_turn || lease.deployment.status == Status::Building;
        let lease = self.act_and_wait(LeaseKey { id, token }, LeaseAction::Start, wait, has_news).await?;
        if lease.deployment.status == Status::Building {
            self.wakeups.send([Wakeup::Changed(id)]);
            self.wakeups.wrote_events();
        }
        Ok(self.state(lease))
    }

    pub async fn renew(&self, RenewLease { id, token, wait, .. }: RenewLease) -> Result<LeaseState> {
        let must_stop = |lease: &CallerLease| self.stop_reason(lease).is_some();
        Ok(self.state(self.act_and_wait(LeaseKey { id, token }, LeaseAction::Renew, wait, must_stop).await?))
    }

    /// Only the request itself acts. While it waits, its caller may have died, and must then neither start nor be renewed.
    async fn act_and_wait(
        &self,
        key: LeaseKey,
        mut action: LeaseAction<'_>,
        wait: Period,
        is_done: impl Fn(&CallerLease) -> bool,
    ) -> Result<CallerLease> {
        let until = wait.end_of_wait()?;
        loop {
            let changed = (Instant::now() < until).then(|| self.wakeups.watch(key.id));
            let lease = held(self.read(key, std::mem::replace(&mut action, LeaseAction::Read)).await?)?;
            let Some(changed) = changed.filter(|_| !is_done(&lease) && !self.released.is_cancelled()) else {
                return Ok(lease);
            };
            let _ = timeout_at(until.min(Instant::now() + POLL), self.released.run_until_cancelled(changed)).await;
        }
    }

    pub async fn append(&self, AppendLog { id, token, offset, lines, .. }: AppendLog) -> Result<LogOffset> {
        let key = LeaseKey { id, token };
        let position = held(self.read(key, LeaseAction::Read).await?)?.log.unwrap_or_default();
        let stored = position.source_lines as u64;
        let known = stored.checked_sub(offset).ok_or_else(|| {
            Error::new(
                Code::LogGap,
                format!("The log has {stored} lines, and offset is {offset}. Go on from offset {stored}."),
            )
        })?;
        let log = BuildLog::new(self.mask.clone(), self.settings.max_log_bytes, position);
        log.write_lines(lines.get(known as usize..).unwrap_or_default());
        while let Some(flush) = log.take() {
            if !self.writer.append(key, flush).await? {
                held(self.read(key, LeaseAction::Read).await?)?;
            }
        }
        Ok(LogOffset { offset: log.remote_lines() })
    }

    pub async fn finish(&self, finish: FinishBuild, by: &str) -> Result<Deployment> {
        let key = LeaseKey { id: finish.id, token: finish.token };
        let mut lease = self.read(key, LeaseAction::Read).await?;
        let end = self.final_state(finish, &lease)?;
        let status = end.status;
        if lease.is_held {
            if status == Status::Cancelled {
                self.read(key, LeaseAction::Cancel(by)).await?;
            }
            self.writer.finish(key, Arc::new(end)).await?;
            lease.seconds.inspect(|seconds| self.durations.observe(*seconds));
            lease = self.read(key, LeaseAction::Read).await?;
        }
        // A repeat finds no lease any more, but its own result.
        if lease.deployment.status == status { Ok(lease.deployment) } else { Err(lost(&lease.deployment)) }
    }

    fn final_state(
        &self,
        FinishBuild { status, url, error, .. }: FinishBuild,
        lease: &CallerLease,
    ) -> Result<FinalState> {
        let deployment = &lease.deployment;
        let error = error.map(|error| self.mask.note(&error)).filter(|error| !error.is_empty());
        let (status, url, error) = match (status, self.stop_reason(lease), self.settings.timeout) {
            (FinalStatus::Succeeded | FinalStatus::Failed, ..) if lease.is_held && deployment.started_at.is_none() => {
                return Err(Error::invalid(
                    "This deployment has not started. Start it first, or finish it as cancelled.",
                ));
            }
            (FinalStatus::Succeeded, ..) => (Status::Succeeded, url, None),
            (FinalStatus::Failed, ..) => (Status::Failed, None, error.or(Some("Its caller gave no cause.".into()))),
            (FinalStatus::Cancelled, Some(StopReason::Timeout), Some(limit)) => {
                (Status::Failed, None, Some(timed_out(limit)))
            }
            (FinalStatus::Cancelled, ..) => (Status::Cancelled, None, error),
            (FinalStatus::Abandoned, ..) => (Status::Abandoned, None, error),
        };
        let url = url.map(|url| self.mask.address(&url, &deployment.public_names())).filter(|url| !url.is_empty());
        Ok(FinalState { status, url, error })
    }

    async fn read(&self, key: LeaseKey, action: LeaseAction<'_>) -> Result<CallerLease> {
        sql::use_lease(&self.db, key, action).await?.ok_or_else(|| {
            Error::new(
                Code::LeaseLost,
                format!("There is no deployment {} that a caller runs. Stop its build.", key.id),
            )
        })
    }

    fn stop_reason(&self, lease: &CallerLease) -> Option<StopReason> {
        let ran = Duration::try_from_secs_f64(lease.seconds?).unwrap_or_default();
        let is_late = self.settings.timeout.is_some_and(|limit| ran >= limit.0);
        lease.deployment.cancelled_by.as_ref().map(|_| StopReason::Cancel).or(is_late.then_some(StopReason::Timeout))
    }

    fn state(&self, lease: CallerLease) -> LeaseState {
        LeaseState { stop: self.stop_reason(&lease), deployment: lease.deployment }
    }
}

fn held(lease: CallerLease) -> Result<CallerLease> {
    if lease.is_held { Ok(lease) } else { Err(lost(&lease.deployment)) }
}

fn lost(Deployment { id, status, .. }: &Deployment) -> Error {
    let cause = match status {
        Status::Queued => "has not started under this token. Only the caller who queued it can start it".into(),
        Status::Building => "has another lease, or this one has run out. Stop the build".into(),
        ended => format!("has ended as {}. Stop the build", ended.as_str()),
    };
    Error::new(Code::LeaseLost, format!("Deployment {id} {cause}."))
}
