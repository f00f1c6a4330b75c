//! The messages that ask for a deployment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{AppId, Deployment, Error, IdempotencyKey, Params, Rest, Result, Revision, Slug};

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
    pub if_busy: IfBusy,
    pub by: String,
    pub idempotency_key: Option<IdempotencyKey>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Rollback {
    pub fn new(app: AppId, by: impl Into<String>) -> Self {
        Self { app, to: None, if_busy: IfBusy::Reject, by: by.into(), idempotency_key: None, _rest: Rest }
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
