//! Where alerts go: the part of alerting that the user supplies.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{AlertName, AlertStatus, Labels, Notice, Severity, Subject, policy::Draft};
use crate::{Error, Name, request::request};

/// Receives alerts, at least once each.
#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// Sends one notification and gives the receiver's answer. It is dropped after 10 seconds.
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError>;

    /// How many deliveries one replica may have in flight.
    fn concurrency(&self) -> usize {
        8
    }

    /// For a receiver with a rate limit: how long all replicas wait after such a delivery before they make another.
    fn pace(&self, _: AlertStatus, _: Severity) -> Duration {
        Duration::ZERO
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SinkError {
    /// It is tried again for 24 hours. `retry_after` pauses the sink on every replica.
    #[error("{cause}")]
    Temporary { cause: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Permanent(String),
}

impl SinkError {
    pub fn temporary(cause: impl Into<String>) -> Self {
        Self::Temporary { cause: cause.into(), retry_after: None }
    }
}

/// An alert or a resolve, on its way to one sink.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// The recipients who have a notification already. A sink that has several adds each one as it is
/// reached, and passes over those in a retry, which may be on another replica.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reached(Arc<Mutex<BTreeSet<String>>>);

impl Reached {
    pub fn contains(&self, recipient: &str) -> bool {
        self.lock().contains(recipient)
    }

    pub fn insert(&self, recipient: &str) {
        self.lock().insert(recipient.to_owned());
    }

    /// None when nobody was reached.
    pub(super) fn json(&self) -> Option<serde_json::Value> {
        Some(self.lock()).filter(|recipients| !recipients.is_empty()).map(|recipients| serde_json::json!(*recipients))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Notification {
    /// One line, such as `[P1] low_credits: acme`.
    pub fn title(&self) -> String {
        let tag = match self.status {
            AlertStatus::Firing => self.severity.to_string(),
            AlertStatus::Resolved => "RESOLVED".into(),
        };
        let colon = if self.subject.as_str().is_empty() { "" } else { ": " };
        format!("[{tag}] {}{colon}{}", self.name, self.subject)
    }

    pub(super) fn of(draft: &Draft, raised_at: Timestamp) -> Self {
        Self {
            id: Uuid::nil(),
            alert_id: draft.id,
            key: draft.key,
            status: AlertStatus::Firing,
            name: draft.name.clone(),
            subject: draft.subject.clone(),
            severity: draft.severity,
            message: draft.message.clone(),
            labels: Some(draft.labels.clone()).filter(|labels| !labels.is_empty()),
            raised_at,
            sent_at: raised_at,
            reached: Reached::default(),
        }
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

    fn concurrency(&self) -> usize {
        64
    }
}

/// Sends a trial alert to one sink, past all windows, and records nothing.
#[derive(Clone, Debug)]
pub struct TestSink(pub Name);

/// What a sink said to a trial alert.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SinkAnswer {
    pub delivered: bool,
    pub answer: String,
}

request!(TestSink => SinkAnswer, |self, core| {
    let (shared, routes) = (&core.shared, &core.shared.routes.all);
    let route = routes.iter().find(|route| route.name == self.0).ok_or_else(|| {
        let known: Vec<&str> = routes.iter().map(|route| route.name.as_str()).collect();
        Error::not_found(format!("There is no sink {}. Choose one of: {}.", self.0, known.join(", ")))
    })?;
    let raise = Notice::SINK_TEST.about("", "This is a test of the sink. Nothing is wrong.".into());
    let notification = Notification::of(&Draft::own(raise, &shared.settings.alerts, &shared.mask), shared.db.clock().now());
    let result = route.clone().deliver_now(shared.clone(), notification.into()).await;
    Ok(SinkAnswer { delivered: result.is_ok(), answer: shared.mask.summary(&result.unwrap_or_else(|error| error.to_string())) })
});
