//! A workspace, and the state of its sandbox.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Name, Result, identifier, quote, text_type};

text_type!(
    /// The provider's id of a sandbox.
    SandboxId,
    |text| identifier("sandbox id", text)
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[non_exhaustive]
pub enum WorkspaceState {
    Running,
    Paused,
    Gone,
}

impl WorkspaceState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Gone => "gone",
        }
    }
}

impl FromStr for WorkspaceState {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Running, Self::Paused, Self::Gone]
            .into_iter()
            .find(|state| state.as_str().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::invalid(format!("{} is not a state. Use running, paused or gone.", quote(text))))
    }
}

impl TryFrom<String> for WorkspaceState {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Workspace {
    pub id: Name,
    pub sandbox_id: SandboxId,
    pub state: WorkspaceState,
    pub updated_at: Timestamp,
}
