//! Registers jobs, and begins and finishes their runs.
//!
//! All jobs share one pass of the ReconcilerActor, so its calls leave a locked job for the next pass.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    job::Schedule,
    lease::LeaseKey,
    store::{Db, IfLocked, Stored, call, column},
    value::{Name, Run, RunStatus, Settings},
};

/// Where a job stands in its schedule.
#[derive(Deserialize)]
pub(crate) struct ScheduleState {
    pub name: Name,
    pub window: Timestamp,
    /// Seconds until it is due.
    pub wait: f64,
    pub running: Option<Uuid>,
    /// The run's token, if its lease has run out.
    pub expired: Option<Uuid>,
    pub overdue: bool,
}

pub(crate) struct RunEnd {
    pub status: RunStatus,
    pub error: Option<String>,
    pub output: String,
    pub report: Option<Value>,
    /// It does not come from the owner, and holds only if the lease has run out.
    pub if_expired: bool,
}

/// Tells whether all are registered.
pub(crate) async fn register_jobs(db: &Db, schedules: &[&Schedule]) -> Stored<bool> {
    call!(db, register_jobs(
        names: column(schedules, |schedule| schedule.name.as_str()),
        every_ms: column(schedules, |schedule| schedule.every.0.as_millis() as i64),
        catch_up: column(schedules, |schedule| schedule.catch_up),
    ))
    .one()
}

pub(crate) async fn read_schedules(db: &Db, names: &[&str]) -> Stored<Vec<ScheduleState>> {
    call!(db, read_schedules(names)).list()
}

/// None if the job is not due, or another replica was first.
pub(crate) async fn begin_run(
    db: &Db,
    job: &Name,
    LeaseKey { id, token }: LeaseKey,
    settings: &Settings,
) -> Stored<Option<Run>> {
    let (db, seconds) = (db.if_locked(IfLocked::Fail), settings.jobs.lease.0.as_secs_f64());
    call!(db, begin_run(job: job.as_str(), id, token, replica: settings.replica, replica_name: settings.replica_name, seconds)).first()
}

/// `alert` is raised at the third failure in a row, and resolved at the next success.
pub(crate) async fn finish_run(
    db: &Db,
    job: &Name,
    LeaseKey { id, token }: LeaseKey,
    end: &RunEnd,
    alert: Value,
) -> Stored<()> {
    let db = db.if_locked(if end.if_expired { IfLocked::Fail } else { IfLocked::Wait });
    call!(db, finish_run(
        job: job.as_str(), id, token, if_expired: end.if_expired, status: end.status.as_str(),
        error: end.error, output: end.output, report: end.report, alert,
    ));
    Ok(())
}

pub(crate) async fn report_overdue(db: &Db, job: &Name, alert: Value) -> Stored<()> {
    call!(db.if_locked(IfLocked::Fail), report_overdue(job: job.as_str(), alert));
    Ok(())
}
