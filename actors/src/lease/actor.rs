//! The HeartbeatActor: owns this replica's leases, renews them, and shows that the replica is present.

use std::{collections::HashMap, time::Duration};

use actix::{Actor, ActorFutureExt, Context, Handler, Message, ResponseActFuture, WrapFuture, fut};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{LeaseKey, Presence, Renewal, sql};
use crate::{
    runtime::{Periodic, Ticker, takes_ticks},
    store::{Db, Wakeup},
    value::Settings,
};

const PRESENCE_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct HeartbeatActor {
    db: Db,
    presence: Presence,
    /// Once it fires the replica's row is being removed, and must not come back.
    released: CancellationToken,
    /// Half of the shortest heartbeat.
    pause: Duration,
    leases: HashMap<LeaseKey, Renewal>,
    /// Some lease was taken away, so all are checked, due or not.
    checks_all: bool,
    next_presence: Instant,
    ticker: Ticker,
}

impl HeartbeatActor {
    pub fn new(db: &Db, settings: &Settings, presence: Presence, released: CancellationToken) -> Self {
        Self {
            db: db.reserved(),
            presence,
            released,
            pause: (settings.publish.terms.heartbeat.min(settings.jobs.heartbeat).0 / 2).min(PRESENCE_EVERY),
            leases: HashMap::new(),
            checks_all: false,
            next_presence: Instant::now(),
            ticker: Ticker::New,
        }
    }

    fn apply(&mut self, keys: &[(LeaseKey, Duration)], answers: Vec<sql::Renewed>, asked: Instant) {
        for ((key, _), answer) in keys.iter().zip(answers) {
            match (self.leases.get_mut(key), answer) {
                (Some(lease), sql::Renewed::Yes) => lease.renewed(asked),
                (Some(lease), sql::Renewed::Lost) => lease.lost(),
                _ => {}
            }
        }
    }
}

impl Actor for HeartbeatActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(HeartbeatActor);

impl Periodic for HeartbeatActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (asked, checks_all) = (Instant::now(), std::mem::take(&mut self.checks_all));
        let next = asked + self.pause;
        self.leases.retain(|_, lease| lease.deadline().is_some());
        let due = self.leases.values().filter(|lease| checks_all || lease.is_due_by(next));
        let due: Vec<_> = due.map(|lease| (lease.key, lease.terms.lease.0)).collect();
        let presence = (next > self.next_presence && !self.released.is_cancelled()).then(|| self.presence.clone());

        let db = self.db.clone();
        let renewals =
            async move { (if due.is_empty() { Ok(Vec::new()) } else { sql::renew_leases(&db, &due).await }, due) };
        let renewed = renewals.into_actor(self).then(move |(answers, due), this, _| {
            this.apply(&due, answers.unwrap_or_default(), asked);
            fut::wrap_future(async move { presence?.show().await.ok() })
        });
        Box::pin(renewed.map(move |shown, this: &mut Self, _| {
            if shown.is_some() {
                this.next_presence = asked + PRESENCE_EVERY;
            }
            next.saturating_duration_since(Instant::now())
        }))
    }
}

/// Has these leases renewed until they are dropped.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct KeepRenewing(pub Vec<Renewal>);

impl Handler<KeepRenewing> for HeartbeatActor {
    type Result = ();

    fn handle(&mut self, KeepRenewing(leases): KeepRenewing, _: &mut Context<Self>) {
        self.leases.extend(leases.into_iter().map(|lease| (lease.key, lease)));
    }
}

impl Handler<Wakeup> for HeartbeatActor {
    type Result = ();

    fn handle(&mut self, _: Wakeup, ctx: &mut Context<Self>) {
        self.checks_all = true;
        self.tick(ctx);
    }
}

/// Asks for the time that each lease has left.
#[derive(Message)]
#[rtype(result = "Vec<Duration>")]
pub(crate) struct GetMargins;

impl Handler<GetMargins> for HeartbeatActor {
    type Result = Vec<Duration>;

    fn handle(&mut self, _: GetMargins, _: &mut Context<Self>) -> Vec<Duration> {
        let now = Instant::now();
        self.leases.values().filter_map(Renewal::deadline).map(|at| at.saturating_duration_since(now)).collect()
    }
}
