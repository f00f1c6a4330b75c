//! Routes for the feed of events.

use std::{collections::BTreeMap, fmt::Write, str::FromStr};

use actix_web::{HttpRequest, HttpResponse, get, http::header};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use soloist_actors::{Error, Event, EventId, EventPage, ListEvents, Name, Order, Period, Since};
use utoipa::IntoParams;

use super::{Client, Problem, Query, Routes, Session, sse};

pub fn routes(config: &mut impl Routes) {
    config.service(list_events).service(follow_events);
}

/// An unknown name is refused, since a misspelt filter would give events that were not asked for.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// The `next` of the previous page, or an event's id. By default the feed is read from its start.
    #[param(value_type = Option<String>)]
    cursor: Option<EventId>,
    /// By default 50.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// How long to wait if there is no event yet, up to 10m. A stream ends when it has had none for this long.
    wait: Option<Period>,
    /// App ids, with `*` for any text and `,` between them.
    app: Option<String>,
    /// Types, with `*` for any text and `,` between them.
    #[serde(rename = "type")]
    types: Option<String>,
    /// A token's name.
    by: Option<String>,
    /// Where to start without a cursor: a time, or a length of time such as `7d`.
    #[param(value_type = Option<String>)]
    since: Option<Since>,
    #[param(inline)]
    order: Option<Order>,
}

fn selection(request: &HttpRequest) -> Result<ListEvents, Problem> {
    // An empty value counts as none, and a name that is repeated as a list.
    let mut given = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in url::form_urlencoded::parse(request.query_string().as_bytes()) {
        given.entry(name).or_default().extend(Some(value.trim().to_owned()).filter(|value| !value.is_empty()));
    }
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    for (name, values) in given {
        let values = if name == "app" || name == "type" { vec![values.join(",")] } else { values };
        query.extend_pairs(values.iter().map(|value| (&name, value)));
    }
    let Query(Selection { cursor, limit, wait, app, types, by, since, order }) = Query::parse(&query.finish())?;
    // No token has a name like `ann,ci`, and its reader would wait in vain.
    by.as_deref()
        .map(str::parse::<Name>)
        .transpose()
        .map_err(|error| Error::invalid(format!("by takes one name. {error}")))?;
    let (wait, order, apps, types) = (wait.unwrap_or_default(), order.unwrap_or_default(), list(app)?, list(types)?);
    Ok(ListEvents { cursor, limit, wait, apps, types, by, since, order, ..ListEvents::default() })
}

fn list<T: FromStr<Err = Error>>(text: Option<String>) -> Result<Vec<T>, Error> {
    text.iter().flat_map(|text| text.split(',')).filter(|one| !one.trim().is_empty()).map(str::parse).collect()
}

/// Read events
#[utoipa::path(params(Selection), responses((status = 200, body = EventPage, description = "By default oldest first")))]
#[get("/v1/events")]
async fn list_events(session: Session, request: HttpRequest) -> Result<HttpResponse, Problem> {
    if request.headers().get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream")) {
        return follow(session, request).await;
    }
    let list = selection(&request)?;
    let page = tokio::select! {
        page = session.send(list.clone()) => page,
        // It may have closed only its sending side, and still read.
        () = Client::of(&request).leaves() => session.send(ListEvents { wait: Period::default(), ..list }).await,
    };
    Ok(HttpResponse::Ok().json(page?))
}

/// Follow events
///
/// Server-sent events. The data of each is one event, and its id is the cursor.
#[utoipa::path(
    params(Selection, ("Last-Event-ID" = Option<String>, Header, nullable = false)),
    responses((status = 200, body = Event, content_type = "text/event-stream", description = "Oldest first")),
)]
#[get("/v1/events/stream")]
async fn follow_events(session: Session, request: HttpRequest) -> Result<HttpResponse, Problem> {
    follow(session, request).await
}

async fn follow(session: Session, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let mut list = selection(&request)?;
    if list.order == Order::Newest {
        return Err(Error::invalid("A stream gives the oldest first. Leave out order.").into());
    }
    list.cursor = sse::last_id(&request).map(|id| id.parse()).transpose()?.or(list.cursor);
    list.limit = list.limit.or(Some(500));
    let longest_silence = Some(std::mem::take(&mut list.wait).0).filter(|wait| !wait.is_zero());
    let (first, client) = (session.send(list.clone()).await?, Client::of(&request));
    let rest = stream::unfold((first.next, tokio::time::Instant::now()), move |(cursor, heard)| {
        let left = longest_silence.map_or(sse::KEEP_ALIVE.0, |longest| longest.saturating_sub(heard.elapsed()));
        let list = ListEvents { cursor: Some(cursor), wait: Period(left).min(sse::KEEP_ALIVE), ..list.clone() };
        let session = session.clone();
        async move {
            if left.is_zero() || session.has_stopped() {
                return None;
            }
            let page = tokio::select! {
                page = session.send(list) => page,
                () = client.leaves() => return None,
            };
            match page {
                Ok(page) if page.items.is_empty() => Some((render(&page), (page.next, heard))),
                Ok(page) => Some((render(&page), (page.next, tokio::time::Instant::now()))),
                Err(error) if error.code.is_temporary() => Some((sse::outage().await, (cursor, heard))),
                // The client connects again, and is then told why.
                Err(_) => None,
            }
        }
    });
    Ok(sse::respond(stream::iter([render(&first)]).chain(rest)))
}

/// An id with no data moves the client's cursor past the events that its filter left out, and keeps the stream open.
fn render(page: &EventPage) -> String {
    let mut text = String::new();
    for event in &page.items {
        let _ = write!(text, "id: {}\ndata: {}\n\n", event.id, serde_json::to_string(event).unwrap_or_default());
    }
    if page.items.is_empty() {
        let _ = write!(text, "id: {}\n\n", page.next);
    }
    text
}
