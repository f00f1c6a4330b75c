//! Routes for silences.

use actix_web::{
    HttpResponse, delete, get, post,
    web::{Json, Path},
};
use serde::Deserialize;
use soloist_actors::{CreateSilence, EndSilence, GetSilence, ListSilences, Page, Paging, Silence};
use utoipa::IntoParams;
use uuid::Uuid;

use super::{Answer, Body, Problem, Query, Routes, Session, query::flag};

pub fn routes(config: &mut impl Routes) {
    config.service(create_silence).service(list_silences).service(get_silence).service(end_silence);
}

/// Silence alerts for a time
#[utoipa::path(request_body = CreateSilence, responses((status = 201, body = Silence, description = "The silence")))]
#[post("/v1/silences")]
async fn create_silence(session: Session, body: Body<CreateSilence>) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Created().json(session.send(body.0).await?))
}

#[derive(Deserialize, IntoParams)]
struct Filter {
    /// Also those that have ended.
    #[serde(default, deserialize_with = "flag")]
    expired: Option<bool>,
}

/// List silences
#[utoipa::path(params(Filter, Paging), responses((status = 200, body = Page<Silence>, description = "Newest first")))]
#[get("/v1/silences")]
async fn list_silences(session: Session, filter: Query<Filter>, paging: Query<Paging>) -> Answer<Page<Silence>> {
    let with_expired = filter.0.expired.unwrap_or(false);
    Ok(Json(session.send(ListSilences { with_expired, paging: paging.0, ..ListSilences::default() }).await?))
}

/// Read a silence
#[utoipa::path(responses((status = 200, body = Silence, description = "The silence")))]
#[get("/v1/silences/{id}")]
async fn get_silence(session: Session, id: Path<Uuid>) -> Answer<Silence> {
    Ok(Json(session.send(GetSilence(*id)).await?))
}

/// End a silence now
#[utoipa::path(responses((status = 204, description = "It has ended")))]
#[delete("/v1/silences/{id}")]
async fn end_silence(session: Session, id: Path<Uuid>) -> Result<HttpResponse, Problem> {
    session.send(EndSilence(*id)).await?;
    Ok(HttpResponse::NoContent().finish())
}
