//! Routes about the replica itself: probes, health, metrics, and who is calling.

use actix_web::{
    HttpRequest, HttpResponse, get,
    http::header,
    route,
    web::{Data, Json},
};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use soloist_actors::{Caller, GetHealth, GetMetrics, Health, ListReplicas, Page, Replica};
use utoipa::{IntoParams, ToSchema};

use super::{Access, Answer, Problem, Query, Routes, Session, Soloist};

pub fn routes(config: &mut impl Routes) {
    config.service(healthz).service(readyz).service(health).service(list_replicas).service(metrics).service(me);
}

/// Whether the process is alive
#[utoipa::path(security(()), responses((status = 200, body = String, content_type = "text/plain", description = "Alive")))]
#[route("/healthz", method = "GET", method = "HEAD")]
async fn healthz(access: Data<Access>, request: HttpRequest) -> Result<&'static str, Problem> {
    access.check_origin(&request).map(|()| "ok\n")
}

/// What a replica is to be ready for.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Every request
    #[default]
    All,
    /// Alerts, which go out without PostgreSQL too
    Alerts,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Readiness {
    #[serde(rename = "for")]
    #[param(inline)]
    purpose: Option<Purpose>,
}

/// Whether the replica should get traffic
#[utoipa::path(security(()), params(Readiness), responses(
    (status = 200, body = Health, description = "Ready"),
    (status = 503, body = Health, description = "Draining, without PostgreSQL, or restarting an actor"),
))]
#[route("/readyz", method = "GET", method = "HEAD")]
async fn readyz(
    access: Data<Access>,
    request: HttpRequest,
    soloist: Soloist,
    query: Query<Readiness>,
) -> Result<HttpResponse, Problem> {
    access.check_origin(&request)?;
    let mut state = soloist.send(GetHealth).await?;
    // Anyone may ask, and a store's error can name hosts and users.
    std::iter::once(&mut state.postgres).chain(&mut state.redis).for_each(|store| store.error = None);
    if state.ready || (query.0.purpose == Some(Purpose::Alerts) && state.takes_alerts()) {
        return Ok(HttpResponse::Ok().json(state));
    }
    Ok(HttpResponse::ServiceUnavailable().insert_header((header::RETRY_AFTER, "1")).json(state))
}

/// Read this replica's health, with the stores' errors
#[utoipa::path(responses((status = 200, body = Health, description = "The health")))]
#[get("/v1/health")]
async fn health(session: Session) -> Answer<Health> {
    Ok(Json(session.send(GetHealth).await?))
}

/// List replicas
#[utoipa::path(responses((status = 200, body = Page<Replica>, description = "Newest first")))]
#[get("/v1/replicas")]
async fn list_replicas(session: Session) -> Answer<Page<Replica>> {
    Ok(Json(session.send(ListReplicas).await?))
}

/// Read this replica's metrics
#[utoipa::path(responses((status = 200, body = String, content_type = "text/plain", description = "Prometheus's text format")))]
#[get("/metrics")]
async fn metrics(session: Session) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(session.send(GetMetrics).await?))
}

#[derive(Serialize, ToSchema)]
struct Identity {
    #[serde(flatten)]
    #[schema(inline)]
    caller: Caller,
    /// False when Soloist has no tokens.
    signs_in: bool,
}

/// Read the caller's name and role
#[utoipa::path(responses((status = 200, body = Identity, description = "The caller")))]
#[get("/v1/me")]
async fn me(session: Session, access: Data<Access>) -> Answer<Identity> {
    session.confirm().await?;
    Ok(Json(Identity { caller: (*session.caller).clone(), signs_in: access.has_tokens() }))
}
