//! Which alerts and events a sink takes.

use wildmatch::WildMatch;

use crate::value::{AlertName, AppId, AppPattern, EventPattern, Rest, Severity};

/// Which alerts and events a sink takes. By default it takes all alerts and no events.
#[derive(Clone, Debug)]
pub struct SinkFilter {
    /// The mildest alert that it takes.
    pub min_severity: Severity,
    /// Names of alerts, in any letter case and with `*` for any text. None for all.
    pub alerts: Option<Vec<AlertName>>,
    pub events: Vec<EventPattern>,
    /// With this, it takes only these apps' events, and no alert of Soloist's own about another app.
    pub apps: Option<Vec<AppPattern>>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Default for SinkFilter {
    fn default() -> Self {
        Self { min_severity: Severity::P3, alerts: None, events: Vec::new(), apps: None, _rest: Rest }
    }
}

impl SinkFilter {
    /// Whatever its severity. `app` is the app that the alert is about, if any.
    pub(crate) fn takes_name(&self, name: &AlertName, app: Option<&AppId>) -> bool {
        let fits = |pattern: &AlertName| WildMatch::new_case_insensitive(pattern.as_str()).matches(name.as_str());
        self.alerts.as_ref().is_none_or(|patterns| patterns.iter().any(fits))
            && self.apps.as_ref().zip(app).is_none_or(|(patterns, app)| patterns.iter().any(|one| one.matches(app)))
    }
}
