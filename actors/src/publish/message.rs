//! The messages that ask for a deployment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{
    AppId, Deployment, Error, IdempotencyKey, Params, Period, Rest, Result, Revision, Slug, Tenant, UserName, prose,
};

/// What a publish does when the app has a holder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "Option<String>")]
#[non_exhaustive]
pub enum IfBusy {
    /// Name the holder and do nothing.
    #[default]
    Reject,
    /// Become the successor, in place of any earlier one.
    Queue,
}

impl TryFrom<Option<String>> for IfBusy {
    type Error = Error;

    fn try_from(text: Option<String>) -> Result<Self, Error> {
        match text.map(|text| text.trim().to_ascii_lowercase()).as_deref() {
            None | Some("reject") => Ok(Self::Reject),
            Some("queue") => Ok(Self::Queue),
            _ => Err(Error::invalid("This is not a known choice. Use \"reject\" or \"queue\".")),
        }
    }
}

/// Asks for the lease of a deployment, so as to run its build on the caller's own machine.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaseRequest {
    /// A new random id. Each later request under the lease names it.
    pub token: Uuid,
    /// By default the server's `publish.lease`.
    pub length: Option<Period>,
    /// Any text that tells commands apart, such as a hash. Requests that differ in it are never the same request.
    pub command: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl LeaseRequest {
    pub fn new(token: Uuid) -> Self {
        Self { token, length: None, command: None, _rest: Rest }
    }

    pub(super) fn command(&self) -> &str {
        self.command.as_deref().unwrap_or_default()
    }

    /// Gives it a length if it has none.
    pub(super) fn check(&mut self, default: Period) -> Result<()> {
        self.length.map(|length| length.within("lease", Period::secs(1), Period::days(1))).transpose()?;
        self.length = self.length.or(Some(default));
        prose("command", self.command(), 256).map(drop)
    }

    /// What makes it the same request under an idempotency key, whichever process repeats it.
    pub(super) fn without_token(&self) -> Self {
        Self { token: Uuid::nil(), ..self.clone() }
    }
}

/// What to publish.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    /// By default the app's present slug; at first, its id as a DNS label.
    pub slug: Option<Slug>,
    pub revision: Option<Revision>,
    #[serde(deserialize_with = "Params::deserialize_exactly")]
    pub params: Params,
    pub if_busy: IfBusy,
    /// The caller's own version order. One below the highest accepted is refused.
    pub sequence: Option<i64>,
    /// With this the caller runs the build, and no replica does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseRequest>,
    /// Publish although the app is frozen, ahead of what the freeze holds back. For admins.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub override_freeze: bool,
    /// The platform's own name for the user who asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<UserName>,
    /// Whose share of the builds it counts against. A token's own tenant always holds; by default it is the token's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Tenant>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

/// Publishes an app, unless it is being published.
#[derive(Clone, Debug)]
pub struct Publish {
    pub app: AppId,
    pub spec: Spec,
    pub by: String,
    pub idempotency_key: Option<IdempotencyKey>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Publish {
    pub fn new(app: AppId, by: impl Into<String>) -> Self {
        Self { app, spec: Spec::default(), by: by.into(), idempotency_key: None, _rest: Rest }
    }
}

/// Publishes the revision and params of an earlier successful deployment again.
#[derive(Clone, Debug)]
pub struct Rollback {
    pub app: AppId,
    /// By default the release before the live one.
    pub to: Option<Uuid>,
    /// The latest successful deployment of this revision, unless `to` names one.
    pub to_revision: Option<Revision>,
    pub if_busy: IfBusy,
    /// As in [`Spec`].
    pub lease: Option<LeaseRequest>,
    pub override_freeze: bool,
    pub on_behalf_of: Option<UserName>,
    pub tenant: Option<Tenant>,
    pub by: String,
    pub idempotency_key: Option<IdempotencyKey>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Rollback {
    /// Sets the target as a person names it: by a deployment's id or by a revision, which can look like an id too.
    pub fn with_target(self, target: Option<Revision>) -> Self {
        Self { to: target.as_ref().and_then(|text| text.as_str().parse().ok()), to_revision: target, ..self }
    }

    pub fn new(app: AppId, by: impl Into<String>) -> Self {
        Self {
            app,
            to: None,
            to_revision: None,
            if_busy: IfBusy::Reject,
            lease: None,
            override_freeze: false,
            on_behalf_of: None,
            tenant: None,
            by: by.into(),
            idempotency_key: None,
            _rest: Rest,
        }
    }
}

/// Losing the race is no error.
#[derive(Clone, Debug)]
pub enum PublishOutcome {
    /// The caller's own deployment.
    Accepted(Arc<Deployment>),
    /// Someone else's deployment holds the app. Unless `same_request`, its result is not the caller's.
    #[non_exhaustive]
    InProgress {
        running: Arc<Deployment>,
        same_request: bool,
        /// A rollback's target. Name it in a repeat: by then "the release before the live one" can be another.
        rollback_to: Option<Uuid>,
    },
}

impl PublishOutcome {
    /// The deployment to follow.
    pub fn deployment(&self) -> &Deployment {
        match self {
            Self::Accepted(deployment) | Self::InProgress { running: deployment, .. } => deployment,
        }
    }
}
