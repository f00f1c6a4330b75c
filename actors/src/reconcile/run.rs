//! One run of a job, from its claim to its record.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::{Job, JobOutput, JobRun, Run, Schedule, workspaces::Puts};
use crate::{
    Name,
    alert::Notice,
    availability::Stored,
    batch::{Batcher, column},
    heartbeat::{Lease, LeaseKey, persist},
    postgres::IfLocked,
    shared::Shared,
};

/// The jobs that this replica knows.
pub(crate) struct Jobs {
    pub shared: Arc<Shared>,
    /// Claims in flight and runs under way.
    pub running: TaskTracker,
    pub(super) known: BTreeMap<Name, (Schedule, Arc<dyn Job>)>,
    pub(super) puts: Batcher<Puts>,
}

#[derive(Default)]
pub(super) struct RunEnd {
    pub status: &'static str,
    pub error: Option<String>,
    pub output: String,
    pub report: Option<Value>,
    /// It comes from a bystander, and holds only if the lease has run out.
    pub if_expired: bool,
}

impl Jobs {
    pub fn new(shared: Arc<Shared>, jobs: Vec<(Schedule, Arc<dyn Job>)>) -> Arc<Self> {
        let known = jobs.into_iter().map(|job| (job.0.name.clone(), job)).collect();
        let puts = Batcher::start(Puts(shared.db.clone()), &shared.threads.actors.runtime);
        Arc::new(Self { shared, running: TaskTracker::new(), known, puts })
    }

    /// Tells whether all are registered.
    pub async fn register(&self) -> Stored<bool> {
        let schedules: Vec<&Schedule> = self.known.values().map(|(schedule, _)| schedule).collect();
        let names = column(&schedules, |schedule| schedule.name.as_str());
        let every = column(&schedules, |schedule| schedule.every.0.as_millis() as i64);
        self.shared.db.one("register_jobs", &[&names, &every, &column(&schedules, |s| s.catch_up)]).await
    }

    /// Asks PostgreSQL for the job's next window, and starts the run if it is granted.
    pub(super) async fn begin(self: &Arc<Self>, job: &Name, id: Uuid) -> Stored<Option<Run>> {
        let Shared { db, settings, leases, threads, .. } = &*self.shared;
        let (key, asked, seconds) =
            (LeaseKey { id, token: Uuid::new_v4() }, Instant::now(), settings.jobs.lease.0.as_secs_f64());
        // The other jobs wait for this pass, so a locked one is left for the next.
        let run: Option<Run> = db
            .if_locked(IfLocked::Fail)
            .first("begin_run", &[&job.as_str(), &id, &key.token, &settings.replica, &settings.replica_name, &seconds])
            .await?;
        if let Some(run) = run.clone() {
            let (this, lease) = (self.clone(), leases.granted(key, asked, settings.jobs));
            let work = async move {
                if lease.guard(this.perform(&run, &lease)).await.is_none() {
                    tracing::warn!(job = %run.job, run = %run.id, "lease lost; this replica has let the run go");
                }
                this.shared.hints.jobs.notify_one();
            };
            self.running.spawn_on(work, &threads.work);
        }
        Ok(run)
    }

    async fn perform(&self, run: &Run, lease: &Lease) {
        let (shared, Some((_, job))) = (&self.shared, self.known.get(&run.job)) else { return };
        let output = JobOutput::new(shared.mask.clone());
        let context = JobRun {
            job: run.job.clone(),
            window_start: run.window_start,
            window_end: run.window_end,
            key: format!("{}:{}:{}", shared.settings.namespace, run.job, run.window_start),
            output: output.clone(),
            stop: shared.interrupted.child_token(),
            deadline: lease.deadline.clone(),
            lease: lease.key,
        };
        let result = AssertUnwindSafe(async { job.run(context).await }).catch_unwind().await;
        let error = result.unwrap_or_else(|_| Err("The job panicked. The replica's log has the cause.".into())).err();
        let status = match error {
            None => "succeeded",
            Some(_) if shared.interrupted.is_cancelled() => "abandoned",
            Some(_) => "failed",
        };
        let ((output, report), error) = (output.finish(), error.map(|error| shared.mask.note(&error)));
        if let Some(error) = &error {
            tracing::warn!(job = %run.job, window = %run.window_start, status, error, "run ended");
        }
        shared.metrics.job_runs.count(status);
        let end = RunEnd { status, error, output, report, if_expired: false };
        persist(|| self.finish(&run.job, lease.key, &end)).await;
    }

    pub(super) async fn finish(&self, job: &Name, lease: LeaseKey, end: &RunEnd) -> Stored<()> {
        let message = match &end.error {
            Some(error) => format!("The job {job} has failed three times in a row. The last error: {error}"),
            None => format!("The job {job} works again."),
        };
        let notice = self.shared.notice(lease.id, Notice::JOB_IN_TROUBLE.about(job.as_str(), message), None);
        let RunEnd { status, error, output, report, if_expired } = end;
        let params: [&dyn crate::postgres::Param; _] =
            [&job.as_str(), &lease.id, &lease.token, if_expired, status, error, output, report, &notice];
        let if_locked = if *if_expired { IfLocked::Fail } else { IfLocked::Wait };
        self.shared.db.if_locked(if_locked).call("finish_run", &params).await.map(drop)
    }
}
