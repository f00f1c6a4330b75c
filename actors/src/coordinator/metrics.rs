//! Figures for Prometheus. No label names an app.

use std::{sync::atomic::AtomicU64, time::Duration};

use actix::Addr;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::timeout;

use super::Health;
use crate::{
    delivery::Sinks,
    lease::{GetMargins, HeartbeatActor},
    runtime::Outcomes,
    store::{Db, Stored},
    value::{Code, Error, Result},
};

/// A scrape must succeed while PostgreSQL is away.
const READ_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Counters {
    pub publishes: Outcomes,
    pub builds: Outcomes,
    pub alerts: Outcomes,
    pub deliveries: Outcomes,
    pub job_runs: Outcomes,
    pub build_seconds: Histogram,
}

impl Counters {
    pub fn new() -> Self {
        Self {
            publishes: Outcomes::new(&["accepted", "in_progress", "refused"]),
            builds: Outcomes::new(&["succeeded", "failed", "cancelled", "abandoned"]),
            alerts: Outcomes::new(&["accepted", "duplicate", "silenced", "refused"]),
            deliveries: Outcomes::new(&["delivered", "temporary_error", "permanent_error"]),
            job_runs: Outcomes::new(&["succeeded", "failed", "abandoned"]),
            build_seconds: Histogram::new(exponential_buckets(0.5, 2.0, 14)),
        }
    }
}

type Label = [(&'static str, String); 1];

fn counters(label: &'static str, values: impl Iterator<Item = (String, u64)>) -> Family<Label, Counter> {
    let family = Family::<Label, Counter>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name)]).inc_by(value);
    }
    family
}

fn gauges(label: &'static str, values: impl Iterator<Item = (String, f64)>) -> Family<Label, Gauge<f64, AtomicU64>> {
    let family = Family::<Label, Gauge<f64, AtomicU64>>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name)]).set(value);
    }
    family
}

/// Renders this replica's metrics in Prometheus's text format.
#[derive(Clone, Debug)]
pub struct GetMetrics;

pub(super) struct Metrics {
    pub db: Db,
    pub counters: Counters,
    pub heartbeat: Addr<HeartbeatActor>,
    pub sinks: Sinks,
}

impl Metrics {
    pub async fn render(&self, health: Health) -> Result<String> {
        let reads = async {
            Stored::Ok((
                crate::delivery::sql::outbox_depth(&self.db).await?,
                crate::job::sql::list_jobs(&self.db).await?,
                crate::event::sql::feed_size(&self.db).await?,
                crate::build::sql::queue_size(&self.db).await?,
                crate::alert::sql::incident_counts(&self.db).await?,
            ))
        };
        let stored = timeout(READ_LIMIT, reads).await.ok().and_then(Result::ok);
        let margins = self.heartbeat.send(GetMargins).timeout(READ_LIMIT).await.unwrap_or_default();

        let (metrics, outcomes) = (&self.counters, |outcomes: &Outcomes| counters("outcome", outcomes.counts()));
        let mut registry = Registry::with_prefix("soloist");
        registry.register("publishes", "Publish requests", outcomes(&metrics.publishes));
        registry.register("builds", "Builds whose end this replica recorded", outcomes(&metrics.builds));
        registry.register("build_duration_seconds", "How long builds ran", metrics.build_seconds.clone());
        registry.register("alerts", "Alerts raised", outcomes(&metrics.alerts));
        registry.register("deliveries", "Attempts to deliver an alert or an event", outcomes(&metrics.deliveries));
        registry.register("job_runs", "Job runs", outcomes(&metrics.job_runs));

        let (leases, margin) = (margins.len(), margins.iter().min());
        registry.register("leases", "Builds and job runs that this replica holds", ConstGauge::new(leases as i64));
        let margin = ConstGauge::new(margin.map_or(f64::INFINITY, |margin| margin.as_secs_f64()));
        registry.register("lease_margin_seconds", "The least time that a held lease has left", margin);

        let stores = [("postgres", Some(health.postgres)), ("redis", health.redis)];
        let stores = stores.into_iter().filter_map(|(name, store)| Some((name.to_owned(), f64::from(store?.up))));
        registry.register("store_up", "Whether a store answers", gauges("store", stores));
        let restarts = health.actors.into_iter().map(|(name, actor)| (name, actor.restarts));
        registry.register("actor_restarts", "Restarts after a stop or a panic", counters("actor", restarts));

        if let Some((mut depths, jobs, feed, queue, incidents)) = stored {
            registry.register(
                "incidents_firing",
                "Incidents that fire, silenced ones included",
                ConstGauge::new(incidents.firing),
            );
            registry.register("silences_active", "Silences that hold now", ConstGauge::new(incidents.silences));
            registry.register(
                "queue_depth",
                "Deployments that hold their app and have not started",
                ConstGauge::new(queue.depth as i64),
            );
            let oldest = ConstGauge::new(queue.oldest_seconds);
            registry.register(
                "queue_oldest_wait_seconds",
                "The age of the oldest deployment that waits for room",
                oldest,
            );
            registry.register("events", "Events written, on all replicas", ConstCounter::new(feed.events));
            let lag = ConstGauge::new(feed.lag_seconds);
            registry.register("event_lag_seconds", "The age of the oldest event that readers cannot see yet", lag);
            self.sinks.iter().for_each(|sink| *depths.entry(sink.name.to_string()).or_default() += 0.0);
            registry.register(
                "outbox_depth",
                "Deliveries still to make, on all replicas",
                gauges("sink", depths.into_iter()),
            );
            let lags =
                jobs.iter().filter(|job| job.paused.is_none()).map(|job| (job.name.to_string(), job.lag_seconds));
            registry.register(
                "job_lag_seconds",
                "The age of a job's oldest window that is not done",
                gauges("name", lags),
            );
        }
        let mut text = String::new();
        encode(&mut text, &registry).map_err(|error| Error::new(Code::Internal, error.to_string()))?;
        Ok(text)
    }
}
