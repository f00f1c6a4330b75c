//! Keeps this replica's leases alive, and shows that the replica is present.
//!
//! All due leases are renewed in one statement, on a thread and a connection of their own, and the
//! statement waits for no lock. While renewals fail, deadlines stand still, and owners stop at them.

mod lease;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use actix::prelude::*;
use tokio::time::Instant;
use uuid::Uuid;

pub use self::lease::Deadline;
pub(crate) use self::lease::{Lease, LeaseKey, Leases, before, persist};
use crate::{
    Result, availability::Stored, batch::column, hint::Hint, postgres::routines, request::request, shared::Shared,
    supervise::Periodic,
};

pub(crate) const ROUTINES: &[&str] = routines!["presence", "beat", "depart"];
const PRESENCE: Duration = Duration::from_secs(2);

pub(crate) struct HeartbeatActor {
    shared: Arc<Shared>,
    tick: Duration,
    next: Instant,
    next_presence: Instant,
}

impl HeartbeatActor {
    pub fn new(shared: Arc<Shared>) -> Self {
        let settings = &shared.settings;
        let tick = (settings.publish.terms.heartbeat.min(settings.jobs.heartbeat).0 / 2).min(PRESENCE);
        Self { shared, tick, next: Instant::now(), next_presence: Instant::now() }
    }
}

impl Actor for HeartbeatActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.repeat(ctx, self.shared.hints.renew.clone());
    }
}

impl Periodic for HeartbeatActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let now = Instant::now();
        // A pass ahead of time was hinted: some lease is gone, so check them all.
        let early = if now < self.next { Duration::from_secs(86_400) } else { self.tick };
        self.next = now + self.tick;
        let due = self.shared.leases.due(now, early);
        if due.is_empty() && (self.next <= self.next_presence || self.shared.released.is_cancelled()) {
            return Box::pin(fut::ready(self.tick));
        }
        let shared = self.shared.clone();
        let beaten = async move { beat(&shared, &due).await };
        Box::pin(beaten.into_actor(self).map(move |result, actor, _| {
            if result.is_ok() {
                actor.next_presence = now + PRESENCE;
            }
            actor.next.saturating_duration_since(Instant::now())
        }))
    }
}

pub(crate) async fn beat(shared: &Shared, due: &[(LeaseKey, Duration)]) -> Stored<()> {
    let (settings, asked) = (&shared.settings, Instant::now());
    let db = shared.db.reserved();
    let rows = db
        .call(
            "beat",
            &[
                &settings.replica,
                &settings.replica_name,
                &env!("CARGO_PKG_VERSION"),
                &db.version(),
                &shared.draining.is_cancelled(),
                &column(due, |(key, _)| key.id),
                &column(due, |(key, _)| key.token),
                &column(due, |(_, length)| length.as_secs_f64()),
            ],
        )
        .await?;
    for row in rows {
        db.clock().set(row.try_get("clock")?, asked);
        shared.hints.has_peers.store(row.try_get("has_peers")?, Relaxed);
        for ((key, _), renewed) in due.iter().zip(row.try_get::<_, Vec<Option<bool>>>("renewed")?) {
            match renewed {
                Some(true) => shared.leases.renewed(*key, asked),
                Some(false) => {}
                None => shared.leases.lost(*key),
            }
        }
    }
    Ok(())
}

/// Frees a dead replica's claims at once, without waiting for their leases.
///
/// Send it only when the replica and all the work that it started are certainly gone.
#[derive(Clone, Debug)]
pub struct DeclareDead {
    pub replica: Uuid,
}

request!(DeclareDead => (), |self, core| depart(&core.shared, self.replica, true).await);

/// Removes a replica's presence, so that its remote builds are adopted.
pub(crate) async fn depart(shared: &Shared, replica: Uuid, work_is_gone: bool) -> Result<()> {
    shared.db.call("depart", &[&replica, &work_is_gone]).await?;
    shared.hints.send(Hint::Dispatch);
    shared.hints.send(Hint::Jobs);
    Ok(())
}
