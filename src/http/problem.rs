//! Errors as RFC 9457 problem documents. One table gives each code its status and title.

use std::fmt;

use actix_web::{
    HttpResponse, ResponseError,
    http::{StatusCode, header},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use soloist_actors::{Choice, Code, Deployment, Error, Revision, UserName};
use utoipa::ToSchema;
use uuid::Uuid;

pub const CONTENT_TYPE: &str = "application/problem+json";

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: std::borrow::Cow<'static, str>,
    pub status: u16,
    pub code: Code,
    /// What to do next.
    pub detail: String,
    /// Only `ambiguous_rollback` has it: the releases to choose from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    #[serde(flatten)]
    #[schema(inline, value_type = RivalFields)]
    pub rival: Option<Box<Rival>>,
}

/// The deployment that holds the app.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rival {
    pub deployment_id: Uuid,
    pub revision: Option<Revision>,
    pub same_request: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback_to: Option<Uuid>,
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<UserName>,
    pub since: Timestamp,
}

/// Only `publish_in_progress` has these.
#[derive(Serialize, ToSchema)]
struct RivalFields {
    /// The deployment that holds the app.
    deployment_id: Option<Uuid>,
    revision: Option<Revision>,
    /// Whether it has the slug, revision and params that were asked for.
    same_request: Option<bool>,
    /// A rollback's target, to name as `to` in a repeat.
    rollback_to: Option<Uuid>,
    by: Option<String>,
    on_behalf_of: Option<UserName>,
    since: Option<Timestamp>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let (status, title) = code.status_and_title();
        Self { title: title.into(), status, code, detail: detail.into(), choices: Vec::new(), rival: None }
    }

    pub fn in_progress(running: &Deployment, same_request: bool, rollback_to: Option<Uuid>) -> Self {
        let detail = match (same_request, rollback_to) {
            (true, _) => "The same request is already being published. Nothing failed: wait for that deployment.".into(),
            (false, None) => "Another request is being published, and yours was not. Wait for that deployment and publish again, or queue.".into(),
            (false, Some(to)) => format!("Another request is being published. Wait for that deployment or queue, and roll back to {to} by its id."),
        };
        let Deployment { id, revision, by, created_at, .. } = running;
        let rival = Rival {
            deployment_id: *id,
            revision: revision.clone(),
            same_request,
            rollback_to,
            by: by.clone(),
            on_behalf_of: running.on_behalf_of.clone(),
            since: *created_at,
        };
        Self { rival: Some(Box::new(rival)), ..Self::new(Code::PublishInProgress, detail) }
    }

    pub fn bad_path(error: &dyn fmt::Display) -> Self {
        let error = error.to_string();
        let cause = error.split_once(" error: ").map_or(error.as_str(), |(_, cause)| cause);
        Self::new(
            Code::InvalidRequest,
            format!("In the path: {}", soloist_actors::shorten(&crate::wording::plain(cause), 400)),
        )
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { choices: error.choices, ..Self::new(error.code, error.detail) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        match self.status {
            401 => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
            503 => response.insert_header((header::RETRY_AFTER, "1")),
            _ => &mut response,
        };
        response.content_type(header::HeaderValue::from_static(CONTENT_TYPE)).json(self)
    }
}
