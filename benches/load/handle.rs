//! The coordinator driven directly, with no HTTP.

use soloist_actors::*;

use crate::{
    Load, baseline,
    client::{MOST_CALLS, new_key, repeat},
    length, setting,
    site::memory,
    spread,
    support::{Postgres, World, until},
};

struct Endless;

#[async_trait]
impl Orchestrator for Endless {
    async fn build(&self, _: Build) -> BuildEnd {
        std::future::pending().await
    }
}

pub fn settings(world: &World) -> Settings {
    Settings { namespace: world.namespace.clone(), ..Settings::new(&world.database_url) }
}

async fn rate(load: Load) -> f64 {
    let postgres = Postgres::start();
    let soloist =
        Coordinator::builder(settings(&World::on(postgres.url()))).orchestrator(Endless).start().await.unwrap();
    let publish = |app: &str| Publish::new(app.parse().unwrap(), "bench");
    soloist.send(publish("held")).await.unwrap();
    let caller = |_| {
        let soloist = soloist.clone();
        async move || {
            let outcome =
                soloist.send(publish(&if load == Load::Storm { "held".into() } else { new_key() })).await.unwrap();
            assert_eq!(matches!(outcome, PublishOutcome::Accepted(_)), load == Load::Accept);
        }
    };
    repeat((0..load.connections()).map(caller).collect(), length(), MOST_CALLS).await.rate()
}

pub async fn rates() {
    let mut runs = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..setting("BENCH_RUNS", 3) {
        let values = [baseline::run(1, 16).await, rate(Load::Accept).await, rate(Load::Storm).await];
        runs.iter_mut().zip(values).for_each(|(runs, value)| runs.push(value));
    }
    println!("\nthrough the handle, a second");
    for (name, values) in ["one claim a statement", "accept", "storm"].iter().zip(&runs) {
        println!("  {name:<28}{:<26}{:.2}×", spread(values).1, spread(values).0 / spread(&runs[0]).0);
    }
}

/// Lists so many running sandboxes.
struct Sandboxes(u32);

#[async_trait]
impl SandboxProvider for Sandboxes {
    async fn list(&self) -> Result<Vec<Sandbox>, String> {
        let id = |n: u32| format!("sandbox-{}", u64::from(n) * 2_654_435_761 % 4_294_967_296);
        Ok((1..=self.0).map(|n| Sandbox::new(id(n), Some(WorkspaceState::Running))).collect())
    }

    async fn get(&self, id: &str) -> Result<Option<WorkspaceState>, String> {
        Err(format!("{id} was listed"))
    }
}

pub async fn reconcile() {
    println!("\none reconciliation with 1% drift: Soloist's own seconds");
    for count in [10_000, 100_000, 1_000_000] {
        let postgres = Postgres::start();
        let (world, job) = (World::on(postgres.url()), "reconcile".parse::<Name>().unwrap());
        let soloist = Coordinator::builder(settings(&world))
            .reconcile(Period::days(300), Sandboxes(count))
            .start()
            .await
            .unwrap();
        let passes = async |passes: usize| {
            let runs = async || {
                soloist.send(ListRuns { paging: Paging::default(), ..ListRuns::new(job.clone()) }).await.unwrap().items
            };
            until("the pass ends", async || Some(runs().await).filter(|runs| runs.len() == passes)?.remove(0).report)
                .await
        };
        passes(1).await;
        world.sql(&format!("INSERT INTO workspaces SELECT md5(n::text), 'sandbox-' || n * 2654435761 % 4294967296, 'running', now() FROM generate_series(1, {count}) n")).await;
        let mut seconds = Vec::new();
        for pass in 2..5 {
            world.sql(&format!("UPDATE workspaces SET state = 'paused' WHERE id IN (SELECT md5(n::text) FROM generate_series({pass}, {count}, 100) n)")).await;
            soloist.send(RunJob(job.clone())).await.unwrap();
            let report = passes(pass).await;
            assert_eq!(report["changed"], count / 100);
            seconds.push(report["own_seconds"].as_f64().unwrap());
        }
        println!(
            "  {count:<28}{:<26}this process's peak so far: {:.0} MiB",
            spread(&seconds).1,
            memory(std::process::id(), "status", "VmHWM:")
        );
    }
}
