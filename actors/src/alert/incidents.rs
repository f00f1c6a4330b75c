//! Incidents: for each name and subject, whether it still fires.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Alerts, Selector, Target, has_name_for, sql};
use crate::value::{AlertName, Error, Labels, Matcher, Name, Page, Paging, Rest, Result, Severity, Subject, quote};

/// How many rows a search reads in one statement, at most.
const LONGEST_SCAN: i64 = 10_000;

/// The state of one name and subject.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Incident {
    /// The same as in its alerts' webhooks.
    pub key: Uuid,
    pub name: AlertName,
    pub subject: Subject,
    pub state: IncidentState,
    /// The gravest since it began.
    pub severity: Severity,
    /// Its latest alert, whose message and labels it shows.
    pub alert_id: Uuid,
    pub message: String,
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub labels: Option<Labels>,
    pub since: Timestamp,
    pub last_repeat_at: Timestamp,
    /// How often it was raised since it began.
    pub count: i64,
    /// When it ended, or will unless it is raised again.
    pub ends_at: Timestamp,
    /// The sinks that take it.
    #[serde(default)]
    pub sinks: Vec<Name>,
    /// The sinks whose delivery is pending or has failed.
    pub undelivered: Vec<Name>,
    /// The silences that hold it back now.
    #[serde(default)]
    pub silenced_by: Vec<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[non_exhaustive]
pub enum IncidentState {
    Resolved,
    /// Its window has passed with no repeat.
    Lapsed,
    Firing,
}

impl FromStr for IncidentState {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "firing" => Ok(Self::Firing),
            "lapsed" => Ok(Self::Lapsed),
            "resolved" => Ok(Self::Resolved),
            _ => Err(Error::invalid(format!("{} is not a state. Use firing, lapsed or resolved.", quote(text)))),
        }
    }
}

impl TryFrom<String> for IncidentState {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Lists incidents: first those that fire, within a state the gravest, and among equals the newest.
#[derive(Clone, Debug, Default)]
pub struct ListIncidents {
    pub state: Option<IncidentState>,
    /// Any part of the name or the subject, in any letter case.
    pub search: Option<String>,
    pub matchers: Vec<Matcher>,
    /// A condition on the name of a sink that takes it. Its label is ignored.
    pub sink: Option<Matcher>,
    pub paging: Paging,
    #[doc(hidden)]
    pub _rest: Rest,
}

/// A place in that order. Each state has four ranks, one for each severity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub rank: i16,
    pub since: Timestamp,
    pub key: Uuid,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.rank, self.since.as_microsecond(), self.key.simple())
    }
}

impl FromStr for Place {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [rank, since, key] = Vec::from_iter(text.split('_'))[..] else { return Err(()) };
        let since = Timestamp::from_microsecond(since.parse::<u64>().map_err(drop)? as i64).map_err(drop)?;
        Ok(Self { rank: rank.parse::<u8>().map_err(drop)?.into(), since, key: key.parse().map_err(drop)? })
    }
}

impl Alerts {
    pub async fn list_incidents(
        &self,
        ListIncidents { state, search, matchers, sink, paging, .. }: ListIncidents,
    ) -> Result<Page<Incident>> {
        let (db, selector, wanted) = (&self.raiser.db, Selector::new(&matchers)?, paging.rows()?);
        let (lowest, above) = state.map_or((0, 12), |state| (state as i16 * 4, state as i16 * 4 + 4));
        let top = Place { rank: above, since: Timestamp::UNIX_EPOCH, key: Uuid::nil() };
        let search = search.unwrap_or_default().trim().to_lowercase();
        let sink = sink.map(|matcher| Selector::new(&[matcher])).transpose()?;
        let sinks_of = |Target { name, subject, severity, .. }: Target, key: Uuid| -> Vec<Name> {
            let takers = self
                .own
                .sinks
                .iter()
                .filter(|sink| severity <= sink.filter.min_severity && has_name_for(sink, name, subject, key));
            takers.map(|sink| sink.name.clone()).collect()
        };
        let fits = |one: &&sql::Scanned| {
            let severity = Severity::ALL[3 - one.place.rank as usize % 4];
            one.names.as_ref().is_some_and(|(name, subject)| {
                let target = Target { name, subject, severity, labels: one.labels.as_ref() };
                [name.as_str(), subject.as_str()].iter().any(|text| text.to_lowercase().contains(&search))
                    && selector.matches(target)
                    && sink.as_ref().is_none_or(|wanted| {
                        sinks_of(target, one.place.key).iter().any(|sink| wanted.fits(sink.as_str()))
                    })
            })
        };
        let (mut after, mut rows, mut places) = (Some(paging.position()?.unwrap_or(top).min(top)), wanted, Vec::new());
        while let Some(place) = after.filter(|_| places.len() < wanted as usize) {
            let scanned = sql::scan_incidents(db, place, lowest, rows, !matchers.is_empty()).await?;
            places.extend(scanned.iter().filter(fits).map(|one| one.place));
            after = scanned.last().map(|last| last.place).filter(|_| scanned.len() == rows as usize);
            rows = (rows * 4).min(LONGEST_SCAN);
        }
        let Page { items: places, next } = paging.page(places, Place::to_string);
        let mut items = sql::get_incidents(db, &Vec::from_iter(places.iter().map(|place| place.key))).await?;
        items.retain(|incident| state.is_none_or(|state| incident.state == state));
        let (silences, now) = (self.own.silences.current(), db.clock().now());
        for incident in &mut items {
            let Incident { key, name, subject, severity, labels, .. } = &*incident;
            let target = Target { name, subject, severity: *severity, labels: labels.as_ref() };
            let silenced_by =
                silences.matching(target, now).filter(|_| incident.state == IncidentState::Firing).collect();
            (incident.sinks, incident.silenced_by) = (sinks_of(target, *key), silenced_by);
        }
        Ok(Page { items, next })
    }
}
