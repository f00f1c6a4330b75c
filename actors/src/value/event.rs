//! Something that happened, and who did it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;
use wildmatch::WildMatch;

use super::{
    App, AppId, Deployment, Error, JobState, Result, Retry, Silence, Token, Trusted, UserName, Workspace, quote,
    text_type,
};

const TYPES: &[&str] = &[
    "deployment.accepted",
    "deployment.started",
    "deployment.succeeded",
    "deployment.failed",
    "deployment.cancelled",
    "deployment.superseded",
    "deployment.abandoned",
    "app.frozen",
    "app.unfrozen",
    "app.deleted",
    "app.sequence_reset",
    "job.paused",
    "job.resumed",
    "job.requested",
    "job.failed",
    "workspace.changed",
    "workspace.put",
    "workspace.deleted",
    "token.created",
    "token.revoked",
    "silence.created",
    "silence.updated",
    "silence.ended",
    "retry.requested",
];

text_type!(
    /// Types of events, with `*` for any text, such as `deployment.*`.
    EventPattern,
    |text| {
        let pattern = EventPattern(text.trim().to_ascii_lowercase());
        // A misspelt one would match nothing, and its reader would never find out.
        if pattern.0.len() <= 128 && !pattern.0.contains('?') && TYPES.iter().any(|known| pattern.matches(known)) {
            return Ok(pattern.0);
        }
        let types = TYPES.join(", ");
        Err(Error::invalid(format!("{} matches no type of event. Use * for any text in: {types}.", quote(text))))
    }
);

impl EventPattern {
    pub fn matches(&self, kind: &str) -> bool {
        WildMatch::new(&self.0).matches(kind)
    }
}

/// An event's id. It is also the cursor that reads on after that event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct EventId(Uuid);

impl EventId {
    /// A UUID of version 7 that holds both. After a restore a position can be given to another event, and the time tells
    /// the two apart.
    pub(crate) fn new(position: i64, time: Timestamp) -> Self {
        let micros = time.as_microsecond() as u64;
        Self(Uuid::from_u64_pair(((micros / 1000) << 16) | 0x7000 | (micros % 1000), (2 << 62) | position as u64))
    }

    pub(crate) fn position(self) -> i64 {
        (self.0.as_u64_pair().1 & (u64::MAX >> 2)) as i64
    }

    pub(crate) fn time(self) -> Timestamp {
        let high = self.0.as_u64_pair().0;
        Timestamp::from_microsecond(((high >> 16) * 1000 + (high & 0xFFF)) as i64).unwrap_or(Timestamp::UNIX_EPOCH)
    }
}

impl std::str::FromStr for EventId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = text.trim().parse().map(Self).ok().filter(|id: &Self| *id == Self::new(id.position(), id.time()));
        id.ok_or_else(|| {
            Error::invalid(format!("{} is not a cursor. Pass the `next` of a page, or an event's id.", quote(text)))
        })
    }
}

impl TryFrom<String> for EventId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl std::fmt::Display for EventId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// Something that happened, and who did it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, actix::Message)]
#[serde(try_from = "Received")]
#[rtype(result = "()")]
#[non_exhaustive]
pub struct Event {
    pub id: EventId,
    /// Such as `deployment.failed`. Later releases add types.
    #[serde(rename = "type")]
    pub kind: String,
    pub timestamp: Timestamp,
    /// A token's name, or `soloist` for what no caller asked for.
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub on_behalf_of: Option<UserName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub app: Option<AppId>,
    #[schema(value_type = DataSchema)]
    pub data: EventData,
}

/// What the event is about, as it then was. The part of the type before the dot names it.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = EventData)]
#[expect(dead_code, reason = "it describes EventData without its variant for later releases")]
enum DataSchema {
    Deployment(Box<Deployment>),
    App(Box<App>),
    Job(Box<JobState>),
    Workspace(Box<Workspace>),
    Token(Box<Token>),
    Silence(Box<Silence>),
    Retry(Box<Retry>),
}

/// What the event is about, as it then was. The part of the type before the dot names it.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum EventData {
    Deployment(Box<Deployment>),
    App(Box<App>),
    Job(Box<JobState>),
    Workspace(Box<Workspace>),
    Token(Box<Token>),
    Silence(Box<Silence>),
    Retry(Box<Retry>),
    /// From a later release.
    Other(serde_json::Value),
}

impl EventData {
    fn parse(kind: &str, json: &str) -> serde_json::Result<Self> {
        match kind.split('.').next() {
            Some("deployment") => serde_json::from_str(json).map(Self::Deployment),
            Some("app") => serde_json::from_str(json).map(Self::App),
            Some("token") => serde_json::from_str(json).map(Self::Token),
            Some("silence") => serde_json::from_str(json).map(Self::Silence),
            Some("retry") => serde_json::from_str(json).map(Self::Retry),
            Some("job") => serde_json::from_str(json).map(Self::Job),
            Some("workspace") => serde_json::from_str(json).map(Self::Workspace),
            _ => serde_json::from_str(json).map(Self::Other),
        }
        // One event that this release cannot read must not stop every reader at it.
        .or_else(|_| serde_json::from_str(json).map(Self::Other))
    }
}

/// An event as the database gives it.
#[derive(Deserialize)]
pub(crate) struct StoredEvent<'a> {
    pub position: i64,
    pub at: Timestamp,
    #[serde(rename = "type")]
    pub kind: String,
    pub by: String,
    pub app: Option<String>,
    #[serde(borrow)]
    pub data: &'a RawValue,
}

impl TryFrom<StoredEvent<'_>> for Event {
    type Error = serde_json::Error;

    fn try_from(StoredEvent { position, at, kind, by, app, data }: StoredEvent<'_>) -> serde_json::Result<Self> {
        let (id, data) = (EventId::new(position, at), EventData::parse(&kind, data.get())?);
        Ok(Self::new(id, kind, at, by, app.map(AppId::trusted), data))
    }
}

/// An event as the API gives it.
#[derive(Deserialize)]
struct Received {
    id: EventId,
    #[serde(rename = "type")]
    kind: String,
    timestamp: Timestamp,
    by: String,
    app: Option<AppId>,
    data: Box<RawValue>,
}

impl TryFrom<Received> for Event {
    type Error = serde_json::Error;

    fn try_from(Received { id, kind, timestamp, by, app, data }: Received) -> serde_json::Result<Self> {
        let data = EventData::parse(&kind, data.get())?;
        Ok(Self::new(id, kind, timestamp, by, app, data))
    }
}

impl Event {
    fn new(id: EventId, kind: String, timestamp: Timestamp, by: String, app: Option<AppId>, data: EventData) -> Self {
        let on_behalf_of = match (&data, kind.as_str()) {
            (EventData::Deployment(_), "deployment.superseded") => None,
            (EventData::Deployment(it), "deployment.cancelled") if it.cancelled_by.is_some() => {
                it.cancelled_on_behalf_of.clone().filter(|_| it.cancelled_by.as_ref() == Some(&by))
            }
            (EventData::Deployment(it), _) => it.on_behalf_of.clone(),
            (EventData::Silence(it), "silence.created" | "silence.updated") => it.on_behalf_of.clone(),
            (EventData::App(it), "app.frozen") => it.frozen.as_ref().and_then(|hold| hold.on_behalf_of.clone()),
            _ => None,
        };
        Self { id, kind, timestamp, by, on_behalf_of, app, data }
    }

    /// Who did it, such as `platform for ann@example.com`.
    pub fn doer(&self) -> String {
        super::who(&self.by, self.on_behalf_of.as_ref())
    }

    /// The event of a deployment in its present state, for a test of your own code.
    pub fn for_test(kind: &str, deployment: Deployment) -> Self {
        let (timestamp, by, app) = (Timestamp::now(), deployment.by.clone(), Some(deployment.app.clone()));
        let data = EventData::Deployment(Box::new(deployment));
        Self::new(EventId::new(1, timestamp), kind.into(), timestamp, by, app, data)
    }

    /// What it is about in a few words, such as `shop at v2`.
    pub fn subject(&self) -> String {
        match &self.data {
            EventData::Deployment(deployment) => deployment.release(),
            EventData::Token(token) => token.name.to_string(),
            EventData::Silence(silence) => silence.conditions(),
            EventData::Retry(retry) => {
                let named = retry.alert.map(|id| id.to_string()).or(retry.sink.as_ref().map(ToString::to_string));
                format!("{} deliveries of {}", retry.retried, named.unwrap_or_default())
            }
            EventData::Job(job) => job.name.to_string(),
            EventData::Workspace(workspace) => workspace.id.to_string(),
            _ => self.app.as_ref().map(AppId::to_string).unwrap_or_default(),
        }
    }

    /// Its error, its reason or its result, if it has one.
    pub fn detail(&self) -> Option<&str> {
        match &self.data {
            EventData::Deployment(deployment) => deployment.error.as_deref().or(deployment.url.as_deref()),
            EventData::App(_) if self.kind != "app.frozen" => None,
            EventData::App(app) => Some(app.frozen.as_ref()?.reason.as_ref()?.as_str()),
            EventData::Job(job) if self.kind == "job.failed" => job.last_run.as_ref()?.error.as_deref(),
            EventData::Job(job) => Some(job.paused.as_ref()?.reason.as_ref()?.as_str()),
            EventData::Workspace(workspace) => (self.kind != "workspace.deleted").then_some(workspace.state.as_str()),
            EventData::Token(token) => Some(token.role.as_str()),
            EventData::Silence(silence) => Some(&silence.reason),
            EventData::Retry(_) | EventData::Other(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_id_reads_back_with_its_position_and_time(position in 0..1i64 << 62, micros in 0..9_000_000_000_000_000i64) {
            let time = Timestamp::from_microsecond(micros).unwrap();
            let id: EventId = EventId::new(position, time).to_string().to_uppercase().parse().unwrap();
            prop_assert_eq!((id.position(), id.time(), id.0.get_version_num()), (position, time, 7));
        }
    }
}
