//! Figures for Prometheus. No label names an app.

use std::{collections::BTreeMap, sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    Code, Error, JobState,
    health::health,
    request::{Quota, request},
};

/// A scrape must succeed while PostgreSQL is away.
const READ_LIMIT: Duration = Duration::from_secs(2);

/// A counter for each outcome. All start at zero, so that a rule sees the first increase.
pub(crate) struct Outcomes(Vec<(&'static str, Counter)>);

impl Outcomes {
    fn new(names: &[&'static str]) -> Self {
        Self(names.iter().map(|name| (*name, Counter::default())).collect())
    }

    pub fn count(&self, outcome: &str) {
        if let Some((_, counter)) = self.0.iter().find(|(name, _)| *name == outcome) {
            counter.inc();
        }
    }

    fn family(&self) -> Counters {
        counters("outcome", self.0.iter().map(|(name, counter)| ((*name).to_owned(), counter.get())))
    }
}

pub(crate) struct Metrics {
    pub publishes: Outcomes,
    pub builds: Outcomes,
    pub alerts: Outcomes,
    pub deliveries: Outcomes,
    pub job_runs: Outcomes,
    pub build_seconds: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            publishes: Outcomes::new(&["accepted", "in_progress", "refused"]),
            builds: Outcomes::new(&["succeeded", "failed", "cancelled", "abandoned"]),
            alerts: Outcomes::new(&["accepted", "duplicate", "refused"]),
            deliveries: Outcomes::new(&["delivered", "temporary_error", "permanent_error"]),
            job_runs: Outcomes::new(&["succeeded", "failed", "abandoned"]),
            build_seconds: Histogram::new(exponential_buckets(0.5, 2.0, 14)),
        }
    }
}

type Label = [(&'static str, String); 1];
type Counters = Family<Label, Counter>;

fn counters(label: &'static str, values: impl Iterator<Item = (String, u64)>) -> Counters {
    let family = Counters::default();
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

request!(GetMetrics => String, quota: |_| Quota::Unlimited, |self, core| {
    let (shared, metrics) = (&core.shared, &core.shared.metrics);
    let reads = async {
        let depths = shared.db.one::<BTreeMap<String, f64>>("outbox_depth", &[]).await?;
        crate::availability::Stored::Ok((depths, shared.db.list::<JobState>("list_jobs", &[&None::<&str>]).await?))
    };
    let stored = tokio::time::timeout(READ_LIMIT, reads).await.ok().and_then(Result::ok);

    let mut registry = Registry::with_prefix("soloist");
    registry.register("publishes", "Publish requests", metrics.publishes.family());
    registry.register("builds", "Builds whose end this replica recorded", metrics.builds.family());
    registry.register("build_duration_seconds", "How long builds ran", metrics.build_seconds.clone());
    registry.register("alerts", "Alerts raised", metrics.alerts.family());
    registry.register("deliveries", "Attempts to deliver an alert", metrics.deliveries.family());
    registry.register("job_runs", "Job runs", metrics.job_runs.family());

    let (leases, margin) = shared.leases.margin();
    registry.register("leases", "Builds and job runs that this replica holds", ConstGauge::new(leases as i64));
    let margin = ConstGauge::new(margin.map_or(f64::INFINITY, |margin| margin.as_secs_f64()));
    registry.register("lease_margin_seconds", "The least time that a held lease has left", margin);

    let health = health(core);
    let stores = [("postgres", Some(health.postgres)), ("redis", health.redis)];
    let stores = stores.into_iter().filter_map(|(name, store)| Some((name.to_owned(), f64::from(store?.up))));
    registry.register("store_up", "Whether a store answers", gauges("store", stores));
    let restarts = health.actors.into_iter().map(|(name, actor)| (name, actor.restarts));
    registry.register("actor_restarts", "Restarts after a stop or a panic", counters("actor", restarts));

    if let Some((mut depths, jobs)) = stored {
        shared.routes.all.iter().for_each(|route| *depths.entry(route.name.to_string()).or_default() += 0.0);
        registry.register("outbox_depth", "Deliveries still to make, on all replicas", gauges("sink", depths.into_iter()));
        let lags = jobs.iter().filter(|job| job.paused.is_none()).map(|job| (job.name.to_string(), job.lag_seconds));
        registry.register("job_lag_seconds", "The age of a job's oldest window that is not done", gauges("name", lags));
    }
    let mut text = String::new();
    encode(&mut text, &registry).map_err(|error| Error::new(Code::Internal, error.to_string()))?;
    Ok(text)
});
