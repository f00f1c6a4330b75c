//! Puts a coordinator together and starts it.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use tokio_util::sync::CancellationToken;

use crate::{
    Coordinator, Error, Job, Name, Orchestrator, Period, Result, SandboxProvider, Schedule, Settings, Severity, Sink,
    alert::{self, AlertActor, Alerts, Routes},
    availability::StoreError,
    coordinator::Core,
    heartbeat::{self, HeartbeatActor},
    hint::{self, HintActor},
    metrics::Metrics,
    output::Mask,
    postgres::{self, Db},
    prune::PruneActor,
    publish::{self, Builds, DispatcherActor, Registry},
    reconcile::{self, Jobs, ReconcilerActor, Reconciliation},
    shared::Shared,
    supervise::Supervisor,
    text::Trusted,
    threads::Threads,
    window_claim::WindowClaims,
};

const ROUTINES: &[&[&str]] =
    &[postgres::ROUTINES, hint::ROUTINES, heartbeat::ROUTINES, alert::ROUTINES, publish::ROUTINES, reconcile::ROUTINES];

/// A coordinator that has not started yet.
pub struct Builder {
    settings: Settings,
    orchestrator: Option<Arc<dyn Orchestrator>>,
    sinks: Vec<(Name, Severity, Arc<dyn Sink>)>,
    jobs: Vec<(Schedule, Arc<dyn Job>)>,
    provider: Option<(Schedule, Arc<dyn SandboxProvider>)>,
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
    pub fn sink(mut self, name: Name, min_severity: Severity, sink: impl Sink) -> Self {
        self.sinks.push((name, min_severity, Arc::new(sink)));
        self
    }

    pub fn job(mut self, schedule: Schedule, job: impl Job) -> Self {
        self.jobs.push((schedule, Arc::new(job)));
        self
    }

    /// Adds the job `reconcile`, which keeps workspaces in step with the provider's sandboxes.
    pub fn reconcile(mut self, every: Period, provider: impl SandboxProvider) -> Self {
        self.provider =
            Some((Schedule { name: Name::trusted("reconcile".into()), every, catch_up: false }, Arc::new(provider)));
        self
    }

    /// Refuses bad settings, without touching a store.
    pub fn validate(&self) -> Result<()> {
        self.settings.validate()?;
        let schedules = || self.jobs.iter().map(|job| &job.0).chain(self.provider.iter().map(|provider| &provider.0));
        schedules().try_for_each(Schedule::validate)?;
        distinct("jobs", schedules().map(|schedule| &schedule.name))?;
        distinct("sinks", self.sinks.iter().map(|sink| &sink.0))
    }

    /// Starts the actors on threads of their own.
    ///
    /// A store that is down does not stop the start; a database that refuses the login does.
    pub async fn start(mut self) -> Result<Coordinator> {
        self.validate()?;
        let halt = CancellationToken::new();
        let guard = halt.clone().drop_guard();
        let shared = Arc::new(share(self.settings, Routes::new(self.sinks), Threads::start(&halt).await?)?);
        if let Some((schedule, provider)) = self.provider {
            self.jobs.push((
                schedule,
                Arc::new(Reconciliation { db: shared.db.clone(), mask: shared.mask.clone(), provider }),
            ));
        }
        let builds = Builds::new(shared.clone(), self.orchestrator);
        let (alerts, jobs) = (Alerts::new(shared.clone()), Jobs::new(shared.clone(), self.jobs));
        match shared.db.prepare().await {
            // Presence comes first, or a peer would take this replica's builds for orphans.
            Ok(()) => drop(tokio::join!(heartbeat::beat(&shared, &[]), jobs.register(), shared.windows.probe())),
            Err(StoreError::Refused(cause)) => {
                return Err(Error::invalid(format!(
                    "PostgreSQL refused: {cause}. Check database_url, and that its role may create the schema {}.",
                    shared.settings.namespace
                )));
            }
            Err(_) => {}
        }

        let (supervisor, Threads { actors, heartbeat, .. }) = (Supervisor::default(), &shared.threads);
        let _ = shared.alert_actor.set(supervisor.start("alert", actors, &alerts, AlertActor::new));
        supervisor.start("heartbeat", heartbeat, &shared, HeartbeatActor::new);
        supervisor.start("dispatcher", actors, &builds, DispatcherActor);
        supervisor.start("reconciler", actors, &jobs, ReconcilerActor::new);
        supervisor.start("hints", actors, &shared, HintActor);
        supervisor.start("prune", actors, &shared, PruneActor::new);
        Ok(Coordinator::new(Core { publishers: Registry::new(builds), alerts, jobs, supervisor, shared }, guard))
    }
}

fn share(settings: Settings, routes: Routes, threads: Threads) -> Result<Shared> {
    Ok(Shared {
        db: Db::new(&settings, ROUTINES, &threads)?,
        windows: WindowClaims::new(&settings, &threads.actors.runtime)?,
        mask: Mask::new(&settings.secrets)?,
        hints: Default::default(),
        leases: Default::default(),
        metrics: Metrics::new(),
        alert_actor: OnceLock::new(),
        draining: CancellationToken::new(),
        stopping: CancellationToken::new(),
        interrupted: CancellationToken::new(),
        released: CancellationToken::new(),
        routes,
        threads,
        settings,
    })
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::invalid(format!("Two {what} have the name {name}. Rename one."))),
        None => Ok(()),
    }
}
