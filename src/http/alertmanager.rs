//! Alertmanager's API for senders, so that Prometheus and amtool work unchanged.

use std::{collections::HashMap, fmt::Write, hash::BuildHasher};

use actix_web::{
    HttpRequest, HttpResponse, post,
    web::{Payload, block},
};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use sha2::{Digest, Sha256};
use soloist_actors::{Code, Error, Labels, Raise, Resolve, Severity, shorten};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::{Caller, Need, Problem, Routes, Soloist, body};

const BODY_LIMIT: usize = 8 << 20;
const MAX_ALERTS: usize = 20_000;
const AT_ONCE: usize = 64;
const MAX_SUBJECT: usize = 4096;
const MAX_MESSAGE: usize = 64 * 1024;

/// Bounds the memory that large bodies take. Prometheus never retries, so others wait their turn.
static BODIES: Semaphore = Semaphore::const_new(32);
/// The same in bytes of body, since parsed labels take many times their size.
static PARSED: Semaphore = Semaphore::const_new(2 * BODY_LIMIT);

pub fn routes(config: &mut impl Routes) {
    config.service(post_alerts);
}

enum Entry {
    Firing(Raise),
    Resolved(Resolve),
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PostableAlert {
    #[schema(value_type = BTreeMap<String, String>)]
    labels: Option<Labels>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    annotations: Option<Labels>,
    starts_at: Option<Timestamp>,
    /// The alert is resolved once this has passed.
    ends_at: Option<Timestamp>,
    #[serde(rename = "generatorURL")]
    generator_url: Option<String>,
}

/// Raise and resolve alerts in Alertmanager's format
#[utoipa::path(request_body = Vec<PostableAlert>, responses(
    (status = 200, description = "All were taken"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong. Valid alerts were taken."),
))]
#[post("/api/v2/alerts")]
async fn post_alerts(
    caller: Result<Caller, Problem>,
    soloist: Soloist,
    request: HttpRequest,
    payload: Payload,
) -> HttpResponse {
    let take = async {
        caller?.needs(Need::Alert)?;
        let _turn = BODIES.acquire().await;
        let bytes = body::read(&request, payload, BODY_LIMIT).await?;
        let _room = PARSED.acquire_many(bytes.len() as u32).await;
        let unread = |_| Error::new(Code::Internal, "The body could not be read. Send it again.");
        let sets = block(move || label_sets(body::trim(&bytes))).await.map_err(unread)??;
        // Entries of one label set are applied in order, and different sets side by side.
        let in_order = |set: Vec<_>| stream::iter(set).then(|entry| apply(entry, &soloist)).collect::<Vec<_>>();
        let results = stream::iter(sets).map(in_order).buffer_unordered(AT_ONCE).concat().await;
        results
            .into_iter()
            .filter_map(Result::err)
            .map(Problem::from)
            .max_by_key(|problem| problem.status)
            .map_or(Ok(()), Err)
    };
    match take.await {
        Ok(()) => HttpResponse::Ok().finish(),
        // amtool can read only a JSON string.
        Err(problem) => {
            let mut response = actix_web::ResponseError::error_response(&problem);
            let plain = HttpResponse::Ok().json(problem.detail);
            plain
                .headers()
                .iter()
                .for_each(|(name, value)| drop(response.headers_mut().insert(name.clone(), value.clone())));
            response.set_body(plain.into_body())
        }
    }
}

fn label_sets(json: &[u8]) -> Result<Vec<Vec<Result<Entry, Error>>>, Problem> {
    // Counting takes no memory.
    if body::parse::<Vec<IgnoredAny>>(json)?.len() > MAX_ALERTS {
        let detail = format!("The body has more than {MAX_ALERTS} alerts. Send them in several requests.");
        return Err(Problem::new(Code::TooLarge, detail));
    }
    let (now, mut sets, mut places) = (Timestamp::now(), Vec::new(), HashMap::new());
    for mut alert in body::parse::<Vec<PostableAlert>>(json)? {
        alert.labels.get_or_insert_default().retain(|_, value| !value.is_empty());
        // Two sets with one hash merely take turns.
        let place = *places.entry(places.hasher().hash_one(&alert.labels)).or_insert(sets.len());
        match sets.get_mut(place) {
            Some(set) => Vec::push(set, alert.into_entry(now)),
            None => sets.push(vec![alert.into_entry(now)]),
        }
    }
    Ok(sets)
}

async fn apply(entry: Result<Entry, Error>, soloist: &Soloist) -> Result<(), Error> {
    match entry? {
        Entry::Firing(raise) => soloist.send(raise).await.map(drop),
        Entry::Resolved(resolve) => soloist.send(resolve).await.map(drop),
    }
}

impl PostableAlert {
    fn into_entry(self, now: Timestamp) -> Result<Entry, Error> {
        // amtool sends the year 1 for a time that is not set.
        let [start, end] = [self.starts_at, self.ends_at].map(|time| time.filter(|time| *time > Timestamp::UNIX_EPOCH));
        if start.zip(end).is_some_and(|(start, end)| end < start) {
            return Err(Error::invalid("endsAt is before startsAt. Correct one of them."));
        }
        let raise = self.into_raise()?;
        Ok(match end.filter(|end| *end <= now) {
            Some(end) => Entry::Resolved(Resolve { ended_at: Some(end), ..raise.into() }),
            None => Entry::Firing(Raise { started_at: start, ..raise }),
        })
    }

    fn into_raise(self) -> Result<Raise, Error> {
        let labels = self.labels.unwrap_or_default();
        if labels.is_empty() {
            return Err(Error::invalid("labels: an alert needs at least one label with a value. Add alertname."));
        }
        let name = labels.get("alertname").and_then(|name| name.parse().ok()).map_or_else(|| "unnamed".parse(), Ok)?;
        let mut raise = Raise::new(name);
        // The label set is the identity, so whatever the name does not hold goes into the subject.
        let rest = labels
            .iter()
            .filter(|(label, value)| (label.as_str(), value.as_str()) != ("alertname", raise.name.as_str()));
        let mut subject = String::with_capacity(256);
        for (label, value) in rest {
            let _ = write!(subject, "{}{}={value:?}", if subject.is_empty() { "" } else { ", " }, label.escape_debug());
        }
        if subject.len() > MAX_SUBJECT {
            subject = format!("{} {}", shorten(&subject, MAX_SUBJECT), hex::encode(Sha256::digest(&subject)));
        }
        let mut notes = self.annotations.unwrap_or_default();
        let leading = ["summary", "description"].map(|name| notes.remove(name));
        let lines = leading.into_iter().flatten().chain(notes.iter().map(|(name, text)| format!("{name}: {text}")));
        let message = lines.chain(self.generator_url).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        raise.subject = Some(subject.parse()?);
        raise.message = Some(shorten(&message, MAX_MESSAGE).replace('\0', " "));
        raise.severity = labels.get("severity").map_or(Severity::P2, |label| severity(label));
        Ok(Raise { labels, ..raise })
    }
}

/// Prometheus repeats itself every minute, so only an explicit P0 skips the window.
fn severity(label: &str) -> Severity {
    label.parse().unwrap_or(match label.trim().to_ascii_lowercase().as_str() {
        "critical" | "page" | "error" => Severity::P1,
        "info" | "none" => Severity::P3,
        _ => Severity::P2,
    })
}
