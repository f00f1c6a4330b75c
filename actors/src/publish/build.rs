//! One build, from its lease to its final state.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Build, BuildEnd, BuildLog, Builds, Deployment, Status, builds::Grant, finish::Finish};
use crate::{
    Period,
    alert::Notice,
    heartbeat::{Lease, persist},
    hint::Hint,
    shared::Shared,
};

/// Why Soloist itself stopped a build.
enum Interruption {
    Timeout(Period),
    Shutdown,
}

pub(super) async fn run(builds: &Builds, grant: Grant, lease: Lease, stop: CancellationToken, adopted: bool) {
    let shared = &builds.shared;
    let (id, app) = (grant.deployment.id, grant.deployment.app.clone());
    if adopted {
        tracing::info!(deployment = %id, %app, "build adopted");
    }
    tracing::debug!(deployment = %id, %app, "build started");
    shared.hints.send(Hint::Changed(id));
    if grant.deployment.cancelled_by.is_some() {
        stop.cancel();
    }
    tokio::select! {
        biased;
        () = shared.stopping.cancelled(), if builds.is_remote() => tracing::debug!(deployment = %id, %app, "build handed over"),
        finished = lease.guard(build(builds, grant, &lease, stop, adopted)) => if finished.is_none() {
            tracing::warn!(deployment = %id, %app, "lease lost; this replica has let the build go");
        },
    }
}

async fn build(builds: &Builds, grant: Grant, lease: &Lease, stop: CancellationToken, adopted: bool) {
    let (shared, deployment) = (&builds.shared, grant.deployment);
    let Some(orchestrator) = &builds.orchestrator else { return };
    let (began, earlier) = (Instant::now(), Duration::try_from_secs_f64(grant.seconds).unwrap_or_default());
    let log = BuildLog::open(shared, deployment.id, adopted).await;
    let interruption = OnceLock::new();
    let building = async {
        let build = Build {
            deployment: deployment.clone(),
            adopted,
            log: log.clone(),
            stop: stop.clone(),
            deadline: lease.deadline.clone(),
            shared: shared.clone(),
        };
        let end = tokio::select! {
            biased;
            end = AssertUnwindSafe(async { orchestrator.build(build).await }).catch_unwind() => end,
            never = interrupt(builds, earlier, &stop, &interruption) => never,
            never = report_stall(shared, &deployment, &log) => never,
        };
        log.close();
        end.unwrap_or_else(|_| BuildEnd::Failed {
            error: "The orchestrator panicked. The replica's log has the cause.".into(),
        })
    };
    let (end, ()) = tokio::join!(building, log.store(builds, lease.key));
    let (status, url, error) = verdict(end, interruption.get());
    let public =
        [deployment.app.as_str(), deployment.slug.as_str(), deployment.revision.as_ref().map_or("", |r| r.as_str())];
    let finish = Finish {
        lease: lease.key,
        app: deployment.app.clone(),
        status,
        url: url.map(|url| shared.mask.address(&url, &public)).filter(|url| !url.is_empty()),
        error: error.map(|error| shared.mask.note(&error)).filter(|error| !error.is_empty()),
        if_expired: false,
    };
    shared.metrics.build_seconds.observe((earlier + began.elapsed()).as_secs_f64());
    persist(|| builds.finishes.call(finish.clone())).await;
}

/// Whatever was asked of it, a build is recorded as it really ended.
fn verdict(end: BuildEnd, interruption: Option<&Interruption>) -> (Status, Option<String>, Option<String>) {
    match (end, interruption) {
        (BuildEnd::Succeeded { url }, _) => (Status::Succeeded, url, None),
        (BuildEnd::Failed { error }, _) => (Status::Failed, None, Some(error)),
        (BuildEnd::Cancelled, None) => (Status::Cancelled, None, None),
        (BuildEnd::Cancelled, Some(Interruption::Timeout(limit))) => {
            let error = format!("The build timed out after {limit}. Make it faster, or raise publish.timeout.");
            (Status::Failed, None, Some(error))
        }
        (BuildEnd::Cancelled, Some(Interruption::Shutdown)) => {
            (Status::Abandoned, None, Some("Its replica was stopped before the build ended. Publish again.".into()))
        }
    }
}

async fn interrupt(builds: &Builds, earlier: Duration, stop: &CancellationToken, why: &OnceLock<Interruption>) -> ! {
    let shared = &builds.shared;
    let timed_out = async {
        let Some(limit) = shared.settings.publish.timeout else { return std::future::pending().await };
        sleep(limit.0.saturating_sub(earlier)).await;
        Interruption::Timeout(limit)
    };
    let interruption = tokio::select! {
        interruption = timed_out => interruption,
        () = shared.interrupted.cancelled(), if !builds.is_remote() => Interruption::Shutdown,
    };
    if !stop.is_cancelled() && why.set(interruption).is_ok() {
        stop.cancel();
    }
    std::future::pending().await
}

async fn report_stall(shared: &Arc<Shared>, deployment: &Deployment, log: &BuildLog) -> ! {
    let limit = shared.settings.publish.stall_after;
    while log.last_output().elapsed() < limit.0 {
        sleep_until(log.last_output() + limit.0).await;
    }
    let Deployment { id, app, .. } = deployment;
    let message =
        format!("The build of {app} has printed nothing for {limit}. It keeps its claim. If it is stuck, cancel {id}.");
    shared.raise(Notice::BUILD_STALLED.about(&format!("{app}/{id}"), message));
    std::future::pending().await
}
