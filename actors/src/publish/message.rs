//! The messages that ask for a deployment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    AppId, Deployment, IdempotencyKey, Params, Revision, Slug, apps::unknown_app, claim::Order, decide::replay,
};
use crate::{Code, Error, request::request, text::line};

/// What a publish does when the app has a holder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "Option<String>")]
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
}

/// Publishes an app, unless it is being published.
#[derive(Clone, Debug)]
pub struct Publish {
    pub app: AppId,
    pub spec: Spec,
    pub by: String,
    pub idempotency_key: Option<IdempotencyKey>,
}

impl Publish {
    pub fn new(app: AppId, by: impl Into<String>) -> Self {
        Self { app, spec: Spec::default(), by: by.into(), idempotency_key: None }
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
}

/// Losing the race is no error.
#[derive(Clone, Debug)]
pub enum PublishOutcome {
    /// The caller's own deployment.
    Accepted(Arc<Deployment>),
    /// Someone else's deployment holds the app. Unless `same_request`, its result is not the caller's.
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

request!(Publish => PublishOutcome, |self, core| {
    line("caller's name", &self.by, 256)?;
    let fingerprint = self.idempotency_key.as_ref().map(|_| fingerprint(&self.spec));
    core.publishers.submit(Order::new(self, fingerprint, None)).await
});

request!(Rollback => PublishOutcome, |self, core| {
    #[derive(Deserialize)]
    struct Found {
        target: Option<Deployment>,
        earlier: Option<Arc<Deployment>>,
        fingerprint: Option<Uuid>,
    }
    line("caller's name", &self.by, 256)?;
    let key = self.idempotency_key.as_ref().map(IdempotencyKey::as_str);
    let fingerprint = key.map(|_| fingerprint(&("rollback", self.to, self.if_busy)));
    let found = core.shared.db.first("rollback_target", &[&self.app.as_str(), &self.to, &self.by, &key]).await?;
    let found: Found = found.ok_or_else(|| unknown_app(&self.app))?;
    // The key comes first: since it was used, its target may have been pruned.
    if let Some(earlier) = &found.earlier {
        return replay(earlier, found.fingerprint == fingerprint);
    }
    let target = found.target.ok_or_else(|| {
        let cause = match self.to {
            Some(id) => format!("{id} is not a successful deployment of {}.", self.app),
            None => format!("{} has no release before the live one.", self.app),
        };
        Error::new(Code::NothingToRollBack, format!("{cause} Name a successful deployment from its history, or publish anew."))
    })?;
    let spec = Spec { revision: target.revision, params: target.params, if_busy: self.if_busy, ..Spec::default() };
    let publish = Publish { app: self.app, spec, by: self.by, idempotency_key: self.idempotency_key };
    core.publishers.submit(Order::new(publish, fingerprint, Some(target.id))).await
});

fn fingerprint(request: &impl Serialize) -> Uuid {
    crate::text::digest(&[&serde_json::json!(request).to_string()])
}
