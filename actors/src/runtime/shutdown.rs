//! The steps of a shutdown.

use tokio_util::sync::CancellationToken;

/// They fire in this order.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    /// No build or job run starts here any more.
    pub draining: CancellationToken,
    /// Remote builds are handed over.
    pub stopping: CancellationToken,
    /// The drain period is over: local builds and job runs are told to stop.
    pub interrupted: CancellationToken,
    /// Waiting readers are answered, and no more deliveries are taken.
    pub released: CancellationToken,
}
