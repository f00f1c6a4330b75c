//! The request that reads the feed, and its reply.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::{AppPattern, Error, Event, EventId, EventPattern, Period, Rest, Result, quote};

/// Reads events. The default reads all, from the oldest on.
#[derive(Clone, Debug, Default)]
pub struct ListEvents {
    /// Read on after this event, or after the page that gave it as `next`.
    pub cursor: Option<EventId>,
    /// By default 50, and at most 1000.
    pub limit: Option<u32>,
    /// How long to wait for an event if there is none yet.
    pub wait: Period,
    /// Empty for all apps, and for events that have none.
    pub apps: Vec<AppPattern>,
    /// Empty for all types.
    pub types: Vec<EventPattern>,
    pub by: Option<String>,
    pub since: Option<Since>,
    pub order: Order,
    /// Only events of apps that also fit one of these.
    pub among: Option<Vec<AppPattern>>,
    #[doc(hidden)]
    pub _rest: Rest,
}

/// Which events come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum Order {
    #[default]
    Oldest,
    Newest,
}

impl TryFrom<String> for Order {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "oldest" | "asc" => Ok(Self::Oldest),
            "newest" | "desc" => Ok(Self::Newest),
            _ => Err(Error::invalid(format!("{} is not an order. Use oldest or newest.", quote(&text)))),
        }
    }
}

/// The time of the oldest event to read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "String")]
pub enum Since {
    /// By PostgreSQL's clock.
    Ago(Period),
    Time(Timestamp),
}

impl FromStr for Since {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.get(4..5) != Some("-") {
            return Ok(Self::Ago(text.parse::<Period>()?.min(Period::days(36_600))));
        }
        // In a query string, the + of an offset arrives as a space.
        let with_offset = || text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
        let midnight = || format!("{text}T00:00:00Z").parse().ok();
        let time = text.parse().ok().or_else(with_offset).or_else(midnight);
        time.map(|time: Timestamp| Self::Time(time.max(Timestamp::UNIX_EPOCH))).ok_or_else(|| {
            let advice = "Write one with its zone, such as 2027-01-31T09:00:00Z, or a length of time, such as 7d.";
            Error::invalid(format!("{} is not a time. {advice}", quote(text)))
        })
    }
}

impl TryFrom<String> for Since {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Part of the feed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct EventPage {
    /// Empty only when there are no more for now.
    pub items: Vec<Event>,
    /// The `cursor` of the next page. It is never null, since more events can come.
    pub next: EventId,
}
