//! The AlertActor: takes alerts, runs each sink's lane, and watches the stores.

use std::{collections::HashMap, sync::Arc, time::Duration};

use actix::prelude::*;
use tokio::{sync::oneshot, task::JoinHandle};
use uuid::Uuid;

use super::{Alerts, Notice, RaiseOutcome, policy::Draft};
use crate::{Result, hint::POLL, supervise::Periodic};

/// A restart or a failover of a store is over sooner.
const OUTAGE_WORTH_AN_ALERT: Duration = Duration::from_secs(10);

pub(crate) struct AlertActor {
    alerts: Arc<Alerts>,
    /// Stores whose outage this replica has raised an alert about.
    reported: HashMap<&'static str, JoinHandle<()>>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Decide {
    pub draft: Draft,
    pub answer: Option<oneshot::Sender<Result<RaiseOutcome>>>,
}

impl AlertActor {
    pub fn new(alerts: Arc<Alerts>) -> Self {
        Self { alerts, reported: HashMap::new() }
    }

    /// Raises an alert for each new outage, and gives those that are over.
    fn watch_stores(&mut self) -> Vec<(&'static str, Draft)> {
        let shared = &self.alerts.shared;
        let mut over = Vec::new();
        for store in [Some(shared.db.availability()), shared.windows.availability()].into_iter().flatten() {
            let name = store.store;
            let draft = |message: &str| {
                Draft::own(
                    Notice::STORE_UNREACHABLE.about(name, shared.mask.note(message)),
                    &shared.settings.alerts,
                    &shared.mask,
                )
            };
            match (store.outage(), self.reported.get(name)) {
                (Some((length, cause)), None) if length > OUTAGE_WORTH_AN_ALERT => {
                    let down =
                        draft(&format!("The replica {} cannot use {name}: {cause}", shared.settings.replica_name));
                    self.reported.insert(name, tokio::spawn(self.alerts.clone().insist(down.into())));
                }
                (None, Some(raising)) if raising.is_finished() => {
                    over.push((name, draft(&format!("{name} answers again."))))
                }
                _ => {}
            }
        }
        over
    }
}

impl Actor for AlertActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        for lane in &self.alerts.lanes {
            // In a task of its own, or each message to this actor would poll every lane.
            let lane = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(lane.clone().run()));
            ctx.spawn(lane.into_actor(self).map(|end, _, ctx| end.unwrap_or_else(|_| ctx.stop())));
        }
        self.repeat(ctx, Arc::default());
    }
}

impl Handler<Decide> for AlertActor {
    type Result = ();

    /// The decision runs to its end, also if the caller goes away.
    fn handle(&mut self, Decide { draft, answer }: Decide, _: &mut Context<Self>) {
        let (alerts, draft) = (self.alerts.clone(), Arc::new(draft));
        match answer {
            Some(answer) => tokio::spawn(async move { drop(answer.send(alerts.raise(draft).await)) }),
            None => tokio::spawn(alerts.insist(draft)),
        };
    }
}

/// Another replica has resolved this key.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Forget(pub Uuid);

impl Handler<Forget> for AlertActor {
    type Result = ();

    fn handle(&mut self, Forget(key): Forget, _: &mut Context<Self>) {
        self.alerts.memory.lock().resolve(key);
    }
}

impl Periodic for AlertActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (alerts, over) = (self.alerts.clone(), self.watch_stores());
        let chores = async move {
            tokio::join!(alerts.shared.windows.probe(), alerts.catch_up(), alerts.store_counts());
            let mut resolved = Vec::new();
            for (store, draft) in over {
                resolved.extend(alerts.resolves.call(draft).await.ok().map(|_| store));
            }
            resolved
        };
        Box::pin(chores.into_actor(self).map(|resolved, this, _| {
            this.reported.retain(|store, _| !resolved.contains(store));
            POLL
        }))
    }
}
