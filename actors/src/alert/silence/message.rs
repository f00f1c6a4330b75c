//! The requests about silences.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{AlertName, Labels, Matcher, Paging, Period, Rest, Subject, UserName};

/// Silences the alerts that meet all of its conditions. It needs one condition, a reason, and `for` or `until`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSilence {
    /// In any letter case, with `*` for any text.
    pub name: Option<AlertName>,
    /// With `*` for any text.
    pub subject: Option<Subject>,
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub labels: Option<Labels>,
    /// Conditions such as `host=~"db.*"`, with `=`, `!=`, `=~` or `!~`.
    #[schema(value_type = Option<Vec<String>>)]
    pub matchers: Option<Vec<Matcher>>,
    /// By default now.
    pub starts_at: Option<Timestamp>,
    #[serde(rename = "for")]
    pub length: Option<Period>,
    pub until: Option<Timestamp>,
    pub reason: String,
    pub on_behalf_of: Option<UserName>,
    /// A silence to change, in place of making a new one. One that has ended stays as it was.
    #[serde(skip)]
    pub replaces: Option<Uuid>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

/// Lists silences, newest first.
#[derive(Clone, Debug, Default)]
pub struct ListSilences {
    /// Also those that have ended, within the retention.
    pub with_expired: bool,
    pub paging: Paging,
    #[doc(hidden)]
    pub _rest: Rest,
}

#[derive(Clone, Debug)]
pub struct GetSilence(pub Uuid);

/// Ends a silence now. What it held back and still fires then goes out.
#[derive(Clone, Debug)]
pub struct EndSilence(pub Uuid);
