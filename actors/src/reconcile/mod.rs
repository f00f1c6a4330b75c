//! A periodic job runs once for each window, and its runs never overlap.
//!
//! Windows come from PostgreSQL's clock. A replica claims a window in Redis, and PostgreSQL has the
//! last word; without Redis jobs run all the same, and without PostgreSQL they wait. A run holds a
//! lease, and one whose replica died is done again under the same key.

mod actor;
mod drift;
mod history;
mod job;
mod pass;
mod run;
mod workspaces;

pub(crate) use self::{actor::ReconcilerActor, pass::Reconciliation, run::Jobs};
pub use self::{
    history::{JobState, ListJobs, ListRuns, PauseJob, ResumeJob, Run, RunJob, RunStatus},
    job::{Job, JobOutput, JobRun, Schedule},
    pass::{Sandbox, SandboxProvider},
    workspaces::{DeleteWorkspace, GetWorkspace, ListWorkspaces, PutWorkspace, SandboxId, Workspace, WorkspaceState},
};

pub(crate) const ROUTINES: &[&str] = crate::postgres::routines!["schedule", "jobs", "workspaces"];
