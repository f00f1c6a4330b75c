//! Silences in Alertmanager's format.

use actix_web::{HttpRequest, HttpResponse, delete, get, post, web::Path};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use soloist_actors::{Code, CreateSilence, EndSilence, GetSilence, ListSilences, Matcher, Silence};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{MAX_LISTED, answer, filters, page_after};
use crate::http::{Body, Problem, Session};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct LabelMatcher {
    name: String,
    value: String,
    #[serde(default)]
    is_regex: bool,
    /// By default true.
    is_equal: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PostableSilence {
    /// The silence to change.
    id: Option<String>,
    matchers: Vec<LabelMatcher>,
    starts_at: Option<Timestamp>,
    ends_at: Timestamp,
    created_by: Option<String>,
    comment: String,
}

fn shown(silence: &Silence) -> Value {
    let Silence { id, state, reason, by, on_behalf_of, starts_at, ends_at, updated_at, .. } = silence;
    let matcher = |it: Matcher| LabelMatcher {
        name: it.label,
        value: it.value,
        is_regex: it.is_regex,
        is_equal: Some(it.is_equal),
    };
    json!({
        "id": id, "status": { "state": state }, "matchers": Vec::from_iter(silence.all_matchers().into_iter().map(matcher)),
        "startsAt": starts_at, "endsAt": ends_at, "updatedAt": updated_at,
        "createdBy": on_behalf_of.as_ref().map_or(by.as_str(), |user| user.as_str()), "comment": reason,
    })
}

fn id_of(text: &str) -> Result<Uuid, Problem> {
    text.trim()
        .parse()
        .map_err(|_| Problem::new(Code::NotFound, "There is no such silence. List the silences to see their ids."))
}

/// Make or change a silence in Alertmanager's format
#[utoipa::path(request_body = PostableSilence, responses(
    (status = 200, body = Object, description = "Its `silenceID`"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[post("/api/v2/silences")]
pub(super) async fn post_silence(
    session: Result<Session, Problem>,
    body: Result<Body<PostableSilence>, Problem>,
) -> HttpResponse {
    let store = async {
        let (session, PostableSilence { id, matchers, starts_at, ends_at, created_by, comment }) = (session?, body?.0);
        let matcher = |it: LabelMatcher| Matcher::new(it.name, it.is_equal.unwrap_or(true), it.is_regex, it.value);
        let request = CreateSilence {
            replaces: id.as_deref().filter(|id| !id.is_empty()).map(id_of).transpose()?,
            matchers: Some(matchers.into_iter().map(matcher).collect()),
            on_behalf_of: created_by.filter(|user| !user.trim().is_empty()).map(|user| user.parse()).transpose()?,
            starts_at,
            until: Some(ends_at),
            reason: comment,
            ..CreateSilence::default()
        };
        Ok(HttpResponse::Ok().json(json!({ "silenceID": session.send(request).await?.id })))
    };
    answer(store.await)
}

/// List silences in Alertmanager's format
#[utoipa::path(params(("filter" = Option<Vec<String>>, Query, description = "Matchers that each must have")), responses(
    (status = 200, body = Vec<Object>, description = "As Alertmanager gives them"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[get("/api/v2/silences")]
pub(super) async fn get_silences(session: Result<Session, Problem>, request: HttpRequest) -> HttpResponse {
    let list = async {
        let (session, wanted, mut all, mut cursor) = (session?, filters(&request)?, Vec::new(), None);
        let fits = |silence: &&Silence| wanted.iter().all(|matcher| silence.all_matchers().contains(matcher));
        loop {
            let page = session
                .send(ListSilences { with_expired: true, paging: page_after(cursor), ..ListSilences::default() })
                .await?;
            all.extend(page.items.iter().filter(fits).map(shown));
            cursor = page.next;
            if cursor.is_none() || all.len() >= MAX_LISTED {
                return Ok(HttpResponse::Ok().json(all));
            }
        }
    };
    answer(list.await)
}

/// Read a silence in Alertmanager's format
#[utoipa::path(responses(
    (status = 200, body = Object, description = "As Alertmanager gives it"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[get("/api/v2/silence/{id}")]
pub(super) async fn read_silence(session: Result<Session, Problem>, id: Path<String>) -> HttpResponse {
    answer(async { Ok(HttpResponse::Ok().json(shown(&session?.send(GetSilence(id_of(&id)?)).await?))) }.await)
}

/// End a silence, as Alertmanager's clients do
#[utoipa::path(responses(
    (status = 200, description = "It has ended"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[delete("/api/v2/silence/{id}")]
pub(super) async fn delete_silence(session: Result<Session, Problem>, id: Path<String>) -> HttpResponse {
    answer(async { Ok(session?.send(EndSilence(id_of(&id)?)).await.map(|_| HttpResponse::Ok().finish())?) }.await)
}
