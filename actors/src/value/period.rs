//! Lengths of time as people write them.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

use super::{Error, Result, quote};

/// A length of time with its unit, such as `30s`, `1h 30m` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, example = "15m")]
pub struct Period(pub Duration);

impl Period {
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub const fn secs(secs: u64) -> Self {
        Self(Duration::from_secs(secs))
    }

    pub const fn days(days: u64) -> Self {
        Self::secs(days * 86_400)
    }

    /// The time between two others, rounded for people to read.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        let millis = end.duration_since(start).unsigned_abs().as_millis() as u64;
        if millis < 1000 { Self::millis(millis) } else { Self::secs((millis + 500) / 1000) }
    }

    /// For a request's `wait`.
    pub(crate) fn end_of_wait(self) -> Result<tokio::time::Instant> {
        Ok(tokio::time::Instant::now() + self.within("wait", Self::secs(0), Self::secs(600))?.0)
    }

    /// Refuses a period outside `least..=most`, naming the setting or field.
    pub fn within(self, what: &str, least: Self, most: Self) -> Result<Self> {
        if (least..=most).contains(&self) {
            return Ok(self);
        }
        Err(Error::invalid(format!("{what} is {self}. Choose from {least} to {most}.")))
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(advice) = ambiguity(text.trim()) {
            return Err(Error::invalid(format!("{} is ambiguous. {advice}", quote(text))));
        }
        let span = text.trim().to_lowercase().parse::<Span>();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .map(Self)
            .map_err(|_| {
                Error::invalid(format!(
                    "{} is not a length of time. Write a number and a unit, such as 30s, 5m, 24h or 7d.",
                    quote(text)
                ))
            })
    }
}

/// What to write instead of a text that people read in two ways.
fn ambiguity(text: &str) -> Option<&'static str> {
    let units = text.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty());
    // After hours, or after the T of ISO 8601, an M can only mean minutes.
    if units.take_while(|unit| !unit.starts_with(['h', 'H']) && !unit.ends_with(['t', 'T'])).any(|unit| unit == "M") {
        return Some(
            "M can mean minutes or months. Write m for minutes; for months, whose lengths differ, write days, such as 30d.",
        );
    }
    let has_thousands = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 3;
    text.split(',').skip(1).any(has_thousands).then_some("Write the number without a comma.")
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0.as_secs() / 86_400;
        if days > 1 && *self == Self::days(days) {
            return write!(f, "{days}d");
        }
        write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX))
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl de::Visitor<'_> for Text {
            type Value = Period;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a length of time in quotes, with its unit, such as \"30s\"")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Period, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_period_needs_a_unit_and_ignores_case_and_spaces() {
        assert_eq!(" 24 H ".parse(), Ok(Period::days(1)));
        assert_eq!("1h30m".parse(), Ok(Period::secs(5400)));
        for bad in ["30", "", "-5s", "1 month", "soon"] {
            assert!(bad.parse::<Period>().is_err(), "{bad}");
        }
    }

    #[test]
    fn what_people_read_in_two_ways_is_refused() {
        for ambiguous in ["1M", " 6 M", "1M 2d", "1M30s", "1,000s"] {
            assert!(ambiguous.parse::<Period>().unwrap_err().detail.contains("ambiguous"), "{ambiguous}");
        }
        for minutes in ["90m", "90 MIN", "1H30M", "PT90M", "1h, 30m"] {
            assert_eq!(minutes.parse(), Ok(Period::secs(5400)), "{minutes}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_printed_period_reads_back(millis in 0..40_000_000_000u64, days in 0..4000u64) {
            for period in [Period::millis(millis), Period::days(days)] {
                prop_assert_eq!(period.to_string().parse(), Ok(period));
            }
        }
    }
}
