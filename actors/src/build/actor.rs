//! The BuildActor: starts the builds that this replica is granted, and passes cancels on to them.
//!
//! Its passes also move on what no request is driving: they take queued deployments, adopt remote builds whose
//! replica is gone, and abandon local ones whose lease has run out. Each pass starts from the database.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, ResponseActFuture, WrapFuture, fut};
use futures_util::future::join_all;
use tokio::{runtime::Handle, task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{BuildRunner, Builds, sql};
use crate::{
    lease::{HeartbeatActor, KeepRenewing, Lease, LeaseKey, Reservation},
    runtime::{POLL, Periodic, Ticker, takes_ticks},
    store::{StoreError, Stored, Wakeup},
};

const TAKEN_AT_ONCE: usize = 256;
/// The pause when there was work, but its rows were locked.
const SOON: Duration = Duration::from_millis(25);
/// How long an unconfirmed reservation keeps its places. Most are settled by then; the rest take a free place.
const RESERVED_FOR: Duration = Duration::from_secs(5);

/// After a start or an outage, waiting callers get this long to come back for their turn.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(3);

pub(crate) struct BuildActor {
    builds: Builds,
    runner: Arc<BuildRunner>,
    heartbeat: Addr<HeartbeatActor>,
    work: Handle,
    /// What stops each build. It lives as long as the build, so no message is needed at the end.
    running: HashMap<LeaseKey, Weak<CancellationToken>>,
    unconfirmed: HashMap<Uuid, Unconfirmed>,
    /// Deployments are queued, and the next free place starts a pass.
    waits_for_room: bool,
    /// Since when its passes have reached the database.
    serving_since: Option<Instant>,
    abandoning: Option<JoinHandle<()>>,
    ticker: Ticker,
}

/// A reservation whose statement gave no reply. That statement can commit long after its caller gave up, so its
/// token is looked for until a lease granted to it would have run out.
struct Unconfirmed {
    reservation: Reservation,
    adopted: bool,
    since: Instant,
    started: HashSet<Uuid>,
}

/// The result of a statement that could grant leases under this reservation.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Granted {
    pub reservation: Reservation,
    pub grants: Stored<Vec<sql::Grant>>,
    pub adopted: bool,
}

impl BuildActor {
    pub fn new(builds: Builds, runner: BuildRunner, heartbeat: Addr<HeartbeatActor>, work: Handle) -> Self {
        Self {
            builds,
            runner: Arc::new(runner),
            heartbeat,
            work,
            running: HashMap::new(),
            unconfirmed: HashMap::new(),
            waits_for_room: false,
            serving_since: None,
            abandoning: None,
            ticker: Ticker::New,
        }
    }

    fn start_builds(&mut self, reservation: &mut Reservation, grants: Vec<sql::Grant>, adopted: bool) {
        let mut renewals = Vec::new();
        for grant in grants {
            let key = LeaseKey { id: grant.deployment.id, token: reservation.token };
            let lease = Lease::granted(key, reservation.asked, self.runner.settings.terms);
            let (runner, place, stop) = (self.runner.clone(), reservation.take_place(), Arc::default());
            renewals.push(lease.renewal());
            self.running.insert(key, Arc::downgrade(&stop));
            self.work.spawn(async move {
                runner.run(grant, lease, &stop, adopted).await;
                drop(place);
            });
        }
        if !renewals.is_empty() {
            self.heartbeat.do_send(KeepRenewing(renewals));
        }
    }

    /// Forgets what has ended, and gives the tokens that are still unconfirmed.
    fn expire(&mut self) -> Vec<Uuid> {
        self.running.retain(|_, stop| stop.strong_count() > 0);
        self.unconfirmed.retain(|_, open| open.reservation.asked.elapsed() < self.runner.settings.terms.lease.0);
        for open in self.unconfirmed.values_mut().filter(|open| open.since.elapsed() > RESERVED_FOR) {
            open.reservation.free_places();
        }
        self.unconfirmed.keys().copied().collect()
    }

    fn confirm(&mut self, sql::FoundGrant { token, grant }: sql::FoundGrant) {
        let Some(mut open) = self.unconfirmed.remove(&token) else { return };
        if open.reservation.places() == 0
            && !open.started.contains(&grant.deployment.id)
            && let Some(mut spare) = self.builds.room.try_reserve(1, token)
        {
            spare.asked = open.reservation.asked;
            open.reservation = spare;
        }
        if open.reservation.places() > 0 && open.started.insert(grant.deployment.id) {
            self.runner.wakeups.send([Wakeup::Changed(grant.deployment.id)]);
            self.start_builds(&mut open.reservation, vec![grant], open.adopted);
        }
        self.unconfirmed.insert(token, open);
    }

    fn stop_cancelled(&self, cancelled: &HashSet<Uuid>) {
        if !cancelled.is_empty() {
            let stops = self.running.iter().filter(|(key, _)| cancelled.contains(&key.id));
            stops.filter_map(|(_, stop)| stop.upgrade()).for_each(|stop| stop.cancel());
        }
    }

    /// In a task of its own, since the pass must not wait for an app whose row is locked.
    fn abandon(&mut self, expired: Vec<sql::Expired>) {
        if !expired.is_empty() && self.abandoning.as_ref().is_none_or(JoinHandle::is_finished) {
            let writer = self.runner.writer.clone();
            let all = async move { drop(join_all(expired.into_iter().map(|lease| writer.abandon(lease))).await) };
            self.abandoning = Some(tokio::spawn(all));
        }
    }

    fn wait_for_room(&mut self, ctx: &mut Context<Self>) {
        if !std::mem::replace(&mut self.waits_for_room, true) {
            let room = self.builds.room.clone();
            ctx.spawn(async move { room.has_space().await }.into_actor(self).map(|(), this, ctx| {
                this.waits_for_room = false;
                this.tick(ctx);
            }));
        }
    }

    /// Adopts remote builds if there are any, and else starts queued deployments. Resolves to the pause before the next pass.
    fn take(&mut self, work: &sql::PendingWork, ctx: &mut Context<Self>) -> ResponseActFuture<Self, Duration> {
        let (adopts, starts) = (work.orphans && self.builds.owner.is_remote, work.waiting);
        let reserved = (adopts || starts).then(|| self.builds.room.try_reserve(TAKEN_AT_ONCE, Uuid::new_v4()));
        let Some(Some(reservation)) = reserved else {
            if starts {
                self.wait_for_room(ctx);
            }
            return Box::pin(fut::ready(POLL));
        };
        let (runner, builds) = (self.runner.clone(), self.builds.clone());
        // With a limit, it is usual that nothing can start.
        let if_none = if builds.per_tenant.is_some() { POLL } else { SOON };
        let taken = async move {
            let mut granted = Granted { reservation, grants: Ok(Vec::new()), adopted: adopts };
            if adopts {
                granted.grants = sql::adopt_builds(&runner.db, builds.owner, &granted.reservation).await;
            }
            // Orphans whose rows are locked must not hold up the queue.
            if starts && granted.grants.as_ref().is_ok_and(Vec::is_empty) {
                (granted.grants, granted.adopted) =
                    (sql::start_builds(&runner.db, &builds, &granted.reservation).await, false);
            }
            granted
        };
        Box::pin(taken.into_actor(self).map(move |granted, this, ctx| {
            let pause =
                granted.grants.as_ref().map_or(POLL, |grants| if grants.is_empty() { if_none } else { Duration::ZERO });
            let started = granted.grants.iter().flatten().map(|grant| Wakeup::Changed(grant.deployment.id));
            this.runner.wakeups.send(started);
            this.runner.wakeups.wrote_events();
            if granted.adopted && pause.is_zero() {
                // The former owner may be alive after all.
                this.runner.wakeups.tell_peers([Wakeup::Renew]);
            }
            this.handle(granted, ctx);
            pause
        }))
    }
}

impl Actor for BuildActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.waits_for_room = false;
        self.start_passes(ctx);
    }
}

takes_ticks!(BuildActor);

impl Periodic for BuildActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (db, replica, tokens) = (self.runner.db.clone(), self.builds.owner.replica, self.expire());
        let ends_waiters = self.serving_since.is_some_and(|since| since.elapsed() > TIME_TO_RECONNECT);
        let read = async move {
            let found = if tokens.is_empty() { Vec::new() } else { sql::granted_to(&db, &tokens).await? };
            Stored::Ok((found, sql::pending_work(&db, replica, ends_waiters).await?))
        };
        Box::pin(read.into_actor(self).then(|read, this, ctx| -> ResponseActFuture<Self, Duration> {
            this.serving_since = this.serving_since.or(Some(Instant::now())).filter(|_| read.is_ok());
            let Ok((found, mut work)) = read else { return Box::pin(fut::ready(POLL)) };
            found.into_iter().for_each(|found| this.confirm(found));
            this.stop_cancelled(&work.cancels);
            this.abandon(std::mem::take(&mut work.expired));
            this.take(&work, ctx)
        }))
    }
}

impl Handler<Granted> for BuildActor {
    type Result = ();

    fn handle(&mut self, Granted { mut reservation, grants, adopted }: Granted, ctx: &mut Context<Self>) {
        match grants {
            Ok(grants) => self.start_builds(&mut reservation, grants, adopted),
            Err(StoreError::Unknown(_)) => {
                let open = Unconfirmed { reservation, adopted, since: Instant::now(), started: HashSet::new() };
                self.unconfirmed.insert(open.reservation.token, open);
                self.tick(ctx);
            }
            Err(_) => {}
        }
    }
}

impl Handler<Wakeup> for BuildActor {
    type Result = ();

    fn handle(&mut self, wakeup: Wakeup, ctx: &mut Context<Self>) {
        if wakeup == Wakeup::Queued { self.wait_for_room(ctx) } else { self.tick(ctx) }
    }
}
