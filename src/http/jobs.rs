//! Routes for jobs.

use actix_web::{
    HttpResponse, delete, get, post, put,
    web::{Json, Path},
};
use serde::Deserialize;
use soloist_actors::{JobState, ListJobs, ListRuns, Name, Page, Paging, PauseJob, Reason, ResumeJob, Run, RunJob};
use utoipa::ToSchema;

use super::{Answer, Body, Problem, Query, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config.service(list_jobs).service(list_runs).service(run_job).service(pause_job).service(resume_job);
}

/// List jobs
#[utoipa::path(responses((status = 200, body = Page<JobState>, description = "The jobs of all replicas")))]
#[get("/v1/jobs")]
async fn list_jobs(session: Session) -> Answer<Page<JobState>> {
    Ok(Json(session.send(ListJobs).await?))
}

/// List a job's runs
#[utoipa::path(
    params(("name" = Name, Path), Paging),
    responses((status = 200, body = Page<Run>, description = "Newest first")),
)]
#[get("/v1/jobs/{name}/runs")]
async fn list_runs(session: Session, name: Path<Name>, paging: Query<Paging>) -> Answer<Page<Run>> {
    Ok(Json(session.send(ListRuns { paging: paging.0, ..ListRuns::new(name.into_inner()) }).await?))
}

/// Run a job now
#[utoipa::path(
    params(("name" = Name, Path)),
    responses((status = 202, body = JobState, description = "It runs as soon as no other run is under way")),
)]
#[post("/v1/jobs/{name}/run")]
async fn run_job(session: Session, name: Path<Name>) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Accepted().json(session.send(RunJob(name.into_inner())).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Why {
    reason: Option<Reason>,
}

/// Pause a job
#[utoipa::path(
    params(("name" = Name, Path)),
    request_body = Option<Why>,
    responses((status = 200, body = JobState, description = "The paused job")),
)]
#[put("/v1/jobs/{name}/pause")]
async fn pause_job(session: Session, name: Path<Name>, why: Body<Why>) -> Answer<JobState> {
    Ok(Json(session.send(PauseJob { reason: why.0.reason, ..PauseJob::new(name.into_inner(), session.name()) }).await?))
}

/// Resume a job
#[utoipa::path(params(("name" = Name, Path)), responses((status = 200, body = JobState, description = "The job")))]
#[delete("/v1/jobs/{name}/pause")]
async fn resume_job(session: Session, name: Path<Name>) -> Answer<JobState> {
    Ok(Json(session.send(ResumeJob(name.into_inner())).await?))
}
