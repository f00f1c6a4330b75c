//! One attempt to publish an app.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{AppId, Params, Period, Revision, Slug, UserName};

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
    /// The replica or the caller that ran it died or was stopped.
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

/// Why a deployment has not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Waiting {
    pub reason: WaitReason,
    /// Roughly how many deployments of its own tenant or app go first, counted up to 1000.
    pub ahead: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitReason {
    /// No place is free, or its tenant has all the places that it may have.
    Room,
    /// Another deployment of its app has not ended.
    Holder,
    Freeze,
    /// It is its turn, and its caller is about to start it.
    Caller,
}

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.reason, self.ahead) {
            (WaitReason::Room, 0) => f.write_str("waits for room"),
            (WaitReason::Room, ahead) => write!(f, "waits for room, behind {ahead} of its tenant"),
            (WaitReason::Holder, _) => f.write_str("waits for the app's holder"),
            (WaitReason::Freeze, _) => f.write_str("waits for the freeze to end"),
            (WaitReason::Caller, _) => f.write_str("waits for its caller to start it"),
        }
    }
}

/// Where a build runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Runner {
    /// On a replica, or on its orchestrator.
    #[default]
    Server,
    /// On the machine that asked for it, as with `soloist run`.
    Caller,
}

/// Rows from before a column was added have null in it.
fn or_default<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// One attempt to publish an app.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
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
    pub on_behalf_of: Option<UserName>,
    /// Whose share of the builds it counts against.
    #[serde(default)]
    pub tenant: String,
    /// Why it is `queued`. Only the reads of a deployment, an app and a history have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub waiting: Option<Waiting>,
    /// The release's address, if the orchestrator gave one.
    pub url: Option<String>,
    pub error: Option<String>,
    /// The deployment that this one rolls back to.
    pub rollback_of: Option<Uuid>,
    /// The deployment that superseded this one.
    pub replaced_by: Option<Uuid>,
    /// Who asked to cancel it.
    pub cancelled_by: Option<String>,
    pub cancelled_on_behalf_of: Option<UserName>,
    /// The replica that builds or built it.
    pub replica: Option<Uuid>,
    #[serde(default, deserialize_with = "or_default")]
    pub runner: Runner,
    /// The length of the lease, if its caller runs it.
    pub lease: Option<Period>,
    /// An admin let it pass a freeze.
    #[serde(default, deserialize_with = "or_default")]
    pub overrides_freeze: bool,
    /// There was no such app before it.
    #[serde(default, deserialize_with = "or_default")]
    pub created_app: bool,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pub(crate) names_slug: bool,
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pub(crate) command: Option<String>,
}

impl Deployment {
    /// The first build of `app`, for a test of your own code. Set the other fields as the test needs them.
    pub fn for_test(app: AppId) -> Self {
        let now = Timestamp::now();
        Self {
            status: Status::Building,
            fence: Some(1),
            started_at: Some(now),
            ..Self::queued(Uuid::now_v7(), app.default_slug(), app, "test".into(), now)
        }
    }

    pub(crate) fn queued(id: Uuid, slug: Slug, app: AppId, by: String, created_at: Timestamp) -> Self {
        Self {
            id,
            app,
            slug,
            status: Status::Queued,
            revision: None,
            params: Params::default(),
            sequence: None,
            fence: None,
            tenant: by.clone(),
            by,
            on_behalf_of: None,
            waiting: None,
            cancelled_on_behalf_of: None,
            url: None,
            error: None,
            rollback_of: None,
            replaced_by: None,
            cancelled_by: None,
            replica: None,
            runner: Runner::Server,
            lease: None,
            overrides_freeze: false,
            created_app: false,
            created_at,
            started_at: None,
            finished_at: None,
            names_slug: false,
            command: None,
        }
    }

    /// What stays unmasked in the release's address, even if it looks like a secret.
    pub fn public_names(&self) -> [&str; 3] {
        [self.app.as_str(), self.slug.as_str(), self.revision.as_ref().map_or("", Revision::as_str)]
    }

    /// Who asked for it, such as `platform for ann@example.com`.
    pub fn asker(&self) -> String {
        super::who(&self.by, self.on_behalf_of.as_ref())
    }

    /// The same for its cancel.
    pub fn canceller(&self) -> Option<String> {
        Some(super::who(self.cancelled_by.as_ref()?, self.cancelled_on_behalf_of.as_ref()))
    }

    /// Such as `shop at v2`.
    pub fn release(&self) -> String {
        self.revision.as_ref().map_or_else(|| self.app.to_string(), |revision| format!("{} at {revision}", self.app))
    }

    /// Whether the result of `later`, which superseded it, is also its own. A successor that names no slug gets
    /// one only at its turn, so they are compared as they were asked for.
    pub(crate) fn is_repeated_by(&self, later: &Self) -> bool {
        let slug = if self.names_slug { &self.slug } else { &later.slug };
        (self.names_slug, &self.command) == (later.names_slug, &later.command)
            && later.is_request(slug, &self.revision, &self.params)
    }

    /// Whether it publishes just this. Then its result is also that of a request for it, if both are run in the same way.
    pub fn is_request(&self, slug: &Slug, revision: &Option<Revision>, params: &Params) -> bool {
        (&self.slug, &self.revision, &self.params) == (slug, revision, params)
    }
}
