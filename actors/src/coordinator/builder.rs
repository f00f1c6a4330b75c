//! Collects what the user supplies to a coordinator.

use std::{collections::HashSet, sync::Arc};

use super::{Coordinator, start};
use crate::{
    build::Orchestrator,
    delivery::{Sink, SinkConfig, SinkFilter},
    job::{Job, Schedule},
    value::{Error, Name, Period, Result, Settings, Severity, Trusted},
    workspace::SandboxProvider,
};

/// A coordinator that has not started yet.
pub struct Builder {
    pub(super) settings: Settings,
    pub(super) orchestrator: Option<Arc<dyn Orchestrator>>,
    pub(super) sinks: Vec<SinkConfig>,
    pub(super) jobs: Vec<(Schedule, Arc<dyn Job>)>,
    pub(super) provider: Option<(Schedule, Arc<dyn SandboxProvider>)>,
}

impl Coordinator {
    pub fn builder(settings: Settings) -> Builder {
        Builder { settings, orchestrator: None, sinks: Vec::new(), jobs: Vec::new(), provider: None }
    }
}

impl Builder {
    /// Without one, a publish is refused.
    pub fn orchestrator(mut self, orchestrator: impl Orchestrator) -> Self {
        self.orchestrator = Some(Arc::new(orchestrator));
        self
    }

    /// Adds a sink for alerts of `min_severity` or graver. Without any, alerts go to the log.
    pub fn sink(self, name: Name, min_severity: Severity, sink: impl Sink) -> Self {
        self.filtered_sink(name, SinkFilter { min_severity, ..SinkFilter::default() }, sink)
    }

    /// Adds a sink for the alerts and events that fit `filter`.
    pub fn filtered_sink(mut self, name: Name, filter: SinkFilter, sink: impl Sink) -> Self {
        self.sinks.push(SinkConfig { name, filter, sink: Arc::new(sink) });
        self
    }

    pub fn job(mut self, schedule: Schedule, job: impl Job) -> Self {
        self.jobs.push((schedule, Arc::new(job)));
        self
    }

    /// Adds the job `reconcile`, which keeps workspaces in step with the provider's sandboxes.
    pub fn reconcile(mut self, every: Period, provider: impl SandboxProvider) -> Self {
        self.provider = Some((Schedule::new(Name::trusted("reconcile".into()), every), Arc::new(provider)));
        self
    }

    /// Refuses bad settings, without touching a store.
    pub fn validate(&self) -> Result<()> {
        self.settings.validate()?;
        let schedules = || self.jobs.iter().map(|job| &job.0).chain(self.provider.iter().map(|provider| &provider.0));
        schedules().try_for_each(Schedule::validate)?;
        distinct("jobs", schedules().map(|schedule| &schedule.name))?;
        distinct("sinks", self.sinks.iter().map(|sink| &sink.name))
    }

    /// Starts the actors on threads of their own.
    ///
    /// A store that is down does not stop the start; a database that refuses the login does.
    pub async fn start(self) -> Result<Coordinator> {
        self.validate()?;
        start(self).await
    }
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::invalid(format!("Two {what} have the name {name}. Rename one."))),
        None => Ok(()),
    }
}
