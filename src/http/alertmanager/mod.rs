//! Alertmanager's API, so that its senders and clients work unchanged. These routes only translate.

mod alerts;
mod post;
mod silences;

use std::sync::LazyLock;

use actix_web::{HttpRequest, HttpResponse, ResponseError, get};
use jiff::Timestamp;
use serde_json::json;
use soloist_actors::{ListSilences, Matcher, Paging};

use super::{Problem, Routes, Session};

/// The release of Alertmanager whose API this is. Clients parse it, and some refuse an old one.
const VERSION: &str = "0.34.0";
/// Its lists are not paged.
const MAX_LISTED: usize = 100_000;

static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

pub fn routes(config: &mut impl Routes) {
    LazyLock::force(&STARTED);
    config.service(post::post_alerts).service(alerts::get_alerts).service(alerts::get_alert_groups).service(get_status);
    config.service(silences::post_silence).service(silences::get_silences);
    config.service(silences::read_silence).service(silences::delete_silence);
}

/// amtool can read an error only as a JSON string.
fn answer(result: Result<HttpResponse, Problem>) -> HttpResponse {
    result.unwrap_or_else(|problem| {
        let (mut response, plain) = (problem.error_response(), HttpResponse::Ok().json(problem.detail));
        plain
            .headers()
            .iter()
            .for_each(|(name, value)| drop(response.headers_mut().insert(name.clone(), value.clone())));
        response.set_body(plain.into_body())
    })
}

/// The repeated parameter `filter`.
fn filters(request: &HttpRequest) -> Result<Vec<Matcher>, Problem> {
    let pairs = url::form_urlencoded::parse(request.query_string().as_bytes());
    pairs.filter(|(name, value)| name == "filter" && !value.is_empty()).map(|(_, value)| Ok(value.parse()?)).collect()
}

fn page_after(cursor: Option<String>) -> Paging {
    Paging { cursor, limit: Some(1000), ..Paging::default() }
}

/// Read the status in Alertmanager's format
#[utoipa::path(responses(
    (status = 200, body = Object, description = "As Alertmanager gives it"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[get("/api/v2/status")]
async fn get_status(session: Result<Session, Problem>) -> HttpResponse {
    let read = async {
        session?.authorize(&ListSilences::default()).await?;
        let own = concat!("soloist ", env!("CARGO_PKG_VERSION"));
        Ok(HttpResponse::Ok().json(json!({
            "cluster": { "status": "disabled", "peers": [] },
            "config": { "original": "route:\n  receiver: soloist\n  group_by: [alertname]\nreceivers:\n  - name: soloist\n" },
            "uptime": *STARTED,
            "versionInfo": { "version": VERSION, "revision": own, "branch": "", "buildUser": "", "buildDate": "", "goVersion": "" },
        })))
    };
    answer(read.await)
}
