//! One build, from its lease to its final state.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use prometheus_client::metrics::histogram::Histogram;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Build, BuildEnd, BuildLog, BuildWriter, Orchestrator, sql};
use crate::{
    alert::{OwnAlert, OwnAlerts},
    lease::{Lease, catch_panic},
    runtime::Shutdown,
    store::{Db, UNTIL_STORED, Wakeups},
    value::{Deployment, Period, PublishSettings, Status},
};

/// What a build needs from this replica.
pub(crate) struct BuildRunner {
    /// Without one, the replica has no room for builds.
    pub orchestrator: Option<Arc<dyn Orchestrator>>,
    pub settings: PublishSettings,
    pub db: Db,
    pub writer: BuildWriter,
    pub wakeups: Wakeups,
    pub own: Arc<OwnAlerts>,
    pub shutdown: Shutdown,
    pub durations: Histogram,
}

/// Why Soloist itself stopped a build.
enum Interruption {
    Timeout(Period),
    Shutdown,
}

impl BuildRunner {
    pub(super) async fn run(&self, grant: sql::Grant, lease: Lease, stop: &CancellationToken, adopted: bool) {
        let Some(orchestrator) = self.orchestrator.as_deref() else { return };
        let Deployment { id, app, cancelled_by, .. } = &*grant.deployment;
        if adopted {
            tracing::info!(deployment = %id, %app, "build adopted");
        }
        tracing::debug!(deployment = %id, %app, "build started");
        if cancelled_by.is_some() {
            stop.cancel();
        }
        let life = lease
            .run(self.build(orchestrator, &grant, &lease, stop, adopted), |end| self.writer.finish(lease.key, end));
        tokio::select! {
            biased;
            () = self.shutdown.stopping.cancelled(), if orchestrator.is_remote() => {
                tracing::debug!(deployment = %id, %app, "build handed over");
            }
            finished = life => if !finished {
                tracing::warn!(deployment = %id, %app, "lease lost; this replica has let the build go");
            },
        }
    }

    async fn build(
        &self,
        orchestrator: &dyn Orchestrator,
        grant: &sql::Grant,
        lease: &Lease,
        stop: &CancellationToken,
        adopted: bool,
    ) -> sql::FinalState {
        let (deployment, mask) = (&grant.deployment, &self.own.mask);
        let (began, earlier) = (Instant::now(), Duration::try_from_secs_f64(grant.seconds).unwrap_or_default());
        let stored =
            if adopted { UNTIL_STORED.retry(|| sql::log_position(&self.db, deployment.id)).await } else { None };
        let log = BuildLog::new(mask.clone(), self.settings.max_log_bytes, stored.unwrap_or_default());
        let interruption = OnceLock::new();
        let building = async {
            let build = Build {
                deployment: deployment.clone(),
                adopted,
                log: log.clone(),
                stop: stop.clone(),
                deadline: lease.deadline(),
                own: Some(self.own.clone()),
            };
            let end = tokio::select! {
                biased;
                end = catch_panic(|| orchestrator.build(build)) => end,
                never = self.interrupt(orchestrator.is_remote(), earlier, stop, &interruption) => never,
                never = self.report_stall(deployment, &log) => never,
            };
            log.close();
            end.unwrap_or_else(|_| BuildEnd::Failed {
                error: "The orchestrator panicked. The replica's log has the cause.".into(),
            })
        };
        let (end, ()) = tokio::join!(building, log.store(&self.writer, lease));
        self.durations.observe((earlier + began.elapsed()).as_secs_f64());
        let (status, url, error) = final_state(end, interruption.get());
        sql::FinalState {
            status,
            url: url.and_then(|url| log.address(&url, &deployment.public_names())),
            error: error.map(|error| log.note(&error)).filter(|error| !error.is_empty()),
        }
    }

    async fn interrupt(
        &self,
        is_remote: bool,
        earlier: Duration,
        stop: &CancellationToken,
        why: &OnceLock<Interruption>,
    ) -> ! {
        let timed_out = async {
            let Some(limit) = self.settings.timeout else { return std::future::pending().await };
            sleep(limit.0.saturating_sub(earlier)).await;
            Interruption::Timeout(limit)
        };
        let interruption = tokio::select! {
            interruption = timed_out => interruption,
            () = self.shutdown.interrupted.cancelled(), if !is_remote => Interruption::Shutdown,
        };
        if !stop.is_cancelled() && why.set(interruption).is_ok() {
            stop.cancel();
        }
        std::future::pending().await
    }

    async fn report_stall(&self, deployment: &Deployment, log: &BuildLog) -> ! {
        let limit = self.settings.stall_after;
        while log.last_output().elapsed() < limit.0 {
            sleep_until(log.last_output() + limit.0).await;
        }
        let Deployment { id, app, .. } = deployment;
        let message = format!(
            "The build of {app} has printed nothing for {limit}. It keeps its claim. If it is stuck, cancel {id}."
        );
        self.own.raise(OwnAlert::BUILD_STALLED.about(&format!("{app}/{id}"), message));
        std::future::pending().await
    }
}

/// Whatever was asked of it, a build is recorded as it really ended.
fn final_state(end: BuildEnd, interruption: Option<&Interruption>) -> (Status, Option<String>, Option<String>) {
    match (end, interruption) {
        (BuildEnd::Succeeded { url }, _) => (Status::Succeeded, url, None),
        (BuildEnd::Failed { error }, _) => (Status::Failed, None, Some(error)),
        (BuildEnd::Cancelled, None) => (Status::Cancelled, None, None),
        (BuildEnd::Cancelled, Some(Interruption::Timeout(limit))) => (Status::Failed, None, Some(timed_out(*limit))),
        (BuildEnd::Cancelled, Some(Interruption::Shutdown)) => {
            (Status::Abandoned, None, Some("Its replica was stopped before the build ended. Publish again.".into()))
        }
    }
}

pub(super) fn timed_out(limit: Period) -> String {
    format!("The build timed out after {limit}. Make it faster, or raise publish.timeout.")
}
