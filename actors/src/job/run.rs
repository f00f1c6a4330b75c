//! One run of a job, from its claim to its record.

use std::{collections::BTreeMap, sync::Arc};

use actix::Addr;
use tokio::{runtime::Handle, time::Instant};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::{Job, JobOutput, JobRun, ReconcilerActor, Schedule, sql};
use crate::{
    alert::{OwnAlert, OwnAlerts},
    lease::{HeartbeatActor, KeepRenewing, Lease, LeaseKey, catch_panic},
    runtime::{Outcomes, Shutdown, Tick},
    store::{Db, Stored, Wakeups},
    value::{Name, Run, RunStatus, Settings},
};

/// Runs the jobs that this replica knows.
pub(crate) struct JobRunner {
    pub known: BTreeMap<Name, (Schedule, Arc<dyn Job>)>,
    pub settings: Settings,
    pub db: Db,
    pub wakeups: Wakeups,
    pub own: OwnAlerts,
    pub heartbeat: Addr<HeartbeatActor>,
    pub actor: Addr<ReconcilerActor>,
    pub shutdown: Shutdown,
    pub work: Handle,
    pub outcomes: Outcomes,
    /// Claims in flight and runs under way.
    pub running: TaskTracker,
}

impl JobRunner {
    /// Tells whether all are registered.
    pub async fn register(&self) -> Stored<bool> {
        sql::register_jobs(&self.db, &Vec::from_iter(self.known.values().map(|(schedule, _)| schedule))).await
    }

    /// Asks PostgreSQL for the job's next window, and starts the run if it is granted.
    pub(super) async fn begin(self: &Arc<Self>, job: &Name, id: Uuid) -> Stored<Option<Run>> {
        let (key, asked) = (LeaseKey { id, token: Uuid::new_v4() }, Instant::now());
        let run = sql::begin_run(&self.db, job, key, &self.settings).await?;
        if let Some(run) = run.clone() {
            let (this, lease) = (self.clone(), Lease::granted(key, asked, self.settings.jobs));
            self.heartbeat.do_send(KeepRenewing(vec![lease.renewal()]));
            let life = async move {
                let (this, job) = (&this, &run.job);
                let finish = |end: Arc<sql::RunEnd>| async move { this.finish(job, key, &end).await };
                if !lease.run(this.perform(&run, &lease), finish).await {
                    tracing::warn!(%job, run = %run.id, "lease lost; this replica has let the run go");
                }
                this.actor.do_send(Tick);
            };
            self.running.spawn_on(life, &self.work);
        }
        Ok(run)
    }

    async fn perform(&self, run: &Run, lease: &Lease) -> sql::RunEnd {
        let (output, (_, job)) = (JobOutput::new(self.own.mask.clone()), &self.known[&run.job]);
        let context = JobRun {
            job: run.job.clone(),
            window_start: run.window_start,
            window_end: run.window_end,
            key: JobRun::key(&self.settings.namespace, &run.job, run.window_start),
            output: output.clone(),
            stop: self.shutdown.interrupted.child_token(),
            deadline: lease.deadline(),
            lease: lease.key,
        };
        let result = catch_panic(|| job.run(context)).await;
        let error = result.unwrap_or_else(|_| Err("The job panicked. The replica's log has the cause.".into())).err();
        let status = match error {
            None => RunStatus::Succeeded,
            Some(_) if self.shutdown.interrupted.is_cancelled() => RunStatus::Abandoned,
            Some(_) => RunStatus::Failed,
        };
        let ((output, report), error) = (output.finish(), error.map(|error| self.own.mask.note(&error)));
        if let Some(error) = &error {
            tracing::warn!(job = %run.job, window = %run.window_start, status = status.as_str(), error, "run ended");
        }
        self.outcomes.count(status.as_str());
        sql::RunEnd { status, error, output, report, if_expired: false }
    }

    /// Ends a run whose lease has run out.
    pub(super) async fn abandon(&self, job: &Name, lease: LeaseKey) -> Stored<()> {
        let error = Some("Its replica died, or lost the database, before the run ended.".into());
        let end =
            sql::RunEnd { status: RunStatus::Abandoned, error, output: String::new(), report: None, if_expired: true };
        self.finish(job, lease, &end).await
    }

    pub(super) async fn report_overdue(&self, job: &Name) -> Stored<()> {
        let message = format!("The job {job} is overdue: it has not succeeded for three windows. Look at its runs.");
        sql::report_overdue(
            &self.db,
            job,
            self.own.for_statement(Uuid::nil(), OwnAlert::JOB_IN_TROUBLE.about(job.as_str(), message)),
        )
        .await
    }

    async fn finish(&self, job: &Name, lease: LeaseKey, end: &sql::RunEnd) -> Stored<()> {
        let message = match &end.error {
            Some(error) => format!("The job {job} has failed three times in a row. The last error: {error}"),
            None => format!("The job {job} works again."),
        };
        let alert = self.own.for_statement(lease.id, OwnAlert::JOB_IN_TROUBLE.about(job.as_str(), message));
        sql::finish_run(&self.db, job, lease, end, alert).await.inspect(|()| self.wakeups.wrote_events())
    }
}
