//! The messages that raise and resolve an alert.

use std::{collections::BTreeMap, fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{actor::Decide, policy::Draft};
use crate::{
    Error, Period, Result,
    request::request,
    text::{line, quote, text_type},
};

pub type Labels = BTreeMap<String, String>;

text_type!(
    /// What kind of trouble it is, such as `low_credits`.
    AlertName,
    |text| line("alert name", text, 256)
);

text_type!(
    /// Whom or what the trouble concerns, such as an account. It may be empty.
    #[derive(Default)]
    Subject,
    |text| if text.trim().is_empty() { Ok(String::new()) } else { line("subject", text, 16 * 1024) }
);

/// P0 is the gravest, and is never held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Option<String>")]
pub enum Severity {
    P0,
    P1,
    #[default]
    P2,
    P3,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        ["P0", "P1", "P2", "P3"][self as usize]
    }
}

impl FromStr for Severity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim() {
            "P0" | "p0" => Ok(Self::P0),
            "P1" | "p1" => Ok(Self::P1),
            "P2" | "p2" => Ok(Self::P2),
            "P3" | "p3" => Ok(Self::P3),
            _ => Err(Error::invalid(format!("{} is not a severity. Use P0, P1, P2 or P3.", quote(text)))),
        }
    }
}

impl TryFrom<Option<String>> for Severity {
    type Error = Error;

    fn try_from(text: Option<String>) -> Result<Self> {
        text.map_or(Ok(Self::default()), |text| text.parse())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertStatus {
    Firing,
    Resolved,
}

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
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum RaiseOutcome {
    /// It is on record, or it was delivered.
    Accepted {
        id: Uuid,
    },
    Duplicate,
}

request!(Raise => RaiseOutcome, |self, core| {
    let mut draft = Draft::new(self, &core.shared.settings.alerts, &core.shared.mask, core.shared.db.clock().now())?;
    // An alert that reaches no sink holds no window.
    if !core.shared.routes.all.iter().any(|route| route.takes(&draft)) {
        draft.window = std::time::Duration::ZERO;
    }
    let (answer, answered) = tokio::sync::oneshot::channel();
    let shared = core.shared.clone();
    core.shared.threads.to_actors.pass(move || shared.tell_alert_actor(Decide { draft, answer: Some(answer) }));
    answered.await.unwrap_or_else(|_| Err(Error::interrupted()))
});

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
}

impl From<Raise> for Resolve {
    /// The resolve of that alert.
    fn from(raise: Raise) -> Self {
        Self { name: raise.name, subject: raise.subject, message: raise.message, labels: raise.labels, ended_at: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResolveOutcome {
    Resolved,
    NotFiring,
    /// The alert has fired again since, and stays open.
    Outdated,
}

request!(Resolve => ResolveOutcome, |self, core| {
    let Self { name, subject, message, labels, ended_at } = self;
    let raise = Raise { subject, message, labels, started_at: ended_at, ..Raise::new(name) };
    let draft = Draft::new(raise, &core.shared.settings.alerts, &core.shared.mask, core.shared.db.clock().now())?;
    Ok(core.alerts.resolves.call(draft).await?)
});
