//! What all parts of one coordinator share.

use std::sync::OnceLock;

use actix::Handler;
use tokio_util::sync::CancellationToken;

use crate::{
    Settings,
    alert::{AlertActor, Routes},
    heartbeat::Leases,
    hint::Hints,
    metrics::Metrics,
    output::Mask,
    postgres::Db,
    supervise::Supervised,
    threads::Threads,
    window_claim::WindowClaims,
};

pub(crate) struct Shared {
    pub settings: Settings,
    pub threads: Threads,
    pub db: Db,
    pub windows: WindowClaims,
    pub hints: Hints,
    pub leases: Leases,
    pub routes: Routes,
    pub mask: Mask,
    pub metrics: Metrics,
    pub alert_actor: OnceLock<Supervised<AlertActor>>,
    // The steps of a shutdown, in order.
    /// No build or job run starts here any more.
    pub draining: CancellationToken,
    /// Remote builds are let go.
    pub stopping: CancellationToken,
    /// The drain period is over: local builds and job runs are told to stop.
    pub interrupted: CancellationToken,
    /// Waiting readers are answered, and no more deliveries are taken.
    pub released: CancellationToken,
}

impl Shared {
    pub fn tell_alert_actor<M>(&self, message: M)
    where
        M: actix::Message<Result = ()> + Send + 'static,
        AlertActor: Handler<M>,
    {
        if let Some(actor) = self.alert_actor.get() {
            actor.address().do_send(message);
        }
    }
}
