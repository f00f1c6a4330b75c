//! The requests of a caller that runs a build on its own machine. Each names the lease, and is safe to repeat.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{Deployment, Period, Rest};

/// Starts a queued deployment if its turn has come, and renews its lease either way.
///
/// Run the build only once the reply says `building`. Until then, send this again as soon as it is answered: a turn
/// that is not taken within three seconds passes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartBuild {
    /// Over HTTP it is in the path.
    #[serde(skip)]
    pub id: Uuid,
    pub token: Uuid,
    /// If it is not its turn, how long to wait for that before answering.
    #[serde(default)]
    pub wait: Period,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl StartBuild {
    pub fn new(id: Uuid, token: Uuid) -> Self {
        Self { id, token, wait: Period::default(), _rest: Rest }
    }
}

/// Renews the lease of a running build. [`LeaseClock`](crate::LeaseClock) tells by when the build must have stopped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenewLease {
    /// Over HTTP it is in the path.
    #[serde(skip)]
    pub id: Uuid,
    pub token: Uuid,
    /// After renewing, how long to wait for a reason to stop before answering.
    #[serde(default)]
    pub wait: Period,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl RenewLease {
    pub fn new(id: Uuid, token: Uuid) -> Self {
        Self { id, token, wait: Period::default(), _rest: Rest }
    }
}

/// A deployment whose lease the caller holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LeaseState {
    pub deployment: Deployment,
    /// If it is set, stop the build and finish it as `cancelled`.
    pub stop: Option<StopReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    Cancel,
    /// It has run for the server's `publish.timeout`, and will be recorded as failed.
    Timeout,
}

/// Adds lines to the log of a running build. Those that it has already are skipped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AppendLog {
    /// Over HTTP it is in the path.
    #[serde(skip)]
    pub id: Uuid,
    pub token: Uuid,
    /// How many lines were sent before these.
    pub offset: u64,
    pub lines: Vec<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl AppendLog {
    pub fn new(id: Uuid, token: Uuid, offset: u64, lines: Vec<String>) -> Self {
        Self { id, token, offset, lines, _rest: Rest }
    }
}

/// Where a log goes on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LogOffset {
    pub offset: u64,
}

/// Records how a build ended, and frees its app. Send it only when all the build's work has stopped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishBuild {
    /// Over HTTP it is in the path.
    #[serde(skip)]
    pub id: Uuid,
    pub token: Uuid,
    pub status: FinalStatus,
    /// The release's address, if it succeeded.
    pub url: Option<String>,
    /// What went wrong, if it did not.
    pub error: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl FinishBuild {
    pub fn new(id: Uuid, token: Uuid, status: FinalStatus) -> Self {
        Self { id, token, status, url: None, error: None, _rest: Rest }
    }
}

/// How a caller's build ended. One that has not started can only be `cancelled` or `abandoned`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FinalStatus {
    Succeeded,
    Failed,
    Cancelled,
    /// It was stopped because its lease could not be renewed.
    Abandoned,
}
