//! The requests about jobs.

use crate::value::{Name, Paging, Reason, Rest};

/// Lists the jobs of all replicas.
#[derive(Clone, Debug)]
pub struct ListJobs;

/// Lists a job's runs, newest first.
#[derive(Clone, Debug)]
pub struct ListRuns {
    pub job: Name,
    pub paging: Paging,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl ListRuns {
    pub fn new(job: Name) -> Self {
        Self { job, paging: Paging::default(), _rest: Rest }
    }
}

/// Runs a job as soon as no other run of it is under way, even if it is paused.
#[derive(Clone, Debug)]
pub struct RunJob(pub Name);

/// Stops scheduling a job. A run under way goes on.
#[derive(Clone, Debug)]
pub struct PauseJob {
    pub job: Name,
    pub by: String,
    pub reason: Option<Reason>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl PauseJob {
    pub fn new(job: Name, by: impl Into<String>) -> Self {
        Self { job, by: by.into(), reason: None, _rest: Rest }
    }
}

/// Schedules a paused job again.
#[derive(Clone, Debug)]
pub struct ResumeJob(pub Name);
