//! A token that was made at run time, and the names that tell callers apart.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{AppPattern, Error, Name, Result, SlugPattern, line, quote, text_type};

text_type!(
    /// Whose share of the builds a publish counts against.
    Tenant,
    |text| line("tenant", text, 256)
);

text_type!(
    /// The platform's own name for the user who asked.
    UserName,
    |text| line("on_behalf_of", text, 256)
);

/// Such as `platform for ann@example.com`.
pub fn who(by: &str, on_behalf_of: Option<&UserName>) -> String {
    on_behalf_of.map_or_else(|| by.into(), |user| format!("{by} for {user}"))
}

/// What a caller may do in general.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[non_exhaustive]
pub enum Role {
    Read,
    Publish,
    Alert,
    Admin,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        ["read", "publish", "alert", "admin"][self as usize]
    }
}

impl TryFrom<String> for Role {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl std::str::FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "read" => Ok(Self::Read),
            "publish" => Ok(Self::Publish),
            "alert" => Ok(Self::Alert),
            "admin" => Ok(Self::Admin),
            _ => {
                Err(Error::invalid(format!("{} is not known. Choose one of: read, publish, alert, admin", quote(text))))
            }
        }
    }
}

/// A token that was made at run time. Its secret is not kept.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Token {
    /// It tells the token from an earlier one of the same name.
    pub id: Uuid,
    pub name: Name,
    pub role: Role,
    /// Null for all apps.
    pub apps: Option<Vec<AppPattern>>,
    /// The slugs that it may take. Null for those that follow from `apps`.
    pub slugs: Option<Vec<SlugPattern>>,
    pub tenant: Option<Tenant>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// It can be up to a minute behind.
    pub last_used_at: Option<Timestamp>,
}
