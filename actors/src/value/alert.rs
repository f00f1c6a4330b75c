//! The names in an alert.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, line, quote, text_type};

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
    /// The gravest first.
    pub const ALL: [Self; 4] = [Self::P0, Self::P1, Self::P2, Self::P3];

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

/// What a retry of failed deliveries did.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Retry {
    /// The alert that was named, if any.
    pub alert: Option<uuid::Uuid>,
    /// The sink that was named, if any.
    pub sink: Option<super::Name>,
    /// Deliveries that are being sent again.
    pub retried: u64,
    /// Those that stay failed, since a later alert or resolve has taken their place.
    pub outdated: u64,
}
