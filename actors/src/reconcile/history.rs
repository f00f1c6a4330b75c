//! Reading jobs and their runs; running one now; pausing and resuming.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Error, Hold, Name, Page, Paging, Period, Reason, Result, hint::Hint, postgres::Param, request::request,
    shared::Shared, text::line,
};

/// A job, as all replicas see it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobState {
    pub name: Name,
    pub every: Period,
    pub catch_up: bool,
    pub paused: Option<Hold>,
    /// A run was asked for and has not begun.
    pub requested: bool,
    /// Failures in a row.
    pub failures: u32,
    /// The start of the first window that is not done.
    pub next_window: Timestamp,
    /// How long ago that window began.
    pub lag_seconds: f64,
    pub last_run: Option<Run>,
}

/// One run of a job, or a stretch of windows that it skipped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: Uuid,
    /// Rises with each run.
    pub turn: i64,
    pub job: Name,
    pub window_start: Timestamp,
    pub window_end: Timestamp,
    pub status: RunStatus,
    /// It ran only because someone asked.
    pub manual: bool,
    pub replica: Option<Uuid>,
    pub replica_name: Option<String>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub error: Option<String>,
    /// The last 8 KiB.
    pub output: String,
    /// For the reconciler: what it changed, and which sandboxes nobody owns.
    pub report: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Succeeded,
    Failed,
    /// Its replica died or was stopped.
    Abandoned,
    Skipped,
}

fn unknown_job(name: &Name) -> Error {
    Error::not_found(format!("There is no job {name}. List the jobs to see their names."))
}

/// Lists the jobs of all replicas.
#[derive(Clone, Debug)]
pub struct ListJobs;

request!(ListJobs => Page<JobState>, |self, core| Ok(core.shared.db.list("list_jobs", &[&None::<&str>]).await?.into()));

/// Lists a job's runs, newest first.
#[derive(Clone, Debug)]
pub struct ListRuns {
    pub job: Name,
    pub paging: Paging,
}

request!(ListRuns => Page<Run>, |self, core| {
    let before = self.paging.position()?.unwrap_or(i64::MAX);
    let runs = core.shared.db.first("list_runs", &[&self.job.as_str(), &before, &self.paging.rows()?]).await?;
    Ok(self.paging.page(runs.ok_or_else(|| unknown_job(&self.job))?, |run: &Run| run.turn.to_string()))
});

/// Runs a job as soon as no other run of it is under way, even if it is paused.
#[derive(Clone, Debug)]
pub struct RunJob(pub Name);

request!(RunJob => JobState, |self, core| change(&core.shared, &self.0, "request_run", &[&self.0.as_str()]).await);

/// Stops scheduling a job. A run under way goes on.
#[derive(Clone, Debug)]
pub struct PauseJob {
    pub job: Name,
    pub by: String,
    pub reason: Option<Reason>,
}

request!(PauseJob => JobState, |self, core| {
    let (by, reason) = (line("caller's name", &self.by, 256)?, self.reason.as_ref().map(Reason::as_str));
    change(&core.shared, &self.job, "pause_job", &[&self.job.as_str(), &by, &reason]).await
});

/// Schedules a paused job again.
#[derive(Clone, Debug)]
pub struct ResumeJob(pub Name);

request!(ResumeJob => JobState, |self, core| {
    change(&core.shared, &self.0, "pause_job", &[&self.0.as_str(), &None::<&str>, &None::<&str>]).await
});

async fn change(shared: &Shared, job: &Name, routine: &str, params: &[&dyn Param]) -> Result<JobState> {
    let state = shared.db.first(routine, params).await?;
    shared.hints.send(Hint::Jobs);
    state.ok_or_else(|| unknown_job(job))
}
