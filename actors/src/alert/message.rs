//! The messages that raise and resolve an alert.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{AlertName, Labels, Name, Period, Rest, Severity, Subject};

/// Raises an alert, unless one with the same name, subject and severity went out within its window.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Raise {
    pub name: AlertName,
    pub subject: Option<Subject>,
    #[serde(default)]
    pub severity: Severity,
    pub message: Option<String>,
    /// By default the configured window of this name.
    pub window: Option<Period>,
    /// Passed on to sinks. They are no part of the key.
    #[serde(skip)]
    pub labels: Labels,
    /// When the sender says that this firing began. No resolve that ended earlier closes it.
    #[serde(skip)]
    pub started_at: Option<Timestamp>,
    /// It is resolved when this passes, unless a repeat brings another end.
    #[serde(skip)]
    pub ends_at: Option<Timestamp>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl Raise {
    pub fn new(name: AlertName) -> Self {
        Self {
            name,
            subject: None,
            severity: Severity::default(),
            message: None,
            window: None,
            labels: Labels::new(),
            started_at: None,
            ends_at: None,
            _rest: Rest,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RaiseOutcome {
    /// It is on record, or it was delivered.
    #[non_exhaustive]
    Accepted {
        id: Uuid,
    },
    Duplicate,
    /// It is on record, and goes out if it still fires when its silence ends.
    Silenced,
}

/// Closes the windows of a name and subject, at every severity, and announces that once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    pub name: AlertName,
    pub subject: Option<Subject>,
    pub message: Option<String>,
    #[serde(skip)]
    pub labels: Labels,
    /// When the sender says that the trouble ended.
    #[serde(skip)]
    pub ended_at: Option<Timestamp>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl Resolve {
    pub fn new(name: AlertName) -> Self {
        Raise::new(name).into()
    }
}

impl From<Raise> for Resolve {
    /// The resolve of that alert.
    fn from(raise: Raise) -> Self {
        Self {
            name: raise.name,
            subject: raise.subject,
            message: raise.message,
            labels: raise.labels,
            ended_at: None,
            _rest: Rest,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResolveOutcome {
    Resolved,
    NotFiring,
    /// The alert has fired again since, and stays open.
    Outdated,
}

/// Sends a trial alert to one sink, past all windows, and records nothing.
#[derive(Clone, Debug)]
pub struct TestSink(pub Name);

/// What a sink said to a trial alert.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SinkAnswer {
    pub delivered: bool,
    pub answer: String,
}
