//! Replies that are streams of server-sent events.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, http::header, web::Bytes};
use futures_util::{Stream, StreamExt, stream};
use soloist_actors::Period;

/// Proxies close a stream that stays silent.
pub const KEEP_ALIVE: Period = Period::secs(15);

pub fn respond(events: impl Stream<Item = String> + 'static) -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header(("x-accel-buffering", "no"))
        .streaming(stream::iter(["retry: 1000\n".into()]).chain(events).map(|text| Ok::<_, !>(Bytes::from(text))))
}

/// The id of the last event that a client got before it reconnected.
pub fn last_id(request: &HttpRequest) -> Option<String> {
    let id = String::from_utf8_lossy(request.headers().get("last-event-id")?.as_bytes());
    Some(id.trim().to_owned()).filter(|id| !id.is_empty())
}

/// A comment, after a pause, for when a read has failed.
pub async fn outage() -> String {
    tokio::time::sleep(Duration::from_secs(1)).await;
    ": waiting for the database\n\n".into()
}
