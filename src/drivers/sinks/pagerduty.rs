//! PagerDuty's Events API v2.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use soloist_actors::{AlertStatus, Notification, Severity, Sink, SinkError, shorten};

use super::{Endpoint, fit};
use crate::config::{Address, Secret};

const SEVERITIES: [(Severity, &str); 4] =
    [(Severity::P0, "critical"), (Severity::P1, "error"), (Severity::P2, "warning"), (Severity::P3, "info")];

/// PagerDuty takes about 120 calls a minute for each key.
const BETWEEN_CALLS: Duration = Duration::from_millis(520);
/// Others can use the same key, and its 429 has no `Retry-After`.
const AFTER_429: Duration = Duration::from_secs(5);
/// Together they stay well under the 512 kB of an event.
const MAX_MESSAGE: usize = 64 * 1024;
const MAX_LABELS: usize = 256 * 1024;

pub struct PagerDuty {
    endpoint: Endpoint,
    routing_key: Secret,
}

impl PagerDuty {
    pub fn new(address: Address, routing_key: Secret) -> Result<Self> {
        ensure!(
            routing_key.expose().len() == 32,
            "routing_key must have 32 characters. Copy the service's integration key."
        );
        Ok(Self { endpoint: Endpoint::new(address)?, routing_key })
    }

    /// Each severity has a key of its own: under one key an escalation would join the open alert and page nobody.
    async fn send(
        &self,
        notification: &Notification,
        severity: Severity,
        mut event: Value,
    ) -> Result<String, SinkError> {
        event["routing_key"] = self.routing_key.expose().into();
        event["dedup_key"] = format!("soloist-{}-{severity}", notification.key).into();
        self.endpoint.post(|request| request.json(&event)).await.map_err(|error| match error {
            SinkError::Temporary { cause, retry_after: None, .. } if cause.starts_with("HTTP 429") => {
                SinkError::retry_after(cause, AFTER_429)
            }
            error => error,
        })
    }
}

#[async_trait]
impl Sink for PagerDuty {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        let Notification { name, subject, severity, message, labels, raised_at, .. } = notification;
        if notification.status == AlertStatus::Resolved {
            // A resolve bears the gravest severity that was raised. PagerDuty drops those for unknown keys.
            let raised = SEVERITIES.into_iter().filter(|(raised, _)| raised >= severity);
            let resolves =
                raised.map(|(raised, _)| self.send(notification, raised, json!({ "event_action": "resolve" })));
            return Ok(try_join_all(resolves).await?.pop().unwrap_or_default());
        }
        let labels = labels.as_ref().map(|labels| fit::labels(labels, MAX_LABELS));
        let payload = json!({
            "summary": shorten(&notification.title(), 1024),
            "source": shorten(if subject.as_str().is_empty() { "soloist" } else { subject.as_str() }, 255),
            "severity": SEVERITIES[*severity as usize].1,
            "timestamp": raised_at,
            "class": name,
            "custom_details": { "message": fit::text(message, MAX_MESSAGE, fit::in_json), "labels": labels },
        });
        self.send(notification, *severity, json!({ "event_action": "trigger", "payload": payload })).await
    }

    fn concurrency(&self) -> usize {
        2
    }

    fn pace(&self, status: AlertStatus, severity: Severity) -> Duration {
        let calls = if status == AlertStatus::Resolved { SEVERITIES.len() - severity as usize } else { 1 };
        BETWEEN_CALLS * calls as u32
    }
}
