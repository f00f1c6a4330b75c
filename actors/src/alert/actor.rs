//! The AlertActor: takes alerts, runs each sink's lane, and watches the stores.

use std::{collections::HashSet, sync::Arc, time::Duration};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{Alerts, Notice, RaiseOutcome, outbox::run_lane, policy::Draft};
use crate::{Result, hint::POLL, supervise::Periodic};

/// A restart or a failover of a store is over sooner.
const OUTAGE_WORTH_AN_ALERT: Duration = Duration::from_secs(10);

pub(crate) struct AlertActor {
    alerts: Arc<Alerts>,
    /// Stores whose outage this replica has raised an alert about.
    reported: HashSet<&'static str>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Decide {
    pub draft: Draft,
    pub answer: Option<oneshot::Sender<Result<RaiseOutcome>>>,
}

impl AlertActor {
    pub fn new(alerts: Arc<Alerts>) -> Self {
        Self { alerts, reported: HashSet::new() }
    }

    /// Raises an alert for each new outage, and gives those that are over.
    fn watch_stores(&mut self) -> Vec<(&'static str, Draft)> {
        let shared = &self.alerts.shared;
        let mut over = Vec::new();
        for store in [Some(shared.db.availability()), shared.windows.availability()].into_iter().flatten() {
            let name = store.store;
            match store.outage() {
                Some((length, cause)) if length > OUTAGE_WORTH_AN_ALERT && self.reported.insert(name) => {
                    let message = format!("The replica {} cannot use {name}: {cause}", shared.settings.replica_name);
                    shared.raise(Notice::STORE_UNREACHABLE.about(name, shared.mask.note(&message)));
                }
                None if self.reported.contains(name) => {
                    let back = Notice::STORE_UNREACHABLE.about(name, format!("{name} answers again."));
                    over.push((name, Draft::checked(back, &shared.settings.alerts, &shared.mask)));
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
        for route in &self.alerts.shared.routes.all {
            // In a task of its own, or each message to this actor would poll every lane.
            let lane =
                tokio_util::task::AbortOnDropHandle::new(tokio::spawn(run_lane(self.alerts.clone(), route.clone())));
            ctx.spawn(lane.into_actor(self).map(|end, _, ctx| end.unwrap_or_else(|_| ctx.stop())));
        }
        self.repeat(ctx, Arc::default());
    }
}

impl Handler<Decide> for AlertActor {
    type Result = ();

    /// The decision runs to its end, also if the caller goes away.
    fn handle(&mut self, Decide { draft, answer }: Decide, _: &mut Context<Self>) {
        let alerts = self.alerts.clone();
        tokio::spawn(async move {
            let outcome = alerts.raise(Arc::new(draft)).await;
            alerts.shared.metrics.alerts.count(match outcome {
                Ok(RaiseOutcome::Accepted { .. }) => "accepted",
                Ok(RaiseOutcome::Duplicate) => "duplicate",
                Err(_) => "refused",
            });
            match (answer, outcome) {
                (Some(answer), outcome) => drop(answer.send(outcome)),
                (None, Err(error)) => tracing::error!(%error, "an alert of Soloist's own could not be raised"),
                (None, Ok(_)) => {}
            }
        });
    }
}

impl Periodic for AlertActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (alerts, over) = (self.alerts.clone(), self.watch_stores());
        let chores = async move {
            tokio::join!(alerts.shared.windows.probe(), alerts.catch_up(), alerts.store_counts());
            let mut resolved = Vec::new();
            for (store, draft) in over {
                resolved.extend(alerts.resolve(&draft).await.ok().map(|_| store));
            }
            resolved
        };
        Box::pin(chores.into_actor(self).map(|resolved, this, _| {
            this.reported.retain(|store| !resolved.contains(store));
            POLL
        }))
    }
}
