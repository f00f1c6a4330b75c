//! What does the building: the part of a publish that the user supplies.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{BuildLog, Deployment};
use crate::{Deadline, alert::Notice, shared::Shared};

/// Builds and releases a deployment.
#[async_trait]
pub trait Orchestrator: Send + Sync + 'static {
    /// Runs the build, and returns only when it has really ended.
    ///
    /// The future is dropped at the lease's deadline, and when the lease is lost or handed over.
    /// Local work must stop with it.
    async fn build(&self, build: Build) -> BuildEnd;

    /// Whether builds run elsewhere, so that another replica can adopt one by its deployment id.
    fn is_remote(&self) -> bool {
        false
    }
}

/// A build that this replica has the right to run.
pub struct Build {
    pub deployment: Arc<Deployment>,
    /// It may have been started before: look for it first.
    pub adopted: bool,
    pub log: BuildLog,
    /// Fires on a cancel, a timeout or a shutdown. Stop the build, then return how it ended.
    pub stop: CancellationToken,
    pub deadline: Deadline,
    pub(super) shared: Arc<Shared>,
}

impl Build {
    /// Raises `orchestrator_unreachable`. The build keeps its claim.
    pub fn report_unreachable(&self, cause: &str) {
        let message = format!(
            "The orchestrator does not answer: {}. Builds keep their claims and are retried. If it will not come \
             back, cancel them with force.",
            self.shared.mask.note(cause)
        );
        self.shared.raise(Notice::ORCHESTRATOR_UNREACHABLE.about("", message));
    }
}

/// How a build really ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuildEnd {
    Succeeded { url: Option<String> },
    Failed { error: String },
    Cancelled,
}
