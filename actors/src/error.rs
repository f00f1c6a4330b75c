//! Refusals: a stable code, and a message that says what to do next.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
    NothingToRollBack,
    IdempotencyMismatch,
    NotConfigured,
    Unavailable,
    Overloaded,
    Internal,
}

/// A refused or failed request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    pub detail: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into() }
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
