//! The alerts that Soloist raises about its own work.

use actix::Addr;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{AlertActor, Decide, NewAlert, Raise, Silences};
use crate::{
    delivery::{
        Notification, SinkConfig, Sinks,
        sql::{Content, Taken},
    },
    value::{AlertName, AlertSettings, AppId, Mask, Name, Severity, Subject, Trusted, digest, shorten},
};

pub(crate) struct OwnAlert {
    pub name: &'static str,
    severity: Severity,
}

/// The app and the deployment that an alert of Soloist's own is about. A caller's alert of the same name has another key.
pub(super) fn deployment_in(name: &AlertName, subject: &Subject, key: Uuid) -> Option<(AppId, Uuid)> {
    let kinds = [OwnAlert::PUBLISH_FAILED, OwnAlert::PUBLISH_ABANDONED, OwnAlert::BUILD_STALLED];
    let is_own =
        kinds.iter().any(|kind| kind.name == name.as_str()) && key == digest(&[name.as_str(), subject.as_str()]);
    let (app, id) = subject.as_str().split_once('/').filter(|_| is_own)?;
    app.parse().ok().zip(id.parse().ok())
}

pub(crate) fn deployment_of(notification: &Notification) -> Option<Uuid> {
    Some(deployment_in(&notification.name, &notification.subject, notification.key)?.1)
}

impl OwnAlert {
    pub const PUBLISH_FAILED: Self = Self { name: "publish_failed", severity: Severity::P2 };
    pub const PUBLISH_ABANDONED: Self = Self { name: "publish_abandoned", severity: Severity::P2 };
    pub const BUILD_STALLED: Self = Self { name: "build_stalled", severity: Severity::P2 };
    pub const ORCHESTRATOR_UNREACHABLE: Self = Self { name: "orchestrator_unreachable", severity: Severity::P1 };
    pub const STORE_UNREACHABLE: Self = Self { name: "store_unreachable", severity: Severity::P1 };
    pub const DELIVERY_FAILED: Self = Self { name: "delivery_failed", severity: Severity::P1 };
    pub const JOB_IN_TROUBLE: Self = Self { name: "job_in_trouble", severity: Severity::P1 };
    pub const SINK_TEST: Self = Self { name: "soloist_test", severity: Severity::P3 };

    pub fn has_name(name: &AlertName) -> bool {
        let all = [
            Self::PUBLISH_FAILED,
            Self::PUBLISH_ABANDONED,
            Self::BUILD_STALLED,
            Self::ORCHESTRATOR_UNREACHABLE,
            Self::STORE_UNREACHABLE,
            Self::DELIVERY_FAILED,
            Self::JOB_IN_TROUBLE,
            Self::SINK_TEST,
        ];
        all.iter().any(|own| own.name == name.as_str())
    }

    pub fn about(&self, subject: &str, message: String) -> Raise {
        Raise {
            subject: Some(Subject::trusted(subject.to_owned())),
            severity: self.severity,
            message: Some(message),
            ..Raise::new(AlertName::trusted(self.name.to_owned()))
        }
    }
}

/// Raises Soloist's own alerts.
#[derive(Clone)]
pub(crate) struct OwnAlerts {
    pub settings: AlertSettings,
    pub mask: Mask,
    pub sinks: Sinks,
    pub actor: Addr<AlertActor>,
    pub silences: Silences,
}

impl OwnAlerts {
    pub(super) fn prepare(&self, raise: Raise) -> NewAlert {
        NewAlert::own(raise, &self.settings, &self.mask)
    }

    /// Raises it without waiting, and tries again for as long as it takes.
    pub fn raise(&self, raise: Raise) {
        self.actor.do_send(Decide { alert: self.prepare(raise), answer: None });
    }

    /// For an SQL function to record, in the same transaction as the change that it is `about`.
    pub fn for_statement(&self, about: Uuid, raise: Raise) -> Value {
        self.for_sinks(about, raise, self.sinks.iter())
    }

    /// `delivery_failed`, for the other sinks. A failure to report a failure is not reported.
    pub fn for_failed_delivery(&self, sink: &Name, delivery: &Taken, cause: &str) -> Option<Value> {
        let (what, advice) = match &delivery.content {
            Content::Alert(alert) if alert.name.as_str() == OwnAlert::DELIVERY_FAILED.name => return None,
            Content::Alert(Notification { name, subject, alert_id, .. }) => (
                format!("alert {} ({alert_id})", format!("{name} {}", shorten(subject.as_str(), 200)).trim_end()),
                format!(
                    " `soloist alert list --failed {sink}` lists all that have failed, and `soloist alert retry --sink {sink}` sends them again."
                ),
            ),
            Content::Event(event) => (format!("event {} ({})", event.id, event.kind), String::new()),
        };
        let message = format!("The sink {sink} did not take the {what}: {cause}. Check its settings.{advice}");
        let others = self.sinks.iter().filter(|other| other.name != *sink);
        Some(self.for_sinks(delivery.key, OwnAlert::DELIVERY_FAILED.about(sink.as_str(), message), others))
    }

    fn for_sinks<'a>(&self, about: Uuid, raise: Raise, sinks: impl Iterator<Item = &'a SinkConfig>) -> Value {
        let alert = self.prepare(raise);
        let mut alert = alert.json(sinks, self.silences.holding(alert.target()));
        alert["about"] = json!(about);
        alert
    }
}
