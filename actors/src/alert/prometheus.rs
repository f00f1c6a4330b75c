//! Alerts as Prometheus and amtool send them: the label set is the identity, and the times tell a resolve.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};

use super::{Raise, Resolve};
use crate::value::{Code, Error, Labels, Mask, Rest, Result, Severity, shorten};

const MAX_SUBJECT: usize = 4096;
const MAX_MESSAGE: usize = 64 * 1024;
/// How far this machine's clock is taken to be off at most, while there is no other.
const MAX_CLOCK_ERROR: SignedDuration = SignedDuration::from_mins(15);

/// Raises an alert in Alertmanager's format or, if its end has passed by PostgreSQL's clock, resolves it.
#[derive(Clone, Debug, Default)]
pub struct PrometheusAlert {
    pub labels: Labels,
    pub annotations: Labels,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub generator_url: Option<String>,
    #[doc(hidden)]
    pub _rest: Rest,
}

pub(super) enum Change {
    Fires(Raise),
    Ends(Resolve),
}

impl PrometheusAlert {
    /// `now` is PostgreSQL's time, if that has ever been read.
    pub(super) fn into_change(self, now: Option<Timestamp>, mask: &Mask) -> Result<Change> {
        // amtool sends the year 1 for a time that is not set.
        let [start, end] = [self.starts_at, self.ends_at].map(|time| time.filter(|time| *time > Timestamp::UNIX_EPOCH));
        if start.zip(end).is_some_and(|(start, end)| end < start) {
            return Err(Error::invalid("endsAt is before startsAt. Correct one of them."));
        }
        let raise = self.into_raise(mask)?;
        // Without that time, an alert that may still be firing goes out. One that seems long over is left to its
        // sender to repeat: this machine's clock is not trusted to close an incident.
        if now.is_none() && end.is_some_and(|end| end < Timestamp::now() - MAX_CLOCK_ERROR) {
            let detail = "The database is unavailable, so this alert, whose endsAt has passed, was not taken. Send it again shortly.";
            return Err(Error::new(Code::Unavailable, detail));
        }
        Ok(match end.filter(|end| now.is_some_and(|now| *end <= now)) {
            Some(end) => Change::Ends(Resolve { ended_at: Some(end), ..raise.into() }),
            None => Change::Fires(Raise { started_at: start, ends_at: end, ..raise }),
        })
    }

    fn into_raise(self, mask: &Mask) -> Result<Raise> {
        let Self { mut labels, mut annotations, generator_url, .. } = self;
        labels.retain(|_, value| !value.is_empty());
        if labels.is_empty() {
            return Err(Error::invalid("labels: an alert needs at least one label with a value. Add alertname."));
        }
        let name = labels.get("alertname").and_then(|name| name.parse().ok()).map_or_else(|| "unnamed".parse(), Ok)?;
        let mut raise = Raise::new(name);
        raise.subject = Some(subject(&labels, raise.name.as_str()).parse()?);
        raise.severity = labels.get("severity").map_or(Severity::P2, |label| severity(label));

        let leading = ["summary", "description"].map(|name| annotations.remove(name));
        let rest = annotations.iter().map(|(name, text)| format!("{name}: {text}"));
        let lines: Vec<_> =
            leading.into_iter().flatten().chain(rest).chain(generator_url).filter(|line| !line.is_empty()).collect();
        let mut message = lines.join("\n");
        if message.len() > MAX_MESSAGE {
            // A secret that was cut in two would no longer be found.
            message = shorten(&mask.apply(&message), MAX_MESSAGE);
        }
        raise.message = Some(storable(message));
        raise.labels = labels.into_iter().map(|(name, value)| (storable(name), storable(value))).collect();
        Ok(raise)
    }
}

fn storable(text: String) -> String {
    if text.contains('\0') { text.replace('\0', " ") } else { text }
}

/// The labels that the name does not stand for.
fn subject(labels: &Labels, name: &str) -> String {
    let mut subject = String::with_capacity(256);
    for (label, value) in labels.iter().filter(|(label, value)| (label.as_str(), value.as_str()) != ("alertname", name))
    {
        let _ = write!(subject, "{}{}={value:?}", if subject.is_empty() { "" } else { ", " }, label.escape_debug());
    }
    if subject.len() > MAX_SUBJECT {
        subject = format!(
            "{} {}",
            shorten(&subject, MAX_SUBJECT),
            hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&subject))
        );
    }
    subject
}

/// Prometheus repeats itself every minute, so only an explicit P0 skips the window.
fn severity(label: &str) -> Severity {
    label.parse().unwrap_or(match label.trim().to_ascii_lowercase().as_str() {
        "critical" | "page" | "error" => Severity::P1,
        "info" | "none" => Severity::P3,
        _ => Severity::P2,
    })
}
