//! What does the building: the part of a publish that the user supplies.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{BuildLog, Position};
use crate::{
    alert::{OwnAlert, OwnAlerts},
    lease::Deadline,
    value::{Deployment, Mask, Settings},
};

/// Builds and releases a deployment.
#[async_trait]
pub trait Orchestrator: Send + Sync + 'static {
    /// Runs the build, and returns only when it has really ended.
    ///
    /// The future is dropped at the lease's deadline, and when the lease is lost or handed over.
    /// Local work must stop with it.
    async fn build(&self, build: Build) -> BuildEnd;

    /// Whether builds run elsewhere, so that another replica can adopt one by its deployment id.
    /// [`Remote`](crate::Remote) has the protocol for that.
    fn is_remote(&self) -> bool {
        false
    }
}

/// A build that this replica has the right to run.
#[non_exhaustive]
pub struct Build {
    pub deployment: Arc<Deployment>,
    /// It may have been started before: look for it first.
    pub adopted: bool,
    pub log: BuildLog,
    /// Fires on a cancel, a timeout or a shutdown. Stop the build, then return how it ended.
    pub stop: CancellationToken,
    pub deadline: Deadline,
    pub(super) own: Option<Arc<OwnAlerts>>,
}

impl Build {
    /// A build for a test of your own orchestrator, with no database. Keep clones of `log` and `stop` to use in the test.
    pub fn for_test(deployment: Deployment) -> Self {
        Self {
            deployment: Arc::new(deployment),
            adopted: false,
            log: BuildLog::new(Mask::default(), Settings::new("").publish.max_log_bytes, Position::default()),
            stop: CancellationToken::new(),
            deadline: Deadline::distant(),
            own: None,
        }
    }

    /// Raises `orchestrator_unreachable`. The build keeps its claim.
    pub fn report_unreachable(&self, cause: &str) {
        let Some(own) = &self.own else { return };
        let message = format!(
            "The orchestrator does not answer: {}. Builds keep their claims and are retried. If it will not come \
             back, cancel them with force.",
            own.mask.note(cause)
        );
        own.raise(OwnAlert::ORCHESTRATOR_UNREACHABLE.about("", message));
    }
}

/// How a build really ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildEnd {
    Succeeded { url: Option<String> },
    Failed { error: String },
    Cancelled,
}
