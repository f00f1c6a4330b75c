//! Routes for deployments and their logs.

use std::{fmt::Write, num::NonZeroU32, sync::Arc};

use actix_web::{
    HttpRequest, HttpResponse, get,
    http::header,
    post,
    web::{Bytes, Json, Path},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use soloist_actors::{
    Cancel, Code, Deployment, Error, GetDeployment, GetResult, LogFrom, LogPage, Period, ReadLog, Status, UserName,
};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Answer, Body, Client, Problem, Query, Routes, Session, query, sse};
use crate::log_pages;

/// Events can be thirty times the size of their lines, so they are made only as the reader takes them.
const PIECE: usize = 16 * 1024;

pub fn routes(config: &mut impl Routes) {
    config.service(get_deployment).service(log).service(events).service(cancel);
}

#[derive(Deserialize, IntoParams)]
struct Wait {
    /// How long to wait for a final state, up to 10m.
    wait: Option<Period>,
    /// If an equal request has superseded the deployment, answer with that one, whose result counts instead.
    #[serde(default, deserialize_with = "query::flag")]
    result: Option<bool>,
}

/// Read a deployment
#[utoipa::path(params(Wait), responses((status = 200, body = Deployment, description = "The deployment")))]
#[get("/v1/deployments/{id}")]
async fn get_deployment(
    session: Session,
    request: HttpRequest,
    id: Path<Uuid>,
    wait: Query<Wait>,
) -> Answer<Deployment> {
    let follows_successor = wait.0.result.unwrap_or(false);
    let read = async |wait: Period| match follows_successor {
        true => session.send(GetResult::new(*id, wait)).await,
        false => session.send(GetDeployment { id: *id, wait }).await,
    };
    Ok(Json(tokio::select! {
        deployment = read(wait.0.wait.unwrap_or_default()) => deployment,
        // It may have closed only its sending side, and still read.
        () = Client::of(&request).leaves() => read(Period::default()).await,
    }?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CancelBody {
    /// Free the app even if the build may still be running. For admins.
    force: Option<bool>,
    /// If it holds its app, also cancel the successor, which would otherwise start next.
    with_successor: Option<bool>,
    on_behalf_of: Option<UserName>,
}

/// Cancel a deployment
#[utoipa::path(
    request_body = Option<CancelBody>,
    responses((status = 200, body = Deployment, description = "The deployment. It is `building` until the build has stopped.")),
)]
#[post("/v1/deployments/{id}/cancel")]
async fn cancel(session: Session, id: Path<Uuid>, body: Body<CancelBody>) -> Answer<Deployment> {
    let (force, with_successor) = (body.0.force.unwrap_or(false), body.0.with_successor.unwrap_or(false));
    Ok(Json(
        session
            .send(Cancel {
                on_behalf_of: body.0.on_behalf_of,
                force,
                with_successor,
                ..Cancel::new(*id, session.name())
            })
            .await?,
    ))
}

#[derive(Deserialize, IntoParams)]
struct Start {
    /// Start after this line.
    after: Option<u64>,
    /// Start this many lines before the end.
    #[param(value_type = Option<u32>, minimum = 1)]
    tail: Option<NonZeroU32>,
}

impl Start {
    async fn read(&self, session: &Session, id: Uuid) -> Result<Arc<LogPage>, Error> {
        let from = self.after.map(LogFrom::After).or(self.tail.map(LogFrom::Last)).unwrap_or(LogFrom::After(0));
        session.send(ReadLog::new(id, from)).await
    }
}

/// Read a log as it is now
#[utoipa::path(params(Start), responses((status = 200, body = String, content_type = "text/plain", description = "The log")))]
#[get("/v1/deployments/{id}/log")]
async fn log(session: Session, id: Path<Uuid>, start: Query<Start>) -> Result<HttpResponse, Problem> {
    let pages = log_pages::starting_with(start.0.read(&session, *id).await?, session);
    Ok(HttpResponse::Ok()
        .content_type("text/plain; charset=utf-8")
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .streaming(pages.map_ok(|page| Bytes::from(page.text()))))
}

/// The data of one server-sent event: a deployment, or a line of its log.
#[derive(serde::Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the stream")]
enum StreamData {
    Deployment(Box<Deployment>),
    Line(String),
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Deserialize, IntoParams)]
struct Shape {
    /// Sends each line as a JSON string. Generated clients parse whatever looks like JSON, so they would otherwise
    /// make a number of the line `42`. Other clients can leave it out, and get plain lines.
    #[serde(default)]
    #[param(required = true, schema_with = only_json)]
    format: Format,
}

fn only_json() -> utoipa::openapi::Object {
    utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String).enum_values(Some(["json"])).build()
}

/// Follow a deployment
///
/// Server-sent events: `status` and `end` hold the deployment, and `log` holds one line, with its number as the id.
#[utoipa::path(
    params(Start, Shape, ("Last-Event-ID" = Option<u64>, Header, nullable = false)),
    responses((status = 200, body = StreamData, content_type = "text/event-stream", description = "Events, until `end`")),
)]
#[get("/v1/deployments/{id}/events")]
async fn events(
    session: Session,
    request: HttpRequest,
    id: Path<Uuid>,
    Query(mut start): Query<Start>,
    Query(Shape { format }): Query<Shape>,
) -> Result<HttpResponse, Problem> {
    if let Some(last) = sse::last_id(&request) {
        let not_a_line = |_| Error::invalid("Last-Event-ID is not a line number. Send the last id you got.");
        start.after = Some(last.parse().map_err(not_a_line)?);
    }
    let first = start.read(&session, *id).await?;
    let opening = stream::iter(render(first.clone(), None, format));
    let client = Client::of(&request);
    let rest = stream::unfold((session, first), move |(session, page)| async move {
        if page.is_end() || session.has_stopped() {
            return None;
        }
        let next = tokio::select! {
            next = session.send(page.next(sse::KEEP_ALIVE)) => next,
            () = client.leaves() => return None,
        };
        match next {
            Ok(next) => Some((
                stream::iter(render(next.clone(), Some(page.deployment.status), format)).left_stream(),
                (session, next),
            )),
            Err(error) if matches!(error.code, Code::NotFound | Code::Unauthorized) => None,
            Err(_) => Some((stream::iter([sse::outage().await]).right_stream(), (session, page))),
        }
    });
    Ok(sse::respond(opening.chain(rest.flatten())))
}

/// A page as events, in pieces. With nothing to tell, it is a comment that keeps the stream open.
fn render(page: Arc<LogPage>, shown: Option<Status>, format: Format) -> impl Iterator<Item = String> {
    let (status, mut position, mut is_first) = (page.deployment.status, Some(0), true);
    std::iter::from_fn(move || {
        let deployment = |name: &str| format!("event: {name}\ndata: {}\n\n", serde_json::json!(page.deployment));
        let is_news = std::mem::take(&mut is_first) && shown != Some(status) && !status.is_final();
        let mut text = if is_news { deployment("status") } else { String::new() };
        for (number, line) in page.lines_after(position.take()?) {
            let line = if format == Format::Json { serde_json::json!(line).to_string().into() } else { line };
            let _ = write!(text, "event: log\nid: {number}\ndata: {line}\n\n");
            if text.len() >= PIECE {
                position = Some(number);
                return Some(text);
            }
        }
        if page.is_end() {
            text += &deployment("end");
        }
        Some(if text.is_empty() { ":\n\n".into() } else { text })
    })
}
