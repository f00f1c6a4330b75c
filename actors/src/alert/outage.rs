//! The OutageActor: finds out when a store is back, and raises and resolves `store_unreachable`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use actix::{Actor, ActorFutureExt, Context, ResponseActFuture, WrapFuture};
use tokio::{task::JoinHandle, time::sleep};

use super::{Alerts, NewAlert, OwnAlert, OwnAlerts, Raiser, sql};
use crate::{
    runtime::{POLL, Periodic, Ticker, beside, takes_ticks},
    store::{Batcher, Db},
};

/// A restart or a failover of a store is over sooner.
const WORTH_AN_ALERT: Duration = Duration::from_secs(10);
const PROBE_EVERY: Duration = Duration::from_millis(200);

pub(crate) struct OutageActor {
    raiser: Arc<Raiser>,
    resolves: Batcher<sql::Resolves>,
    own: OwnAlerts,
    replica_name: String,
    /// The stores whose outage this replica has raised an alert about.
    reported: HashMap<&'static str, JoinHandle<()>>,
    ticker: Ticker,
}

impl OutageActor {
    pub fn new(alerts: &Alerts, replica_name: String) -> Self {
        let (raiser, resolves, own) = (alerts.raiser.clone(), alerts.resolves.clone(), alerts.own.clone());
        Self { raiser, resolves, own, replica_name, reported: HashMap::new(), ticker: Ticker::New }
    }

    /// Raises an alert for each new outage, and gives the resolves of those that are over.
    fn check_stores(&mut self) -> Vec<(&'static str, NewAlert)> {
        let mut over = Vec::new();
        for store in [Some(self.raiser.db.availability()), self.raiser.redis.availability()].into_iter().flatten() {
            let name = store.store;
            let alert = |message: String| {
                self.own.prepare(OwnAlert::STORE_UNREACHABLE.about(name, self.own.mask.note(&message)))
            };
            match (store.outage(), self.reported.get(name)) {
                (Some((length, cause)), None) if length > WORTH_AN_ALERT => {
                    let down = alert(format!("The replica {} cannot use {name}: {cause}", self.replica_name));
                    let raiser = self.raiser.clone();
                    self.reported
                        .insert(name, tokio::spawn(async move { raiser.raise_with_retries(down.into()).await }));
                }
                (None, Some(raising)) if raising.is_finished() => {
                    over.push((name, alert(format!("{name} answers again."))))
                }
                _ => {}
            }
        }
        over
    }
}

/// Ends each outage of PostgreSQL once a write succeeds.
async fn probe_postgres(db: Db) -> ! {
    loop {
        let needs_space = db.availability().worth_probing().await;
        if crate::store::sql::probe(&db, needs_space).await.is_ok() {
            db.availability().took_write(needs_space);
        }
        sleep(PROBE_EVERY).await;
    }
}

impl Actor for OutageActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        beside(ctx, probe_postgres(self.raiser.db.clone()));
        self.start_passes(ctx);
    }
}

takes_ticks!(OutageActor);

impl Periodic for OutageActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (over, redis, resolves) = (self.check_stores(), self.raiser.redis.clone(), self.resolves.clone());
        let work = async move {
            redis.probe().await;
            let mut resolved = Vec::new();
            for (store, alert) in over {
                resolved.extend(resolves.call(alert).await.ok().map(|_| store));
            }
            resolved
        };
        Box::pin(work.into_actor(self).map(|resolved, this, _| {
            this.reported.retain(|store, _| !resolved.contains(store));
            POLL
        }))
    }
}
