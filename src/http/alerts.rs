//! Routes for alerts and sinks.

use actix_web::{
    HttpResponse, get, post,
    web::{Json, Path},
};
use serde::{Deserialize, Serialize};
use soloist_actors::{
    Alert, AlertName, ListAlerts, Name, Page, Paging, Raise, RaiseOutcome, Resolve, ResolveOutcome, SinkAnswer,
    TestSink,
};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, Body, Problem, Query, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config.service(resolve).service(list_alerts).service(test_sink);
}

/// Raise an alert
#[utoipa::path(request_body = Raise, responses(
    (status = 202, body = RaiseOutcome, description = "On record, or delivered"),
    (status = 200, body = RaiseOutcome, description = "A duplicate"),
))]
#[post("/v1/alerts")]
pub async fn raise(session: Session, alert: Body<Raise>) -> Result<HttpResponse, Problem> {
    let outcome = session.send(alert.0).await?;
    Ok(if outcome == RaiseOutcome::Duplicate { HttpResponse::Ok() } else { HttpResponse::Accepted() }.json(outcome))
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
}

/// List alerts with their deliveries
#[utoipa::path(params(Filter, Paging), responses((status = 200, body = Page<Alert>, description = "Newest first")))]
#[get("/v1/alerts")]
async fn list_alerts(session: Session, filter: Query<Filter>, paging: Query<Paging>) -> Answer<Page<Alert>> {
    Ok(Json(session.send(ListAlerts { name: filter.0.name, paging: paging.0, ..ListAlerts::default() }).await?))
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
