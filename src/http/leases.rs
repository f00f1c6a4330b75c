//! Routes for a caller that runs a build on its own machine.

use actix_web::{
    HttpRequest, post,
    web::{Json, Path},
};
use soloist_actors::{
    AppendLog, Code, Deployment, FinishBuild, LeaseState, LogOffset, RenewLease, Request, StartBuild,
};
use uuid::Uuid;

use super::{Answer, Body, Client, Problem, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config.service(start_build).service(renew_lease).service(append_log).service(finish_build);
}

/// A wait gives its place back when its client has gone.
async fn wait(session: Session, request: HttpRequest, message: impl Request<Reply = LeaseState>) -> Answer<LeaseState> {
    tokio::select! {
        state = session.send(message) => Ok(Json(state?)),
        () = Client::of(&request).leaves() => {
            Err(Problem::new(Code::Unavailable, "The client closed the connection. Keep it open for the answer."))
        }
    }
}

/// Start a build when its turn has come
#[utoipa::path(
    request_body = StartBuild,
    responses((status = 200, body = LeaseState, description = "The lease is renewed. Build if it says `building`, and else ask again.")),
)]
#[post("/v1/deployments/{id}/start")]
async fn start_build(
    session: Session,
    request: HttpRequest,
    id: Path<Uuid>,
    body: Body<StartBuild>,
) -> Answer<LeaseState> {
    wait(session, request, StartBuild { id: *id, ..body.0 }).await
}

/// Renew a build's lease
#[utoipa::path(request_body = RenewLease, responses((status = 200, body = LeaseState, description = "The lease is renewed")))]
#[post("/v1/deployments/{id}/renew")]
async fn renew_lease(
    session: Session,
    request: HttpRequest,
    id: Path<Uuid>,
    body: Body<RenewLease>,
) -> Answer<LeaseState> {
    wait(session, request, RenewLease { id: *id, ..body.0 }).await
}

/// Add lines to a build's log
#[utoipa::path(request_body = AppendLog, responses((status = 200, body = LogOffset, description = "They are stored")))]
#[post("/v1/deployments/{id}/append")]
async fn append_log(session: Session, id: Path<Uuid>, body: Body<AppendLog>) -> Answer<LogOffset> {
    Ok(Json(session.send(AppendLog { id: *id, ..body.0 }).await?))
}

/// Record how a build ended
#[utoipa::path(request_body = FinishBuild, responses((status = 200, body = Deployment, description = "The ended deployment")))]
#[post("/v1/deployments/{id}/finish")]
async fn finish_build(session: Session, id: Path<Uuid>, body: Body<FinishBuild>) -> Answer<Deployment> {
    Ok(Json(session.send(FinishBuild { id: *id, ..body.0 }).await?))
}
