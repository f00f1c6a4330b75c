//! Gives each part what it uses, and starts the actors.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Builder, Coordinator, Counters, Handlers, HealthCheck, Metrics, PruneActor, Pruner, Stopper};
use crate::{
    alert::{AlertActor, Alerts, IncidentActor, OutageActor, OwnAlerts, SilenceActor, Silences, deployment_of},
    build::{BuildActor, BuildRunner, BuildWriter, Builds, CallerBuilds, sql::Owner},
    delivery::{Destination, Outbox, SinkActor, Sinks, Texts},
    event::{Feed, FeedActor},
    job::{JobRunner, Jobs, ReconcilerActor},
    lease::{HeartbeatActor, Presence, Room},
    publish::{Apps, Deployments, FreezeActor, Publishing, RegistryActor, sql::Claims},
    runtime::{Mailbox, Shutdown, Supervisor, Threads},
    store::{Db, Redis, StoreError, Subscribers, WakeupActor, Wakeups},
    token::{TokenActor, Tokens},
    value::{Error, Mask, Result},
    workspace::{Reconciliation, Workspaces},
};

const FUNCTIONS: &[&[&str]] = &[
    crate::store::sql::FUNCTIONS,
    crate::lease::sql::FUNCTIONS,
    crate::event::sql::FUNCTIONS,
    crate::token::sql::FUNCTIONS,
    crate::delivery::sql::FUNCTIONS,
    crate::alert::sql::FUNCTIONS,
    crate::job::sql::FUNCTIONS,
    crate::workspace::sql::FUNCTIONS,
    crate::build::sql::FUNCTIONS,
    crate::publish::sql::FUNCTIONS,
];

pub(super) async fn start(builder: Builder) -> Result<Coordinator> {
    let Builder { settings, orchestrator, sinks, mut jobs, provider } = builder;
    let (halt, shutdown, counters) = (CancellationToken::new(), Shutdown::default(), Counters::new());
    let (halts_on_drop, threads) = (halt.clone().drop_guard(), Threads::start(&halt).await?);
    let (runtime, work) = (&threads.actors.runtime, &threads.work);
    let (db, redis, mask) =
        (Db::new(&settings, FUNCTIONS, &threads)?, Redis::new(&settings, runtime)?, Mask::new(&settings.secrets)?);

    // Mailboxes come first, so that actors can be given each other's addresses.
    let (wakeup_box, heartbeat_box, alert_box) = (Mailbox::new(), Mailbox::new(), Mailbox::new());
    let (reconciler_box, build_box, registry_box, feed_box) =
        (Mailbox::new(), Mailbox::new(), Mailbox::new(), Mailbox::new());
    let (wakeups, heartbeat, (sinks, sink_boxes)) =
        (Wakeups(wakeup_box.address()), heartbeat_box.address(), Sinks::new(sinks));
    let (replica, name) = (settings.replica, settings.replica_name.clone());
    let presence =
        Presence { db: db.clone(), wakeups: wakeups.clone(), replica, name, draining: shutdown.draining.clone() };

    // Alerts.
    let (silence_box, incident_box) = (Mailbox::new(), Mailbox::new());
    let silences = Silences::new(db.clone(), wakeups.clone(), silence_box.address());
    let own = OwnAlerts {
        silences: silences.clone(),
        settings: settings.alerts.clone(),
        mask: mask.clone(),
        sinks: sinks.clone(),
        actor: alert_box.address(),
    };
    let outbox = outbox(&db, &own, Texts(settings.public_url.clone()), work, &counters);
    let destinations: Arc<[Arc<Destination>]> = (sink_boxes.iter())
        .map(|(config, mailbox)| {
            Destination::new(config.clone(), outbox.clone(), mailbox.address(), shutdown.released.clone(), runtime)
        })
        .collect();
    let alerts = Alerts::new(
        db.clone(),
        redis.clone(),
        destinations.clone(),
        own.clone(),
        incident_box.address(),
        counters.alerts.clone(),
        &threads,
    );

    // Jobs.
    if let Some((schedule, provider)) = provider {
        jobs.push((
            schedule,
            Arc::new(Reconciliation { db: db.clone(), wakeups: wakeups.clone(), mask: mask.clone(), provider }),
        ));
    }
    let job_runner = Arc::new(JobRunner {
        known: jobs.into_iter().map(|job| (job.0.name.clone(), job)).collect(),
        settings: settings.clone(),
        db: db.clone(),
        wakeups: wakeups.clone(),
        own: own.clone(),
        heartbeat: heartbeat.clone(),
        actor: reconciler_box.address(),
        shutdown: shutdown.clone(),
        work: work.clone(),
        outcomes: counters.job_runs.clone(),
        running: TaskTracker::new(),
    });

    // Builds and publishing.
    let (has_orchestrator, is_remote) =
        (orchestrator.is_some(), orchestrator.as_ref().is_some_and(|it| it.is_remote()));
    let builds = Builds {
        owner: Owner { replica, is_remote, seconds: settings.publish.terms.lease.0.as_secs_f64() },
        room: Room::new(if has_orchestrator { settings.publish.max_builds } else { 0 }, shutdown.draining.clone()),
        per_tenant: settings.publish.max_builds_per_tenant,
        actor: build_box.address(),
    };
    let writer =
        BuildWriter::new(&db, &wakeups, own.clone(), counters.builds.clone(), builds.per_tenant.is_some(), runtime);
    let build_runner = BuildRunner {
        orchestrator,
        settings: settings.publish.clone(),
        db: db.clone(),
        writer: writer.clone(),
        wakeups: wakeups.clone(),
        own: Arc::new(own),
        shutdown: shutdown.clone(),
        durations: counters.build_seconds.clone(),
    };
    let caller_builds = CallerBuilds {
        db: db.clone(),
        writer: writer.clone(),
        wakeups: wakeups.clone(),
        settings: settings.publish.clone(),
        mask: mask.clone(),
        durations: counters.build_seconds.clone(),
        released: shutdown.released.clone(),
    };
    let claims = Claims { db: db.clone(), builds: builds.clone(), wakeups: wakeups.clone() };
    let (registry, forwarder) = (Arc::new(registry_box.address()), threads.to_actors.clone());
    let publishing = Publishing {
        has_orchestrator,
        lease: settings.publish.terms.lease,
        db: db.clone(),
        registry,
        forwarder,
        outcomes: counters.publishes.clone(),
    };

    let token_box = Mailbox::new();
    let tokens = Tokens::new(db.clone(), wakeups.clone(), token_box.address(), settings.caller_names.clone());
    let feed = Feed::new(db.clone(), wakeups.clone(), shutdown.released.clone(), runtime);

    join_replicas(&presence, &job_runner, &redis).await?;

    // The supervision tree.
    let subscribers = Subscribers {
        builds: builds.actor.clone().recipient(),
        leases: heartbeat.clone().recipient(),
        jobs: reconciler_box.address().recipient(),
        alerts: alert_box.address().recipient(),
        silences: silence_box.address().recipient(),
        tokens: token_box.address().recipient(),
        events: feed_box.address().recipient(),
    };
    let (mut supervisor, actors, pruner) =
        (Supervisor::default(), &threads.actors, Pruner::new(&db, settings.retention));
    let renewer = HeartbeatActor::new(&db, &settings, presence.clone(), shutdown.released.clone());
    supervisor.start("heartbeat", &threads.heartbeat, heartbeat_box, renewer);
    supervisor.start("registry", actors, registry_box, RegistryActor::new(claims, writer, runtime));
    supervisor.start(
        "dispatcher",
        actors,
        build_box,
        BuildActor::new(builds.clone(), build_runner, heartbeat.clone(), work.clone()),
    );
    supervisor.start("reconciler", actors, reconciler_box, ReconcilerActor::new(job_runner.clone(), redis.clone()));
    supervisor.start(
        "alert",
        actors,
        alert_box,
        AlertActor::new(alerts.raiser.clone(), sinks.clone(), wakeups.clone()),
    );
    supervisor.start("silences", actors, silence_box, SilenceActor::new(&silences, incident_box.address().recipient()));
    supervisor.start("incidents", actors, incident_box, IncidentActor::new(&alerts));
    supervisor.start("outage", actors, Mailbox::new(), OutageActor::new(&alerts, settings.replica_name.clone()));
    supervisor.start("hints", actors, wakeup_box, WakeupActor::new(db.clone(), replica, subscribers));
    supervisor.start("freezes", actors, Mailbox::new(), FreezeActor::new(db.clone(), wakeups.clone()));
    supervisor.start("tokens", actors, token_box, TokenActor::new(&tokens));
    supervisor.start("events", actors, feed_box, FeedActor::new(&feed, sinks.of_events()));
    supervisor.start("prune", actors, Mailbox::new(), PruneActor::new(pruner.clone()));
    for ((_, mailbox), destination) in sink_boxes.into_iter().zip(&*destinations) {
        supervisor.start("sink", actors, mailbox, SinkActor::new(destination.clone()));
    }

    tokio::join!(tokens.loaded(), silences.refreshed());

    let handlers = Handlers {
        apps: Apps::new(db.clone(), wakeups.clone(), runtime),
        deployments: Deployments::new(db.clone(), wakeups.clone(), shutdown.released.clone(), runtime),
        workspaces: Workspaces::new(db.clone(), wakeups.clone(), runtime),
        jobs: Jobs { db: db.clone(), wakeups: wakeups.clone() },
        wakeups,
        silences,
        metrics: Metrics { db: db.clone(), counters, heartbeat, sinks },
        health: HealthCheck { db, redis, mask, replica, draining: shutdown.draining.clone(), supervisor },
        publishing,
        caller_builds,
        feed,
        tokens,
        alerts,
        presence,
        pruner,
    };
    let (drain, stop_grace, job_runs) = (settings.drain, settings.stop_grace, job_runner.running.clone());
    let stopper = Stopper { shutdown, drain, stop_grace, builds, job_runs, deliveries: outbox.attempts };
    Ok(Coordinator::new(handlers, stopper, settings.max_requests as usize, halts_on_drop))
}

fn outbox(db: &Db, own: &OwnAlerts, texts: Texts, work: &Handle, counters: &Counters) -> Outbox {
    let reporter = own.clone();
    Outbox {
        db: db.clone(),
        mask: own.mask.clone(),
        sinks: own.sinks.clone(),
        work: work.clone(),
        outcomes: counters.deliveries.clone(),
        attempts: TaskTracker::new(),
        failure_alert: Arc::new(move |sink, delivery, cause| reporter.for_failed_delivery(sink, delivery, cause)),
        deployment_of,
        texts,
        windows_ended: own.actor.clone().recipient(),
    }
}

/// Fails only if PostgreSQL refuses. The actors catch up with a store that is down.
async fn join_replicas(presence: &Presence, jobs: &JobRunner, redis: &Redis) -> Result<()> {
    match presence.db.prepare().await {
        // Presence comes before any build, or a peer would take this replica's builds for orphans.
        Ok(()) => drop(tokio::join!(presence.show(), jobs.register(), redis.probe())),
        Err(StoreError::Refused(cause)) => {
            return Err(Error::invalid(format!(
                "PostgreSQL refused: {cause}. Check database_url, and that its role may create the schema {}.",
                presence.db.namespace()
            )));
        }
        Err(_) => {}
    }
    Ok(())
}
