//! Answers the requests about jobs.

use super::{JobState, ListRuns, PauseJob, ResumeJob, Run, RunJob, sql};
use crate::{
    store::{Db, Wakeup, Wakeups},
    value::{Error, Name, Page, Result, caller_name},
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

    pub async fn run_now(&self, RunJob(job): RunJob) -> Result<JobState> {
        self.changed(&job, sql::request_run(&self.db, &job).await?)
    }

    pub async fn pause(&self, PauseJob { job, by, reason, .. }: PauseJob) -> Result<JobState> {
        self.changed(&job, sql::pause_job(&self.db, &job, Some(&caller_name(&by)?), reason.as_ref()).await?)
    }

    pub async fn resume(&self, ResumeJob(job): ResumeJob) -> Result<JobState> {
        self.changed(&job, sql::pause_job(&self.db, &job, None, None).await?)
    }

    fn changed(&self, job: &Name, state: Option<JobState>) -> Result<JobState> {
        self.wakeups.send([Wakeup::Jobs]);
        state.ok_or_else(|| unknown_job(job))
    }
}

fn unknown_job(name: &Name) -> Error {
    Error::not_found(format!("There is no job {name}. List the jobs to see their names."))
}
