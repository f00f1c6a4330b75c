//! Answers the requests about jobs.

use super::{ListRuns, PauseJob, ResumeJob, RunJob, sql};
use crate::{
    store::{Db, Wakeup, Wakeups},
    value::{Error, JobState, Name, Page, Result, Run, caller_name},
};

pub(crate) struct Jobs {
    pub db: Db,
    pub wakeups: Wakeups,
}

impl Jobs {
    pub async fn list(&self) -> Result<Page<JobState>> {
        Ok(sql::list_jobs(&self.db).await?.into())
    }

    pub async fn list_runs(&self, ListRuns { job, paging, .. }: ListRuns) -> Result<Page<Run>> {
        let runs = sql::list_runs(&self.db, &job, paging.position()?.unwrap_or(i64::MAX), paging.rows()?).await?;
        Ok(paging.page(runs.ok_or_else(|| unknown_job(&job))?, |run| run.turn.to_string()))
    }

    pub async fn run_now(&self, RunJob(job): RunJob, by: &str) -> Result<JobState> {
        self.changed("job requested", &job, by, sql::request_run(&self.db, &job, by).await?)
    }

    pub async fn pause(&self, PauseJob { job, by, reason, .. }: PauseJob) -> Result<JobState> {
        let state = sql::pause_job(&self.db, &job, &caller_name(&by)?, reason.as_ref()).await?;
        self.changed("job paused", &job, &by, state)
    }

    pub async fn resume(&self, ResumeJob(job): ResumeJob, by: &str) -> Result<JobState> {
        self.changed("job resumed", &job, by, sql::resume_job(&self.db, &job, by).await?)
    }

    fn changed(&self, act: &str, job: &Name, by: &str, state: Option<JobState>) -> Result<JobState> {
        self.wakeups.send([Wakeup::Jobs]);
        self.wakeups.wrote_events();
        state.ok_or_else(|| unknown_job(job)).inspect(|_| tracing::info!(by, %job, "{act}"))
    }
}

fn unknown_job(name: &Name) -> Error {
    Error::not_found(format!("There is no job {name}. List the jobs to see their names."))
}
