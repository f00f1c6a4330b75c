//! The IncidentActor: resolves incidents whose end has passed, lets others lapse, and sends what a silence held back.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, Context, Handler, Message, ResponseActFuture, WrapFuture};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;

use super::{Alerts, NewAlert, OwnAlerts, sql};
use crate::{
    runtime::{POLL, Periodic, Ticker, takes_ticks},
    store::{Batcher, Db},
};

/// Many incidents that are due at different moments are checked together.
const BETWEEN_CHECKS: Duration = Duration::from_millis(100);
const ENDED: &str = "Its sender has stopped repeating it.";

pub(crate) struct IncidentActor {
    db: Db,
    resolves: Batcher<sql::Resolves>,
    own: OwnAlerts,
    /// By PostgreSQL's clock. None if this replica may have missed a repeat since.
    last_check: Option<Timestamp>,
    has_missed: bool,
    ticker: Ticker,
}

impl IncidentActor {
    pub fn new(alerts: &Alerts) -> Self {
        let (db, resolves, own) = (alerts.raiser.db.clone(), alerts.resolves.clone(), alerts.own.clone());
        Self { db, resolves, own, last_check: None, has_missed: false, ticker: Ticker::New }
    }
}

impl Actor for IncidentActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(IncidentActor);

/// A raise that has an end did not reach PostgreSQL.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct MissedRepeat;

impl Handler<MissedRepeat> for IncidentActor {
    type Result = ();

    fn handle(&mut self, _: MissedRepeat, _: &mut Context<Self>) {
        self.has_missed = true;
    }
}

/// Tells whether it got on.
async fn release(db: &Db, own: &OwnAlerts, withheld: Vec<sql::StoredAlert>) -> bool {
    let (silences, now) = (own.silences.refreshed().await, db.clock().now());
    let again = |stored: sql::StoredAlert| {
        let (about, alert) = (stored.id, NewAlert::again(stored));
        let mut json = alert.json(own.sinks.iter(), silences.matching(alert.target(), now).next());
        json["about"] = json!(about);
        json
    };
    let is_done = sql::release_withheld(db, withheld.into_iter().map(again).collect(), silences.version).await;
    own.sinks.wake();
    is_done.unwrap_or(false)
}

impl Periodic for IncidentActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (db, resolves, own) = (self.db.clone(), self.resolves.clone(), self.own.clone());
        let last_check = self.last_check.take().filter(|_| !self.has_missed);
        self.has_missed = false;
        let pass = async move {
            let Ok(sql::Check { at, ended, released, seconds }) = sql::check_incidents(&db, last_check).await else {
                return (None, POLL / 4);
            };
            let resolve = |stored| resolves.call(NewAlert { message: ENDED.into(), ..NewAlert::again(stored) });
            join_all(ended.into_iter().map(resolve)).await;
            let has_more = (!released.is_empty() && release(&db, &own, released).await) || seconds == Some(0.0);
            let pause = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(POLL);
            (Some(at), if has_more { Duration::ZERO } else { pause.clamp(BETWEEN_CHECKS, POLL) })
        };
        Box::pin(pass.into_actor(self).map(|(at, pause), this, _| {
            this.last_check = at;
            pause
        }))
    }
}
