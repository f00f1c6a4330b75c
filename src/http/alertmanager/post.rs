//! Takes alerts from Prometheus and amtool.
//!
//! It takes what Alertmanager's decoder takes, and a bad alert fails alone.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    hash::BuildHasher,
};

use actix_web::{
    HttpRequest, HttpResponse, post,
    web::{Payload, block},
};
use futures_util::{StreamExt, stream};
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny},
};
use serde_json::value::RawValue;
use soloist_actors::{Code, Error, Labels, PrometheusAlert};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::answer;
use crate::http::{Problem, Session, body};

const BODY_LIMIT: usize = 8 << 20;
const MAX_ALERTS: usize = 20_000;
const AT_ONCE: usize = 64;

/// Bounds the bytes of body that are parsed at once, since parsed labels take many times their size.
static PARSED: Semaphore = Semaphore::const_new(2 * BODY_LIMIT);
/// The same for small bodies. Room is given in turn and held until the last alert is applied, so in one queue a
/// single urgent alert would wait for whole floods.
static PARSED_SMALL: Semaphore = Semaphore::const_new(BODY_LIMIT);

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
#[expect(dead_code, reason = "it describes the body, which `read_alert` reads")]
struct PostableAlert {
    labels: BTreeMap<String, String>,
    annotations: Option<BTreeMap<String, String>>,
    starts_at: Option<Timestamp>,
    /// The alert is resolved once this has passed.
    ends_at: Option<Timestamp>,
    #[schema(rename = "generatorURL")]
    generator_url: Option<String>,
}

/// Raise and resolve alerts in Alertmanager's format
#[utoipa::path(request_body = Vec<PostableAlert>, responses(
    (status = 200, description = "All were taken"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong. Valid alerts were taken."),
))]
#[post("/api/v2/alerts")]
pub(super) async fn post_alerts(
    session: Result<Session, Problem>,
    request: HttpRequest,
    payload: Payload,
) -> HttpResponse {
    let take = async {
        let session = session?;
        // Before the body is read.
        session.authorize(&PrometheusAlert::default()).await?;
        let (bytes, _permit) = body::read(&request, payload, BODY_LIMIT).await?;
        let budget = if bytes.len() <= body::LIMIT { &PARSED_SMALL } else { &PARSED };
        let _room = budget.acquire_many(bytes.len() as u32).await;
        let unread = |_| Error::new(Code::Internal, "The body could not be read. Send it again.");
        let sets = block(move || label_sets(body::trim(&bytes))).await.map_err(unread)??;
        let apply = |(at, alert): Entry| {
            let session = &session;
            async move {
                let result = async { Ok(session.send(alert?).await?) }.await;
                result
                    .map_err(|problem: Problem| Problem::new(problem.code, format!("alert {}: {problem}", at + 1)))
                    .err()
            }
        };
        // Entries of one label set are applied in order, and different sets side by side.
        let in_order = |set: Vec<Entry>| stream::iter(set).filter_map(apply).collect::<Vec<_>>();
        let problems = stream::iter(sets).map(in_order).buffer_unordered(AT_ONCE).concat().await;
        problems.into_iter().max_by_key(|problem| problem.status).map_or(Ok(()), Err)
    };
    answer(take.await.map(|()| HttpResponse::Ok().finish()))
}

/// An alert with its place in the body.
type Entry = (usize, Result<PrometheusAlert, Problem>);

fn label_sets(json: &[u8]) -> Result<Vec<Vec<Entry>>, Problem> {
    let json = String::from_utf8_lossy(json);
    // Counting takes no memory.
    if body::parse::<Vec<IgnoredAny>>(json.as_bytes())?.len() > MAX_ALERTS {
        let detail = format!("The body has more than {MAX_ALERTS} alerts. Send them in several requests.");
        return Err(Problem::new(Code::TooLarge, detail));
    }
    let (mut sets, mut places) = (Vec::<Vec<Entry>>::new(), HashMap::new());
    for (at, raw) in body::parse::<Vec<Option<&RawValue>>>(json.as_bytes())?.into_iter().enumerate() {
        let Some(alert) = raw.map(read_alert) else { continue };
        // Two sets with one hash merely take turns.
        let hash = places.hasher().hash_one(alert.as_ref().ok().map(|alert| &alert.labels));
        let place = *places.entry(hash).or_insert(sets.len());
        match sets.get_mut(place) {
            Some(set) => set.push((at, alert)),
            None => sets.push(vec![(at, alert)]),
        }
    }
    Ok(sets)
}

/// Go takes a field's name in any letter case, and null for any value.
fn read_alert(raw: &RawValue) -> Result<PrometheusAlert, Problem> {
    let mut alert = PrometheusAlert::default();
    for (field, value) in body::parse::<BTreeMap<Text, Option<&RawValue>>>(raw.get().as_bytes())? {
        let Some(value) = value.map(|value| value.get().as_bytes()) else { continue };
        let read = match field.0.to_ascii_lowercase().as_str() {
            "labels" => labels(value).map(|labels| alert.labels = labels),
            "annotations" => labels(value).map(|labels| alert.annotations = labels),
            "startsat" => time(value).map(|time| alert.starts_at = time),
            "endsat" => time(value).map(|time| alert.ends_at = time),
            "generatorurl" => body::parse(value).map(|url: Text| alert.generator_url = Some(url.0)),
            _ => Ok(()),
        };
        read.map_err(|problem| {
            Problem::new(problem.code, format!("{}: {}", field.0, problem.detail.trim_prefix("body: ")))
        })?;
    }
    alert.labels.retain(|_, value| !value.is_empty());
    Ok(alert)
}

fn labels(json: &[u8]) -> Result<Labels, Problem> {
    let labels = body::parse::<BTreeMap<Text, Option<Text>>>(json)?;
    Ok(labels.into_iter().map(|(name, value)| (name.0, value.map_or_default(|value| value.0))).collect())
}

/// A time without an offset is in UTC.
fn time(json: &[u8]) -> Result<Option<Timestamp>, Problem> {
    let Text(text) = body::parse(json)?;
    if text.is_empty() {
        return Ok(None);
    }
    // Senders write the last day of the year 9999 for "never", and that is past what a Timestamp holds.
    let civil =
        || Some(Offset::UTC.to_timestamp(text.trim_suffix('Z').parse::<DateTime>().ok()?).unwrap_or(Timestamp::MAX));
    let unreadable = || Problem::new(Code::InvalidRequest, "this is not a time. Write it as 2027-01-02T16:14:46Z.");
    text.parse().ok().or_else(civil).map(Some).ok_or_else(unreadable)
}

/// A JSON string in which half of a surrogate pair, as a careless cut leaves it, is replaced and not refused.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl de::Visitor<'_> for Bytes {
            type Value = Text;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text in quotes")
            }
            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(String::from_utf8_lossy(bytes).into_owned()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}
