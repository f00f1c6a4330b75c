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

use super::{Answer, Body, Caller, Need, Problem, Query, Routes, Soloist};

pub fn routes(config: &mut impl Routes) {
    config.service(resolve).service(list_alerts).service(test_sink);
}

/// Raise an alert
#[utoipa::path(request_body = Raise, responses(
    (status = 202, body = RaiseOutcome, description = "On record, or delivered"),
    (status = 200, body = RaiseOutcome, description = "A duplicate"),
))]
#[post("/v1/alerts")]
pub async fn raise(caller: Caller, soloist: Soloist, alert: Body<Raise>) -> Result<HttpResponse, Problem> {
    caller.needs(Need::Alert)?;
    let outcome = soloist.send(alert.0).await?;
    Ok(if outcome == RaiseOutcome::Duplicate { HttpResponse::Ok() } else { HttpResponse::Accepted() }.json(outcome))
}

#[derive(Serialize, ToSchema)]
struct Resolution {
    outcome: ResolveOutcome,
}

/// Resolve an alert
#[utoipa::path(request_body = Resolve, responses((status = 200, body = Resolution, description = "What was done")))]
#[post("/v1/alerts/resolve")]
async fn resolve(caller: Caller, soloist: Soloist, alert: Body<Resolve>) -> Answer<Resolution> {
    caller.needs(Need::Alert)?;
    Ok(Json(Resolution { outcome: soloist.send(alert.0).await? }))
}

#[derive(Deserialize, IntoParams)]
struct Filter {
    name: Option<AlertName>,
}

/// List alerts with their deliveries
#[utoipa::path(params(Filter, Paging), responses((status = 200, body = Page<Alert>, description = "Newest first")))]
#[get("/v1/alerts")]
async fn list_alerts(
    caller: Caller,
    soloist: Soloist,
    filter: Query<Filter>,
    paging: Query<Paging>,
) -> Answer<Page<Alert>> {
    caller.needs(Need::ReadAlerts)?;
    Ok(Json(soloist.send(ListAlerts { name: filter.0.name, paging: paging.0 }).await?))
}

/// Send a trial alert to one sink
#[utoipa::path(
    params(("name" = Name, Path)),
    responses((status = 200, body = SinkAnswer, description = "What the sink said")),
)]
#[post("/v1/sinks/{name}/test")]
async fn test_sink(caller: Caller, soloist: Soloist, name: Path<Name>) -> Answer<SinkAnswer> {
    caller.needs(Need::Alert)?;
    Ok(Json(soloist.send(TestSink(name.into_inner())).await?))
}
