//! Routes for alerts and sinks.

use actix_web::{
    HttpResponse, get, post,
    web::{Json, Path},
};
use serde::{Deserialize, Serialize};
use soloist_actors::{
    Alert, AlertName, Incident, IncidentState, ListAlerts, ListIncidents, Name, Page, Paging, Raise, RaiseOutcome,
    Resolve, ResolveOutcome, Retry, RetryDeliveries, SinkAnswer, TestSink,
};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Answer, Body, Problem, Query, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config
        .service(resolve)
        .service(list_alerts)
        .service(list_incidents)
        .service(retry_alert)
        .service(retry_sink)
        .service(test_sink);
}

/// Raise an alert
#[utoipa::path(request_body = Raise, responses(
    (status = 202, body = RaiseOutcome, description = "On record, or delivered"),
    (status = 200, body = RaiseOutcome, description = "A duplicate, or silenced"),
))]
#[post("/v1/alerts")]
pub async fn raise(session: Session, alert: Body<Raise>) -> Result<HttpResponse, Problem> {
    let outcome = session.send(alert.0).await?;
    Ok(if matches!(outcome, RaiseOutcome::Accepted { .. }) { HttpResponse::Accepted() } else { HttpResponse::Ok() }
        .json(outcome))
}

#[derive(Serialize, ToSchema)]
struct Resolution {
    outcome: ResolveOutcome,
}

/// Resolve an alert
#[utoipa::path(request_body = Resolve, responses((status = 200, body = Resolution, description = "What was done")))]
#[post("/v1/alerts/resolve")]
async fn resolve(session: Session, alert: Body<Resolve>) -> Answer<Resolution> {
    Ok(Json(Resolution { outcome: session.send(alert.0).await? }))
}

#[derive(Deserialize, IntoParams)]
struct Filter {
    name: Option<AlertName>,
    /// Only those whose delivery to this sink has failed.
    failed: Option<Name>,
}

/// List alerts with their deliveries
#[utoipa::path(params(Filter, Paging), responses((status = 200, body = Page<Alert>, description = "Newest first")))]
#[get("/v1/alerts")]
async fn list_alerts(session: Session, filter: Query<Filter>, paging: Query<Paging>) -> Answer<Page<Alert>> {
    Ok(Json(
        session
            .send(ListAlerts {
                name: filter.0.name,
                failed_at: filter.0.failed,
                paging: paging.0,
                ..ListAlerts::default()
            })
            .await?,
    ))
}

#[derive(Deserialize, IntoParams)]
struct IncidentFilter {
    #[param(inline)]
    state: Option<IncidentState>,
    /// Any part of the name or the subject, in any letter case.
    search: Option<String>,
}

/// List incidents
#[utoipa::path(
    params(IncidentFilter, Paging),
    responses((status = 200, body = Page<Incident>, description = "Those that fire first, and within a state the gravest")),
)]
#[get("/v1/incidents")]
async fn list_incidents(
    session: Session,
    filter: Query<IncidentFilter>,
    paging: Query<Paging>,
) -> Answer<Page<Incident>> {
    let IncidentFilter { state, search } = filter.0;
    Ok(Json(session.send(ListIncidents { state, search, paging: paging.0, ..ListIncidents::default() }).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RetryBody {
    /// By default every sink that failed.
    sink: Option<Name>,
}

/// Send an alert's failed deliveries again
#[utoipa::path(request_body = Option<RetryBody>, responses((status = 200, body = Retry, description = "What was done")))]
#[post("/v1/alerts/{id}/retry")]
async fn retry_alert(session: Session, id: Path<Uuid>, body: Body<RetryBody>) -> Answer<Retry> {
    Ok(Json(session.send(RetryDeliveries { alert: Some(*id), sink: body.0.sink, ..RetryDeliveries::default() }).await?))
}

/// Send a sink's failed deliveries again
#[utoipa::path(params(("name" = Name, Path)), responses((status = 200, body = Retry, description = "What was done")))]
#[post("/v1/sinks/{name}/retry")]
async fn retry_sink(session: Session, name: Path<Name>) -> Answer<Retry> {
    Ok(Json(session.send(RetryDeliveries { sink: Some(name.into_inner()), ..RetryDeliveries::default() }).await?))
}

/// Send a trial alert to one sink
#[utoipa::path(
    params(("name" = Name, Path)),
    responses((status = 200, body = SinkAnswer, description = "What the sink said")),
)]
#[post("/v1/sinks/{name}/test")]
async fn test_sink(session: Session, name: Path<Name>) -> Answer<SinkAnswer> {
    Ok(Json(session.send(TestSink(name.into_inner())).await?))
}
