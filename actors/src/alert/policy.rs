//! The one rule that gives an alert its key and its window. Every layer takes them from here.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{OwnAlert, Raise, Target, deployment_in, sql::StoredAlert};
use crate::{
    delivery::{Notification, Reached, SinkConfig},
    value::{
        AlertName, AlertSettings, AlertStatus, Error, Labels, Mask, Name, Period, Result, Severity, Subject,
        check_window, digest, prose,
    },
};

const MAX_MESSAGE: usize = 256 * 1024;
/// The year 9000. Senders write later ones for "never", and those would overflow as they are moved on.
const LATEST_END: Timestamp = Timestamp::constant(221_845_392_000, 0);
const MAX_LABELS: usize = 1000;

fn window_of(name: &AlertName, settings: &AlertSettings) -> Period {
    let is = |other: &str| other.eq_ignore_ascii_case(name.as_str());
    match settings.windows.iter().find(|(listed, _)| is(listed.as_str())) {
        Some((_, window)) => *window,
        None if is("low_credits") => Period::days(1),
        None => settings.window,
    }
}

/// In whole microseconds, since PostgreSQL would round one that comes as text, and get another cut short.
fn storable(time: Timestamp) -> Timestamp {
    let time = time.clamp(Timestamp::UNIX_EPOCH, LATEST_END);
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

fn texts(labels: &Labels) -> impl Iterator<Item = &String> {
    labels.iter().flat_map(|(name, value)| [name, value])
}

/// Whether the sink takes such an alert, whatever its severity.
pub(super) fn has_name_for(sink: &SinkConfig, name: &AlertName, subject: &Subject, key: Uuid) -> bool {
    sink.filter.takes_name(name, deployment_in(name, subject, key).map(|(app, _)| app).as_ref())
}

/// One window: a name and subject at one severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WindowKey {
    pub key: Uuid,
    pub severity: Severity,
}

impl WindowKey {
    pub fn all(key: Uuid) -> [Self; 3] {
        [Severity::P1, Severity::P2, Severity::P3].map(|severity| Self { key, severity })
    }

    pub fn redis_key(self) -> String {
        ["alert:", self.key.simple().encode_lower(&mut Uuid::encode_buffer()), ":", self.severity.as_str()].concat()
    }
}

/// An alert before any store has decided on it.
#[derive(Debug)]
pub(crate) struct NewAlert {
    pub id: Uuid,
    /// Stands for the name and subject.
    pub key: Uuid,
    pub name: AlertName,
    pub subject: Subject,
    pub severity: Severity,
    pub message: String,
    pub labels: Labels,
    pub window: Duration,
    /// How long its incident fires without a repeat. That is the window, even where it holds none.
    pub lasts: Duration,
    pub started_at: Option<Timestamp>,
    /// For a resolve, the end that has passed, if that is its cause.
    pub ends_at: Option<Timestamp>,
}

impl NewAlert {
    /// A caller's alert, at the time `now`.
    pub fn new(mut raise: Raise, settings: &AlertSettings, mask: &Mask, now: Timestamp) -> Result<Self> {
        raise.window.map(|window| check_window("window", window)).transpose()?;
        prose("message", raise.message.as_deref().unwrap_or_default(), MAX_MESSAGE)?;
        if raise.labels.len() > MAX_LABELS || texts(&raise.labels).map(String::len).sum::<usize>() > MAX_MESSAGE {
            let most = MAX_MESSAGE / 1024;
            return Err(Error::invalid(format!(
                "labels: there may be {MAX_LABELS}, of {most} KiB in all. Remove some."
            )));
        }
        texts(&raise.labels).try_for_each(|text| prose("label", text, MAX_MESSAGE).map(drop))?;
        // A time that has not come says nothing true, and would outrank every real one.
        raise.started_at.take_if(|time| *time > now);
        let mut alert = Self::own(raise, settings, mask);
        // Under the same key a caller could hold back or resolve an alert of Soloist's own.
        if OwnAlert::has_name(&alert.name) {
            alert.key = digest(&["caller", alert.name.as_str(), alert.subject.as_str()]);
        }
        Ok(alert)
    }

    /// An alert of Soloist's own.
    pub fn own(raise: Raise, settings: &AlertSettings, mask: &Mask) -> Self {
        let (subject, window) =
            (raise.subject.unwrap_or_default(), raise.window.unwrap_or_else(|| window_of(&raise.name, settings)).0);
        Self {
            id: Uuid::now_v7(),
            key: digest(&[raise.name.as_str(), subject.as_str()]),
            window,
            lasts: window,
            ends_at: raise.ends_at.map(storable),
            message: mask.apply(raise.message.as_deref().unwrap_or_default()).into_owned(),
            name: raise.name,
            subject,
            severity: raise.severity,
            labels: raise.labels,
            started_at: raise.started_at.map(storable),
        }
    }

    /// A new alert or resolve like one on record.
    pub fn again(stored: StoredAlert) -> Self {
        let StoredAlert { key, name, subject, severity, message, labels, seconds, ends_at, .. } = stored;
        let (id, labels, window) =
            (Uuid::now_v7(), labels.unwrap_or_default(), Duration::try_from_secs_f64(seconds).unwrap_or_default());
        Self { id, key, name, subject, severity, message, labels, window, lasts: window, started_at: None, ends_at }
    }

    pub fn target(&self) -> Target<'_> {
        let labels = Some(&self.labels).filter(|labels| !labels.is_empty());
        Target { name: &self.name, subject: &self.subject, severity: self.severity, labels }
    }

    /// None for P0, which has no window.
    pub fn window_key(&self) -> Option<WindowKey> {
        (self.severity != Severity::P0).then_some(WindowKey { key: self.key, severity: self.severity })
    }

    pub fn goes_to(&self, sink: &SinkConfig) -> bool {
        self.severity <= sink.filter.min_severity && self.has_name_for(sink)
    }

    /// A resolve goes by this alone: only the database knows the severity that was raised.
    fn has_name_for(&self, sink: &SinkConfig) -> bool {
        has_name_for(sink, &self.name, &self.subject, self.key)
    }

    /// For SQL: a `y` or an `n` for each alert, by its name. None if the sink takes them all.
    pub fn wanted_by<'a>(sink: &SinkConfig, alerts: impl Iterator<Item = &'a Self>) -> Option<String> {
        Some(alerts.map(|alert| if alert.has_name_for(sink) { 'y' } else { 'n' }).collect::<String>())
            .filter(|wanted| wanted.contains('n'))
    }

    /// The bytes of its free text.
    pub fn size(&self) -> usize {
        self.message.len() + self.subject.as_str().len() + texts(&self.labels).map(String::len).sum::<usize>()
    }

    /// How many ordinary alerts it counts for in a statement.
    pub fn weight(&self) -> usize {
        1 + self.size() / 16_384
    }

    pub fn notification(&self, raised_at: Timestamp) -> Notification {
        Notification {
            id: Uuid::nil(),
            alert_id: self.id,
            key: self.key,
            status: AlertStatus::Firing,
            name: self.name.clone(),
            subject: self.subject.clone(),
            severity: self.severity,
            message: self.message.clone(),
            labels: Some(self.labels.clone()).filter(|labels| !labels.is_empty()),
            raised_at,
            sent_at: raised_at,
            reached: Reached::default(),
        }
    }

    /// As the SQL functions take it in JSON, for these sinks.
    pub fn json<'a>(&self, sinks: impl Iterator<Item = &'a SinkConfig>, silence: Option<Uuid>) -> Value {
        let (sinks, floors): (Vec<&Name>, Vec<i16>) = sinks
            .filter(|sink| self.has_name_for(sink))
            .map(|sink| (&sink.name, sink.filter.min_severity as i16))
            .unzip();
        json!({
            "id": self.id, "key": self.key, "name": self.name, "subject": self.subject,
            "severity": self.severity as i16, "message": self.message, "labels": self.labels_json(),
            "seconds": self.window.as_secs_f64(), "start": self.started_at, "sinks": sinks, "floors": floors,
            "ends": self.ends_at, "lasts": self.lasts.as_secs_f64(), "silence": silence,
        })
    }

    pub fn labels_json(&self) -> Option<String> {
        serde_json::to_string(&self.labels).ok().filter(|_| !self.labels.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn alert(name: &str, subject: &str) -> NewAlert {
        let raise = Raise { subject: subject.parse().ok(), ..Raise::new(name.parse().unwrap()) };
        NewAlert::new(raise, &crate::value::Settings::new("").alerts, &Mask::new(&[]).unwrap(), Timestamp::now())
            .unwrap()
    }

    #[test]
    fn b10_low_credits_has_a_day_and_the_rest_fifteen_minutes() {
        assert_eq!(alert("low_credits", "acme").window.as_secs(), 86_400);
        assert_eq!(alert("disk_full", "acme").window.as_secs(), 900);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn keys_are_equal_only_for_the_same_name_and_subject(a in "[a:]{1,2}", b in "[a:]{0,2}", c in "[a:]{1,2}", d in "[a:]{0,2}") {
            prop_assert_eq!(alert(&a, &b).key == alert(&c, &d).key, (a, b) == (c, d));
        }
    }
}
