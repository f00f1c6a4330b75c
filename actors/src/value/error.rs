//! Refusals: a stable code, and a message that says what to do next.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    TooLarge,
    PublishInProgress,
    SlugTaken,
    StaleSequence,
    AppFrozen,
    AppBusy,
    NameTaken,
    NothingToRollBack,
    AmbiguousRollback,
    RunByCaller,
    LeaseLost,
    LogGap,
    IdempotencyMismatch,
    CursorExpired,
    NotConfigured,
    Unavailable,
    Overloaded,
    Internal,
}

/// A refused or failed request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Error {
    pub code: Code,
    pub detail: String,
    /// For [`Code::AmbiguousRollback`]: the releases to choose from.
    pub choices: Vec<Choice>,
}

/// A release that a rollback can name as its target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Choice {
    pub id: uuid::Uuid,
    pub revision: Option<super::Revision>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), choices: Vec::new() }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    pub(crate) fn overloaded() -> Self {
        Self::new(Code::Overloaded, "This replica has too many requests in flight. Try again in a second.")
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Code::Unavailable, "The coordinator stopped while it handled the request. Try again.")
    }
}

/// An error and its sources on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl Code {
    /// Whether the same request can succeed shortly.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::Unavailable | Self::Overloaded)
    }

    /// Its HTTP status, and a title for it.
    pub fn status_and_title(self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest => (400, "The request is not valid"),
            Self::Unauthorized => (401, "A token is needed"),
            Self::Forbidden => (403, "This is not allowed"),
            Self::NotFound => (404, "Not found"),
            Self::MethodNotAllowed => (405, "This method is not offered here"),
            Self::PublishInProgress => (409, "The app is being published"),
            Self::SlugTaken => (409, "The slug belongs to another app"),
            Self::StaleSequence => (409, "A newer version was accepted"),
            Self::AppFrozen => (409, "The app is frozen"),
            Self::NameTaken => (409, "The name is in use"),
            Self::AppBusy => (409, "The app is busy"),
            Self::NothingToRollBack => (409, "There is nothing to roll back to"),
            Self::AmbiguousRollback => (409, "The rollback must name its target"),
            Self::RunByCaller => (409, "The release was deployed by its caller's own command"),
            Self::LeaseLost => (409, "The lease has ended"),
            Self::LogGap => (409, "The offset is past the end of the log"),
            Self::NotConfigured => (409, "This is not configured"),
            Self::CursorExpired => (410, "The feed no longer has this cursor"),
            Self::TooLarge => (413, "The request is too large"),
            Self::IdempotencyMismatch => (422, "The idempotency key was used for another request"),
            Self::Internal => (500, "Internal error"),
            Self::Unavailable => (503, "Unavailable for now"),
            Self::Overloaded => (503, "Overloaded"),
        }
    }
}
