//! The handle that every caller uses, and the way a coordinator stops.

use std::{sync::Arc, time::Duration};

use actix::{Actor, Addr, Context, Handler};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::DropGuard;

use crate::{
    Error, Request, Result, alert::Alerts, heartbeat::depart, publish::Registry, reconcile::Jobs, request::Quota,
    shared::Shared, supervise::Supervisor,
};

/// How long calls in flight get to end.
const LAST_GRACE: Duration = Duration::from_secs(15);

/// What requests work on.
#[doc(hidden)]
pub struct Core {
    pub(crate) shared: Arc<Shared>,
    pub(crate) publishers: Arc<Registry>,
    pub(crate) alerts: Arc<Alerts>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) supervisor: Supervisor,
}

/// A cloneable handle to one replica's actors.
///
/// Dropping the last one halts them as a crash would. [`stop`](Self::stop) first, to hand over.
#[derive(Clone)]
pub struct Coordinator(Arc<Inner>);

struct Inner {
    core: Core,
    requests: Semaphore,
    waits: Semaphore,
    _halt: DropGuard,
}

impl Coordinator {
    pub(crate) fn new(core: Core, halt: DropGuard) -> Self {
        let most = core.shared.settings.max_requests as usize;
        Self(Arc::new(Inner { core, requests: Semaphore::new(most), waits: Semaphore::new(most * 4), _halt: halt }))
    }

    /// Sends a typed message, from any thread with a Tokio runtime, and gives its reply.
    pub async fn send<R: Request>(&self, request: R) -> Result<R::Reply> {
        let permit = match request.quota() {
            Quota::Requests => Some(self.0.requests.try_acquire()),
            Quota::Waits => Some(self.0.waits.try_acquire()),
            Quota::Unlimited => None,
        };
        let _permit = permit.transpose().map_err(|_| Error::overloaded())?;
        request.perform(&self.0.core).await
    }

    /// An actix address that takes the same messages. Call it within an actix system.
    pub fn address(&self) -> Addr<Self> {
        self.clone().start()
    }

    /// Fails readiness and starts no more builds or job runs here. Requests are still answered.
    pub fn drain(&self) {
        self.0.core.shared.draining.cancel();
    }

    pub fn is_draining(&self) -> bool {
        self.0.core.shared.draining.is_cancelled()
    }

    /// Whether [`stop`](Self::stop) has let its followers go. They should resume on another replica.
    pub fn has_stopped(&self) -> bool {
        self.0.core.shared.released.is_cancelled()
    }

    /// Ends the drain period now.
    pub fn interrupt(&self) {
        self.0.core.shared.interrupted.cancel();
    }

    /// Hands remote builds over, and waits for local builds and job runs. Those that outlast the
    /// drain period are stopped, and their claims are freed. Tells whether that is all on record.
    pub async fn stop(&self) -> bool {
        let Core { shared, publishers, alerts, jobs, .. } = &self.0.core;
        let builds = &publishers.builds;
        self.drain();
        shared.stopping.cancel();
        jobs.running.close();
        if builds.is_remote() && timeout(LAST_GRACE, builds.idle()).await.is_ok() {
            let _ = depart(shared, shared.settings.replica, false).await;
        }
        let work_ends = || async { tokio::join!(builds.idle(), jobs.running.wait()) };
        let _ = timeout(shared.settings.drain.0, shared.interrupted.run_until_cancelled(work_ends())).await;
        self.interrupt();
        let work_has_ended = timeout(shared.settings.stop_grace.0, work_ends()).await.is_ok();

        shared.released.cancel();
        alerts.sending.close();
        let _ = timeout(LAST_GRACE, alerts.sending.wait()).await;
        tokio::join!(alerts.catch_up(), alerts.store_counts());
        let _ = depart(shared, shared.settings.replica, false).await;
        shared.hints.flush(&shared.db, shared.settings.replica).await;
        work_has_ended && shared.db.availability().outage().is_none()
    }
}

impl Actor for Coordinator {
    type Context = Context<Self>;
}

impl<R: Request> Handler<R> for Coordinator {
    type Result = actix::Response<Result<R::Reply>>;

    fn handle(&mut self, request: R, _: &mut Context<Self>) -> Self::Result {
        let this = self.clone();
        actix::Response::fut(async move { this.send(request).await })
    }
}
