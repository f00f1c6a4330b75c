//! Where alerts and events go: the part of a delivery that the user supplies.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::value::{AlertName, AlertStatus, Event, Labels, Result, Severity, Subject, digest};

/// Receives alerts and events, at least once each.
#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// Sends one notification and gives the receiver's answer. It is dropped after 10 seconds.
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError>;

    /// The same for an event. It is called only for a sink whose [`SinkFilter`](crate::SinkFilter) names events.
    async fn deliver_event(&self, _: &EventNotification) -> Result<String, SinkError> {
        Err(SinkError::Permanent("this sink takes only alerts".into()))
    }

    /// How many deliveries one replica may have in flight.
    fn concurrency(&self) -> usize {
        8
    }

    /// For a receiver with a rate limit: how long all replicas wait after such a delivery before they make another.
    fn pace(&self, _: AlertStatus, _: Severity) -> Duration {
        Duration::ZERO
    }

    /// The same after an event. It keeps many events from using up a limit that alerts need.
    fn event_pace(&self) -> Duration {
        self.pace(AlertStatus::Firing, Severity::P3)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SinkError {
    /// It is tried again for 24 hours. `retry_after` pauses the sink on every replica.
    #[error("{cause}")]
    #[non_exhaustive]
    Temporary { cause: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Permanent(String),
}

impl SinkError {
    pub fn temporary(cause: impl Into<String>) -> Self {
        Self::Temporary { cause: cause.into(), retry_after: None }
    }

    /// A temporary error of a receiver that has said how long to wait.
    pub fn retry_after(cause: impl Into<String>, pause: Duration) -> Self {
        Self::Temporary { cause: cause.into(), retry_after: Some(pause) }
    }
}

/// An alert or a resolve, on its way to one sink.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notification {
    /// The delivery's id: the same on every attempt, from every replica.
    #[serde(default)]
    pub id: Uuid,
    pub alert_id: Uuid,
    /// The same for all alerts and resolves of one name and subject.
    pub key: Uuid,
    pub status: AlertStatus,
    pub name: AlertName,
    pub subject: Subject,
    pub severity: Severity,
    pub message: String,
    pub labels: Option<Labels>,
    pub raised_at: Timestamp,
    /// When this attempt began, by PostgreSQL's clock.
    #[serde(skip)]
    pub sent_at: Timestamp,
    #[serde(default, skip_serializing)]
    pub reached: Reached,
}

/// An event on its way to one sink.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventNotification {
    /// The delivery's id: the same on every attempt, from every replica.
    pub id: Uuid,
    pub event: Event,
    /// For people: who did it, how long it took, a link, and the end of a failed build's log.
    pub message: String,
    /// When this attempt began, by PostgreSQL's clock.
    pub sent_at: Timestamp,
    pub reached: Reached,
}

impl EventNotification {
    /// For a test of your own sink.
    pub fn for_test(event: Event) -> Self {
        let message = super::Texts(None).of_event(&event, None);
        Self { id: Uuid::new_v4(), message, sent_at: event.timestamp, event, reached: Reached::default() }
    }

    /// One line, such as `deployment.failed: shop at v2`.
    pub fn title(&self) -> String {
        format!("{}: {}", self.event.kind, self.event.subject())
    }
}

/// The recipients who have a notification already. A sink that has several adds each one as it is
/// reached, and passes over those in a retry, which may be on another replica.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reached(Arc<std::sync::Mutex<BTreeSet<String>>>);

impl Reached {
    pub fn contains(&self, recipient: &str) -> bool {
        self.lock().contains(recipient)
    }

    pub fn insert(&self, recipient: &str) {
        self.lock().insert(recipient.to_owned());
    }

    /// None when nobody was reached.
    pub(crate) fn json(&self) -> Option<serde_json::Value> {
        Some(self.lock()).filter(|recipients| !recipients.is_empty()).map(|recipients| serde_json::json!(*recipients))
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Notification {
    /// A firing P2, for a test of your own sink. Set the other fields as the test needs them.
    pub fn for_test(name: AlertName) -> Self {
        let now = Timestamp::now();
        Self {
            id: Uuid::new_v4(),
            alert_id: Uuid::now_v7(),
            key: digest(&[name.as_str(), ""]),
            status: AlertStatus::Firing,
            name,
            subject: Subject::default(),
            severity: Severity::default(),
            message: String::new(),
            labels: None,
            raised_at: now,
            sent_at: now,
            reached: Reached::default(),
        }
    }

    /// One line, such as `[P1] low_credits: acme`.
    pub fn title(&self) -> String {
        let tag = match self.status {
            AlertStatus::Firing => self.severity.to_string(),
            AlertStatus::Resolved => "RESOLVED".into(),
        };
        let colon = if self.subject.as_str().is_empty() { "" } else { ": " };
        format!("[{tag}] {}{colon}{}", self.name, self.subject)
    }
}

/// Writes alerts to the log. It is the sink of a coordinator that was given none.
pub struct LogSink;

#[async_trait]
impl Sink for LogSink {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        let (alert, text) = (notification.title(), &notification.message);
        tracing::warn!(id = %notification.id, alert, text, "alert");
        Ok("written to the log".into())
    }

    async fn deliver_event(&self, notification: &EventNotification) -> Result<String, SinkError> {
        let Event { id, by, .. } = &notification.event;
        tracing::info!(%id, event = notification.title(), by, "event");
        Ok("written to the log".into())
    }

    fn concurrency(&self) -> usize {
        64
    }
}
