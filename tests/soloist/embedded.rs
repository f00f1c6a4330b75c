//! The same promises through actor messages alone, with several coordinators in one process.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use futures_util::future::join_all;
use soloist_actors::*;
use tokio::sync::Semaphore;

use crate::support::{World, json, servers::run, until};

#[derive(Clone)]
struct Gated {
    builds: Arc<AtomicUsize>,
    gate: Arc<Semaphore>,
}

#[async_trait]
impl Orchestrator for Gated {
    async fn build(&self, build: Build) -> BuildEnd {
        self.builds.fetch_add(1, SeqCst);
        assert!(build.deployment.params.get("panic").is_none(), "asked to panic");
        build.log.write(b"building\n");
        match build.stop.run_until_cancelled(self.gate.acquire()).await {
            Some(pass) => pass.unwrap().forget(),
            None => return BuildEnd::Cancelled,
        }
        BuildEnd::Succeeded { url: None }
    }
}

fn gated(passes: usize) -> Gated {
    Gated { builds: Arc::default(), gate: Arc::new(Semaphore::new(passes)) }
}

fn settings(world: &World) -> Settings {
    Settings { namespace: world.namespace.clone(), retention: Period::days(1), ..Settings::new(&world.database_url) }
}

async fn start(world: &World, orchestrator: &Gated) -> Coordinator {
    Coordinator::builder(settings(world)).orchestrator(orchestrator.clone()).start().await.unwrap()
}

fn publish(app: &str, spec: serde_json::Value) -> Publish {
    Publish { spec: serde_json::from_value(spec).unwrap(), ..Publish::new(app.parse().unwrap(), "test") }
}

async fn end(coordinator: &Coordinator, outcome: &PublishOutcome) -> Deployment {
    coordinator.send(GetDeployment { id: outcome.deployment().id, wait: Period::secs(60) }).await.unwrap()
}

#[actix::test]
async fn b1_b2_nine_messages_to_three_coordinators_build_once_for_200_rounds() {
    let (world, orchestrator) = (World::new(), gated(0));
    let coordinators = join_all([(); 3].map(|()| start(&world, &orchestrator))).await;
    let addresses: Vec<_> =
        coordinators.iter().map(|coordinator| coordinator.address().recipient::<Publish>()).collect();
    for round in 0..200 {
        let sends = addresses
            .iter()
            .cycle()
            .take(9)
            .map(|address| address.send(publish(&format!("app-{}", round / 2), json!({}))));
        let outcomes: Vec<_> = join_all(sends).await.into_iter().map(|outcome| outcome.unwrap().unwrap()).collect();
        assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, PublishOutcome::Accepted(_))).count(), 1);
        assert!(outcomes.iter().all(|outcome| outcome.deployment().id == outcomes[0].deployment().id));
        orchestrator.gate.add_permits(1);
        assert_eq!(end(&coordinators[round % 3], &outcomes[0]).await.status, Status::Succeeded);
        assert_eq!(orchestrator.builds.load(SeqCst), round + 1);
    }
}

#[actix::test]
async fn b3_a_dropped_coordinators_claim_is_taken_after_its_lease() {
    let (world, orchestrator) = (World::new(), gated(0));
    let (a, b) = (start(&world, &orchestrator).await, start(&world, &orchestrator).await);
    let old = a.send(publish("shop", json!({}))).await.unwrap();
    drop(a);
    assert!(matches!(b.send(publish("shop", json!({}))).await, Ok(PublishOutcome::InProgress { .. })));
    world.sql("UPDATE leases SET expires_at = expires_at - interval '10 minutes'").await;
    assert!(
        matches!(b.send(publish("shop", json!({}))).await, Ok(PublishOutcome::Accepted(new)) if new.error.is_none())
    );
    assert_eq!(end(&b, &old).await.status, Status::Abandoned);
}

#[actix::test]
async fn queue_cancel_freeze_rollback_and_delete_are_messages_too() {
    let (world, orchestrator) = (World::new(), gated(0));
    let soloist = start(&world, &orchestrator).await;
    let (app, by): (AppId, _) = ("shop".parse().unwrap(), || "test".to_owned());
    let holder = soloist.send(publish("shop", json!({ "sequence": 5 }))).await.unwrap();
    let v1 = soloist.send(publish("shop", json!({ "revision": "v1", "if_busy": "queue" }))).await.unwrap();
    assert_eq!(soloist.send(publish("shop", json!({ "sequence": 4 }))).await.unwrap_err().code, Code::StaleSequence);
    assert_eq!(soloist.send(DeleteApp(app.clone())).await.unwrap_err().code, Code::AppBusy);
    soloist.send(Cancel { force: true, ..Cancel::new(holder.deployment().id, by()) }).await.unwrap();
    assert_eq!(end(&soloist, &holder).await.status, Status::Cancelled);
    orchestrator.gate.add_permits(3);
    end(&soloist, &v1).await;
    end(&soloist, &soloist.send(publish("shop", json!({ "revision": "v2" }))).await.unwrap()).await;
    let rollback = Rollback::new(app.clone(), by());
    soloist.send(Freeze::new(app.clone(), by())).await.unwrap();
    assert_eq!(soloist.send(rollback.clone()).await.unwrap_err().code, Code::AppFrozen);
    soloist.send(Unfreeze(app.clone())).await.unwrap();
    let back = end(&soloist, &soloist.send(rollback).await.unwrap()).await;
    assert_eq!(back.revision, v1.deployment().revision);
    let log = soloist.send(ReadLog::new(back.id, LogFrom::After(0))).await.unwrap();
    assert!(log.text() == "building\n" && log.is_end());
    soloist.send(DeleteApp(app.clone())).await.unwrap();
    assert_eq!(soloist.send(GetApp(app)).await.unwrap_err().code, Code::NotFound);
}

#[derive(Default)]
struct PanicsOnce(AtomicUsize);

#[async_trait]
impl Sink for PanicsOnce {
    async fn deliver(&self, _: &Notification) -> Result<String, SinkError> {
        assert!(self.0.fetch_add(1, SeqCst) > 0, "asked to panic");
        Ok(String::new())
    }
}

#[async_trait]
impl Job for PanicsOnce {
    async fn run(&self, run: JobRun) -> Result<(), String> {
        assert!(self.0.fetch_add(1, SeqCst) > 0, "asked to panic");
        run.output.write(run.key.as_bytes());
        Ok(())
    }
}

#[actix::test]
async fn a_panic_in_an_orchestrator_a_sink_or_a_job_fails_only_that_attempt() {
    let world = World::new();
    let schedule = Schedule { catch_up: true, ..Schedule::new("meter".parse().unwrap(), Period::days(300)) };
    let builder =
        Coordinator::builder(settings(&world)).orchestrator(gated(1)).job(schedule.clone(), PanicsOnce::default());
    let soloist = builder.sink("ops".parse().unwrap(), Severity::P3, PanicsOnce::default()).start().await.unwrap();
    for (params, status) in [(json!({ "panic": "" }), Status::Failed), (json!({}), Status::Succeeded)] {
        assert_eq!(
            end(&soloist, &soloist.send(publish("shop", json!({ "params": params }))).await.unwrap()).await.status,
            status
        );
    }
    until("the alert is delivered at the second attempt", async || {
        let alerts = soloist.send(ListAlerts::default()).await.unwrap().items;
        alerts[0]
            .deliveries
            .iter()
            .any(|delivery| delivery.status == DeliveryStatus::Delivered && delivery.attempts == 2)
    })
    .await;
    until("the window is run again", async || {
        let runs = soloist.send(ListRuns::new(schedule.name.clone())).await.unwrap().items;
        runs.iter().map(|run| run.status).eq([RunStatus::Succeeded, RunStatus::Failed])
            && runs[0].output.contains(":meter:")
    })
    .await;
    assert!(soloist.send(GetHealth).await.unwrap().ready);
}

#[actix::test]
async fn pruning_keeps_the_live_and_the_previous_release_and_what_is_running() {
    let (world, orchestrator) = (World::new(), gated(4));
    let soloist = start(&world, &orchestrator).await;
    let keyed = |revision: &str| Publish {
        idempotency_key: revision.parse().ok(),
        ..publish("shop", json!({ "revision": revision }))
    };
    for revision in ["v1", "v2", "v3", "v4"] {
        end(&soloist, &soloist.send(keyed(revision)).await.unwrap()).await;
    }
    soloist.send(publish("shop", json!({ "revision": "v5" }))).await.unwrap();
    until("it has a log", async || world.count("logs").await == 5).await;
    soloist.send(Prune).await.unwrap();
    assert_eq!((world.count("deployments").await, world.count("idempotency_keys").await), (5, 4));
    world.sql("UPDATE deployments SET created_at = created_at - interval '25 hours', finished_at = finished_at - interval '25 hours'").await;
    world.sql("UPDATE idempotency_keys SET created_at = created_at - interval '25 hours'").await;
    soloist.send(Prune).await.unwrap();
    assert_eq!(world.sql("SELECT revision FROM deployments ORDER BY 1").await, ["v3", "v4", "v5"]);
    assert_eq!((world.count("logs").await, world.count("idempotency_keys").await), (3, 0));
}

#[actix::test]
async fn retention_cuts_no_window_and_bookkeeping_drains_away() {
    let (world, redis) = (World::new(), crate::support::Redis::start().await);
    let settings = Settings { redis_url: Some(format!("redis://{}", redis.address)), ..settings(&world) };
    let soloist = Coordinator::builder(settings).start().await.unwrap();
    let raise = |name: &str, subject: usize, window| Raise {
        subject: subject.to_string().parse().ok(),
        window: Some(window),
        ..Raise::new(name.parse().unwrap())
    };
    soloist.send(raise("long", 0, Period::days(30))).await.unwrap();
    for part in 0..100 {
        for outcome in join_all((0..100).map(|n| soloist.send(raise("brief", part * 100 + n, Period::secs(1))))).await {
            assert!(matches!(outcome, Ok(RaiseOutcome::Accepted { .. })));
        }
    }
    let lasting = "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do if redis.call('PTTL', key) == -1 then n = n + 1 end end return n";
    assert_eq!(redis.call(&["eval", lasting, "0"]), "0");
    until("the keys expire and all is delivered", async || {
        redis.keys("*:alert:*").len() == 1 && world.count("deliveries").await == 10_001
    })
    .await;
    let back = "- interval '6 days'";
    world.sql(&format!("UPDATE alerts SET raised_at = raised_at {back}, window_until = window_until {back}")).await;
    world.sql(&format!("UPDATE incidents SET raised_at = raised_at {back}, until[2] = until[2] {back}")).await;
    // Pruning passes over rows that are locked.
    until("they have lapsed", async || world.count("incidents WHERE check_at IS NOT NULL").await == 1).await;
    soloist.send(Prune).await.unwrap();
    for (table, rows) in [("alerts", 1), ("incidents", 1), ("deliveries", 1), ("outbox", 0)] {
        assert_eq!(world.count(table).await, rows, "{table}");
    }
    redis.call(&["flushall"]);
    assert_eq!(soloist.send(raise("long", 0, Period::days(30))).await, Ok(RaiseOutcome::Duplicate));
}

#[test]
fn the_embedding_example_builds_once() {
    let example = std::path::Path::new(crate::support::replica::PROGRAM).with_file_name("examples/embed");
    let output = run(&mut std::process::Command::new(example));
    assert_eq!(
        ["building", "started", "followed", "succeeded"].map(|word| output.matches(word).count()),
        [1, 1, 2, 3],
        "{output}"
    );
}

struct Remote(Gated);

#[async_trait]
impl Orchestrator for Remote {
    async fn build(&self, build: Build) -> BuildEnd {
        self.0.build(build).await
    }

    fn is_remote(&self) -> bool {
        true
    }
}

#[actix::test]
async fn b4_ending_the_drain_early_cancels_no_remote_build() {
    let world = World::new();
    let soloist = Coordinator::builder(settings(&world)).orchestrator(Remote(gated(0))).start().await.unwrap();
    let id = soloist.send(publish("shop", json!({}))).await.unwrap().deployment().id;
    soloist.interrupt();
    assert_eq!(soloist.send(GetDeployment { id, wait: Period::secs(1) }).await.unwrap().status, Status::Building);
    assert!(soloist.stop().await);
}

#[actix::test]
async fn a_request_sent_for_a_caller_is_checked_and_a_list_is_narrowed() {
    let world = World::new();
    let soloist = start(&world, &gated(2)).await;
    let (own, other) = (
        soloist.send(publish("shop-1", json!({}))).await.unwrap(),
        soloist.send(publish("blog", json!({}))).await.unwrap(),
    );
    let caller = Caller { apps: Some(vec!["shop-*".parse().unwrap()]), ..Caller::new("ci", Role::Publish) };
    let read = |outcome: &PublishOutcome| GetResult::new(outcome.deployment().id, Period::secs(60));
    assert_eq!(soloist.send_as(&caller, read(&own)).await.unwrap().status, Status::Succeeded);
    let listed = soloist.send_as(&caller, ListApps::default()).await.unwrap().items;
    assert_eq!(Vec::from_iter(listed.iter().map(|app| app.app.as_str())), ["shop-1"]);
    let refusals = [
        soloist.send_as(&caller, read(&other)).await.err(),
        soloist.send_as(&caller, publish("blog", json!({}))).await.err(),
        soloist.send_as(&caller, Cancel { force: true, ..Cancel::new(own.deployment().id, "ci") }).await.err(),
        soloist.send_as(&caller, ListJobs).await.err(),
    ];
    assert_eq!(refusals.map(|error| error.map(|error| error.code)), [Some(Code::Forbidden); 4]);
}
