//! One attempt to publish an app.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{AppId, Params, Revision, Slug};

/// `queued` and `building` are passing states. The rest are final and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Waits for room, for the app's holder to end, or for a freeze to be lifted.
    #[serde(alias = "next")]
    Queued,
    Building,
    Succeeded,
    Failed,
    Cancelled,
    /// Its replica died or was stopped.
    Abandoned,
    /// A later successor took its place.
    Superseded,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Building)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Building => "building",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Abandoned => "abandoned",
            Self::Superseded => "superseded",
        }
    }
}

/// One attempt to publish an app.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Deployment {
    pub id: Uuid,
    pub app: AppId,
    pub slug: Slug,
    pub status: Status,
    pub revision: Option<Revision>,
    pub params: Params,
    pub sequence: Option<i64>,
    /// Rises with each build of the app. Null until the build starts.
    pub fence: Option<i64>,
    /// Who asked for it.
    pub by: String,
    /// The release's address, if the orchestrator gave one.
    pub url: Option<String>,
    pub error: Option<String>,
    /// The deployment that this one rolls back to.
    pub rollback_of: Option<Uuid>,
    /// The deployment that superseded this one.
    pub replaced_by: Option<Uuid>,
    /// Who asked to cancel it.
    pub cancelled_by: Option<String>,
    /// The replica that builds or built it.
    pub replica: Option<Uuid>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Deployment {
    /// Whether it publishes just this, so that its result is also the result of a request for it.
    pub fn is_request(&self, slug: &Slug, revision: &Option<Revision>, params: &Params) -> bool {
        (&self.slug, &self.revision, &self.params) == (slug, revision, params)
    }
}
