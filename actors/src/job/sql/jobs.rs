//! Reads and changes jobs for callers. None means that the job is unknown.

use uuid::Uuid;

use crate::{
    store::{Db, Stored, call},
    value::{JobState, Name, Reason, Run},
};

pub(crate) async fn list_jobs(db: &Db) -> Stored<Vec<JobState>> {
    call!(db, list_jobs(name: None::<&str>)).list()
}

pub(crate) async fn list_runs(db: &Db, job: &Name, before: i64, rows: i64) -> Stored<Option<Vec<Run>>> {
    call!(db, list_runs(job: job.as_str(), before, rows)).first()
}

pub(crate) async fn request_run(db: &Db, job: &Name, by: &str) -> Stored<Option<JobState>> {
    call!(db, request_run(job: job.as_str(), by)).first()
}

pub(crate) async fn pause_job(db: &Db, job: &Name, by: &str, reason: Option<&Reason>) -> Stored<Option<JobState>> {
    call!(db, pause_job(job: job.as_str(), by, reason: reason.map(Reason::as_str))).first()
}

pub(crate) async fn resume_job(db: &Db, job: &Name, by: &str) -> Stored<Option<JobState>> {
    call!(db, resume_job(job: job.as_str(), by)).first()
}

pub(crate) async fn prune_runs(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_runs(after, seconds)).row()?.try_get(0)?)
}
