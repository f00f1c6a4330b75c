//! A job and its runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Hold, Name, Period};

/// A job, as all replicas see it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct JobState {
    pub name: Name,
    pub every: Period,
    pub catch_up: bool,
    pub paused: Option<Hold>,
    /// A run was asked for and has not begun.
    pub requested: bool,
    /// Failures in a row.
    pub failures: u32,
    /// The start of the first window that is not done.
    pub next_window: Timestamp,
    /// How long ago that window began.
    pub lag_seconds: f64,
    pub last_run: Option<Run>,
}

/// One run of a job, or a stretch of windows that it skipped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Run {
    pub id: Uuid,
    /// Rises with each run.
    pub turn: i64,
    pub job: Name,
    pub window_start: Timestamp,
    pub window_end: Timestamp,
    pub status: RunStatus,
    /// It ran only because someone asked.
    pub manual: bool,
    pub replica: Option<Uuid>,
    pub replica_name: Option<String>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub error: Option<String>,
    /// The last 8 KiB.
    pub output: String,
    /// For the reconciler: what it changed, and which sandboxes nobody owns.
    pub report: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Succeeded,
    Failed,
    /// Its replica died or was stopped.
    Abandoned,
    Skipped,
}

impl RunStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Abandoned => "abandoned",
            Self::Skipped => "skipped",
        }
    }
}
