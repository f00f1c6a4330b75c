//! Answers the requests about alerts.

use std::{sync::Arc, time::Duration};

use tokio::sync::oneshot;
use uuid::Uuid;

use actix::Addr;

use super::{
    Alert, AlertActor, Change, Decide, IncidentActor, ListAlerts, NewAlert, OwnAlert, OwnAlerts, PrometheusAlert,
    Raise, RaiseOutcome, Raiser, Resolve, ResolveOutcome, RetryDeliveries, SinkAnswer, Store, TestSink, sql,
};
use crate::{
    delivery::Destination,
    runtime::{Forwarder, Outcomes, Threads},
    store::{Batcher, Db, Redis, Wakeups},
    value::{Error, Name, Page, Result, Retry},
};

pub(crate) struct Alerts {
    pub raiser: Arc<Raiser>,
    pub(super) resolves: Batcher<sql::Resolves>,
    pub(super) own: OwnAlerts,
    actor: Arc<Addr<AlertActor>>,
    forwarder: Arc<Forwarder>,
}

impl Alerts {
    pub fn new(
        db: Db,
        redis: Redis,
        destinations: Arc<[Arc<Destination>]>,
        own: OwnAlerts,
        incidents: Addr<IncidentActor>,
        outcomes: Outcomes,
        threads: &Threads,
    ) -> Self {
        let (runtime, actor, silences) = (&threads.actors.runtime, own.actor.clone(), own.silences.clone());
        let records = Batcher::start(
            sql::Records { db: db.clone(), destinations: destinations.clone(), silences: silences.clone() },
            runtime,
        );
        let windows = Batcher::start(sql::FindWindows { db: db.clone(), silences: silences.clone() }, runtime);
        let resolves =
            Batcher::start(sql::Resolves { db: db.clone(), sinks: own.sinks.clone(), actor: actor.clone() }, runtime);
        let raiser =
            Arc::new(Raiser { db, redis, destinations, records, windows, actor, incidents, silences, outcomes });
        Self { actor: Arc::new(own.actor.clone()), raiser, resolves, own, forwarder: threads.to_actors.clone() }
    }

    fn prepare(&self, raise: Raise) -> Result<NewAlert> {
        NewAlert::new(raise, &self.own.settings, &self.own.mask, self.raiser.db.clock().now())
    }

    pub async fn raise(&self, raise: Raise) -> Result<RaiseOutcome> {
        let mut alert = self.prepare(raise)?;
        // An alert that reaches no sink holds no window.
        if !self.own.sinks.iter().any(|sink| alert.goes_to(sink)) {
            alert.window = Duration::ZERO;
        }
        let (answer, answered) = oneshot::channel();
        self.forwarder.forward(&self.actor, Decide { alert, answer: Some(answer) });
        answered.await.unwrap_or_else(|_| Err(Error::interrupted()))
    }

    /// It needs PostgreSQL: a resolve that was sent past the outbox could overtake its alert.
    pub async fn resolve(&self, resolve: Resolve) -> Result<ResolveOutcome> {
        let Resolve { name, subject, message, labels, ended_at, .. } = resolve;
        let alert = self.prepare(Raise { subject, message, labels, started_at: ended_at, ..Raise::new(name) })?;
        Ok(self.resolves.call(alert).await?)
    }

    pub async fn take(&self, alert: PrometheusAlert) -> Result<()> {
        match alert.into_change(self.raiser.db.clock().known(), &self.own.mask)? {
            Change::Fires(raise) => self.raise(raise).await.map(drop),
            Change::Ends(resolve) => self.resolve(resolve).await.map(drop),
        }
    }

    pub async fn list(&self, list: ListAlerts) -> Result<Page<Alert>> {
        let (before, rows) = (list.paging.position()?.unwrap_or(Uuid::max()), list.paging.rows()?);
        Ok(list
            .paging
            .page(sql::list_alerts(&self.raiser.db, &list, before, rows).await?, |alert| alert.id.to_string()))
    }

    fn destination(&self, name: &Name) -> Result<&Arc<Destination>> {
        self.raiser.destinations.iter().find(|destination| destination.config.name == *name).ok_or_else(|| {
            let known: Vec<&str> = self.own.sinks.iter().map(|sink| sink.name.as_str()).collect();
            Error::not_found(format!("There is no sink {name}. Choose one of: {}.", known.join(", ")))
        })
    }

    pub async fn retry(&self, request: RetryDeliveries, by: &str, wakeups: &Wakeups) -> Result<Retry> {
        let sinks = match (&request.sink, request.alert) {
            (Some(sink), _) => vec![self.destination(sink)?.config.name.as_str()],
            (None, Some(_)) => self.own.sinks.iter().map(|sink| sink.name.as_str()).collect(),
            (None, None) => {
                return Err(Error::invalid("Name the alert or the sink whose failed deliveries are to be sent again."));
            }
        };
        let (mut retry, mut next) =
            (Retry { alert: request.alert, sink: request.sink.clone(), retried: 0, outdated: 0 }, Some(Uuid::nil()));
        while let Some(after) = next {
            let step = sql::retry_deliveries(&self.raiser.db, &request, &sinks, after, by).await?.ok_or_else(|| {
                Error::not_found(format!(
                    "There is no alert {}. List the alerts to see their ids.",
                    request.alert.unwrap_or_default()
                ))
            })?;
            (retry.retried, retry.outdated, next) =
                (retry.retried + step.retried, retry.outdated + step.outdated, step.after);
            self.own.sinks.wake();
            wakeups.wrote_events();
        }
        tracing::info!(by, alert = ?request.alert, ?sinks, retry.retried, "failed deliveries retried");
        Ok(retry)
    }

    pub async fn test_sink(&self, TestSink(name): TestSink) -> Result<SinkAnswer> {
        let destination = self.destination(&name)?;
        let alert =
            self.own.prepare(OwnAlert::SINK_TEST.about("", "This is a test of the sink. Nothing is wrong.".into()));
        let result = destination.clone().send_directly(alert.notification(self.raiser.db.clock().now())).await;
        Ok(SinkAnswer {
            delivered: result.is_ok(),
            answer: self.own.mask.summary(&result.unwrap_or_else(|error| error.to_string())),
        })
    }

    /// Stores what is only in memory, for as long as PostgreSQL takes it.
    pub async fn flush(&self) {
        while self.raiser.actor.send(Store).await.unwrap_or(false) {}
    }
}
