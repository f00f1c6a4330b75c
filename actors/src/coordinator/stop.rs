//! The way a coordinator stops.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::{alert::Alerts, build::Builds, lease::Presence, runtime::Shutdown, value::Period};

/// How long calls in flight get to end.
const LAST_GRACE: Duration = Duration::from_secs(15);

pub(super) struct Stopper {
    pub shutdown: Shutdown,
    pub drain: Period,
    pub stop_grace: Period,
    pub builds: Builds,
    pub job_runs: TaskTracker,
    pub deliveries: TaskTracker,
}

impl Stopper {
    /// Tells whether all work has ended and that is on record.
    pub async fn stop(&self, alerts: &Alerts, presence: &Presence) -> bool {
        let Self { shutdown, builds, job_runs, .. } = self;
        shutdown.draining.cancel();
        shutdown.stopping.cancel();
        job_runs.close();
        if builds.owner.is_remote && timeout(LAST_GRACE, builds.room.idle()).await.is_ok() {
            presence.withdraw().await;
        }
        let work_ends = || async { tokio::join!(builds.room.idle(), job_runs.wait()) };
        let _ = timeout(self.drain.0, shutdown.interrupted.run_until_cancelled(work_ends())).await;
        shutdown.interrupted.cancel();
        let work_has_ended = timeout(self.stop_grace.0, work_ends()).await.is_ok();

        shutdown.released.cancel();
        self.deliveries.close();
        let deliveries_end = async {
            join_all(alerts.raiser.destinations.iter().map(|destination| destination.idle())).await;
            self.deliveries.wait().await;
        };
        let _ = timeout(LAST_GRACE, deliveries_end).await;
        alerts.flush().await;
        presence.withdraw().await;
        presence.wakeups.flush().await;
        work_has_ended && presence.db.availability().outage().is_none()
    }
}
