//! Which events a reader wants.

use super::ListEvents;
use crate::value::{AppPattern, Error, Event, Result, caller_name};

const MAX_PATTERNS: usize = 100;

impl ListEvents {
    pub(super) fn check_filter(&mut self) -> Result<()> {
        self.by = self.by.as_deref().map(caller_name).transpose()?;
        (self.apps.len().max(self.types.len()) <= MAX_PATTERNS)
            .ok_or_else(|| Error::invalid(format!("There may be {MAX_PATTERNS} apps and types. Use patterns with *.")))
    }

    /// For events that are in memory. `find_events` in SQL makes the same test.
    pub(super) fn wants(&self, event: &Event) -> bool {
        let fits = |all: &[AppPattern]| event.app.as_ref().is_some_and(|app| all.iter().any(|one| one.matches(app)));
        (self.types.is_empty() || self.types.iter().any(|pattern| pattern.matches(&event.kind)))
            && self.by.as_ref().is_none_or(|by| *by == event.by)
            && (self.apps.is_empty() || fits(&self.apps))
            && self.among.as_deref().is_none_or(fits)
    }
}
