//! Routes for apps.

use actix_web::{
    HttpRequest, HttpResponse, ResponseError, delete, get, post, put,
    web::{Json, Path},
};
use jiff::Timestamp;
use serde::Deserialize;
use soloist_actors::{
    App, AppId, DeleteApp, Deployment, Freeze, GetApp, IdempotencyKey, IfBusy, LeaseRequest, ListApps, ListDeployments,
    Page, Paging, Period, Publish, PublishOutcome, Reason, ResetSequence, Revision, Rollback, Spec, Tenant, Unfreeze,
    UserName,
};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, Body, Problem, Query, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config.service(list_apps).service(get_app).service(delete_app).service(history);
    config.service(rollback).service(freeze).service(unfreeze).service(reset_sequence);
}

fn idempotency_key(request: &HttpRequest) -> Result<Option<IdempotencyKey>, Problem> {
    let key = request.headers().get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).parse());
    Ok(key.transpose()?)
}

fn present(outcome: PublishOutcome) -> HttpResponse {
    match outcome {
        PublishOutcome::Accepted(deployment) => HttpResponse::Accepted().json(deployment),
        PublishOutcome::InProgress { running, same_request, rollback_to, .. } => {
            Problem::in_progress(&running, same_request, rollback_to).error_response()
        }
    }
}

/// Publish an app
#[utoipa::path(
    params(("app" = AppId, Path), ("Idempotency-Key" = Option<String>, Header, nullable = false)),
    request_body = Option<Spec>,
    responses((status = 202, body = Deployment, description = "The caller's own deployment")),
)]
#[post("/v1/apps/{app}/publish")]
pub async fn publish(
    session: Session,
    request: HttpRequest,
    app: Path<AppId>,
    spec: Body<Spec>,
) -> Result<HttpResponse, Problem> {
    let idempotency_key = idempotency_key(&request)?;
    Ok(present(
        session
            .send(Publish { spec: spec.0, idempotency_key, ..Publish::new(app.into_inner(), session.name()) })
            .await?,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RollbackBody {
    /// The id or the revision of a successful deployment. By default the release before the live one, unless a later
    /// attempt has not succeeded.
    to: Option<Revision>,
    #[serde(default)]
    if_busy: IfBusy,
    /// With this the caller runs the build, and no replica does.
    lease: Option<LeaseRequest>,
    /// Roll back although the app is frozen. For admins.
    #[serde(default)]
    override_freeze: bool,
    on_behalf_of: Option<UserName>,
    tenant: Option<Tenant>,
}

/// Publish an earlier release again
#[utoipa::path(
    params(("app" = AppId, Path), ("Idempotency-Key" = Option<String>, Header, nullable = false)),
    request_body = Option<RollbackBody>,
    responses((status = 202, body = Deployment, description = "The new deployment")),
)]
#[post("/v1/apps/{app}/rollback")]
async fn rollback(
    session: Session,
    request: HttpRequest,
    app: Path<AppId>,
    body: Body<RollbackBody>,
) -> Result<HttpResponse, Problem> {
    let (RollbackBody { to, if_busy, lease, override_freeze, on_behalf_of, tenant }, idempotency_key) =
        (body.0, idempotency_key(&request)?);
    let rollback = Rollback::new(app.into_inner(), session.name()).with_target(to);
    Ok(present(
        session
            .send(Rollback { if_busy, lease, override_freeze, on_behalf_of, tenant, idempotency_key, ..rollback })
            .await?,
    ))
}

#[derive(Deserialize, IntoParams)]
struct Search {
    /// The start of an app id, or a whole slug.
    search: Option<String>,
}

/// List apps
#[utoipa::path(params(Search, Paging), responses((status = 200, body = Page<App>, description = "Apps, by id")))]
#[get("/v1/apps")]
async fn list_apps(session: Session, search: Query<Search>, paging: Query<Paging>) -> Answer<Page<App>> {
    Ok(Json(
        session
            .send(ListApps { search: search.0.search.unwrap_or_default(), paging: paging.0, ..ListApps::default() })
            .await?,
    ))
}

/// Read an app
#[utoipa::path(params(("app" = AppId, Path)), responses((status = 200, body = App, description = "The app")))]
#[get("/v1/apps/{app}")]
async fn get_app(session: Session, app: Path<AppId>) -> Answer<App> {
    Ok(Json(session.send(GetApp(app.into_inner())).await?))
}

/// Delete an app with its history
#[utoipa::path(params(("app" = AppId, Path)), responses((status = 204, description = "Deleted")))]
#[delete("/v1/apps/{app}")]
async fn delete_app(session: Session, app: Path<AppId>) -> Result<HttpResponse, Problem> {
    session.send(DeleteApp(app.into_inner())).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List an app's deployments
#[utoipa::path(
    params(("app" = AppId, Path), Paging),
    responses((status = 200, body = Page<Deployment>, description = "Newest first")),
)]
#[get("/v1/apps/{app}/deployments")]
async fn history(session: Session, app: Path<AppId>, paging: Query<Paging>) -> Answer<Page<Deployment>> {
    Ok(Json(session.send(ListDeployments { paging: paging.0, ..ListDeployments::new(app.into_inner()) }).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FreezeBody {
    reason: Option<Reason>,
    /// It ends after this time.
    #[serde(rename = "for")]
    length: Option<Period>,
    /// Or at this time.
    until: Option<Timestamp>,
    /// Take the place of another freeze, which otherwise refuses this one.
    replace: Option<bool>,
    on_behalf_of: Option<UserName>,
}

/// Freeze an app
#[utoipa::path(
    params(("app" = AppId, Path)),
    request_body = Option<FreezeBody>,
    responses((status = 200, body = App, description = "The frozen app")),
)]
#[put("/v1/apps/{app}/freeze")]
async fn freeze(session: Session, app: Path<AppId>, body: Body<FreezeBody>) -> Answer<App> {
    let FreezeBody { reason, length, until, replace, on_behalf_of } = body.0;
    let (replace, freeze) = (replace.unwrap_or(false), Freeze::new(app.into_inner(), session.name()));
    Ok(Json(session.send(Freeze { reason, length, until, replace, on_behalf_of, ..freeze }).await?))
}

/// Lift a freeze
#[utoipa::path(params(("app" = AppId, Path)), responses((status = 200, body = App, description = "The app")))]
#[delete("/v1/apps/{app}/freeze")]
async fn unfreeze(session: Session, app: Path<AppId>) -> Answer<App> {
    Ok(Json(session.send(Unfreeze(app.into_inner())).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SequenceBody {
    /// With none, any sequence is accepted next.
    sequence: Option<i64>,
}

/// Reset the highest accepted sequence
#[utoipa::path(
    params(("app" = AppId, Path)),
    request_body = Option<SequenceBody>,
    responses((status = 200, body = App, description = "The app")),
)]
#[put("/v1/apps/{app}/sequence")]
async fn reset_sequence(session: Session, app: Path<AppId>, body: Body<SequenceBody>) -> Answer<App> {
    Ok(Json(session.send(ResetSequence::new(app.into_inner(), body.0.sequence)).await?))
}
