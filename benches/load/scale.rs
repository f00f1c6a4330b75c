//! The long benches: more replicas, more keys, a large database, and ten minutes of load.

use std::time::{Duration, Instant};

use soloist_actors::{Coordinator, GetApp};

use crate::{
    Load,
    client::{Traffic, new_key, repeat, request},
    handle, latencies, length, setting,
    site::{Site, finishes, publish, raise, resident},
    spread,
    support::*,
};

/// Modest settings for a database of several gigabytes.
const TUNED: &str = "shared_buffers = 4GB\nmax_wal_size = 8GB\nautovacuum_naptime = 10s";
/// Cycle comes first, while nothing is queued.
const RATES: [Load; 5] = [Load::Cycle, Load::Storm, Load::Duplicates, Load::Accept, Load::Delivered];
const APPS: u32 = 1_000_000;

pub async fn replicas() {
    println!("\none replica and three, a second");
    for load in RATES {
        let mut runs = [Vec::new(), Vec::new()];
        for (at, count) in [1, 3].into_iter().enumerate().cycle().take(2 * setting("BENCH_RUNS", 3) as usize) {
            let (site, mut replicas) = (Site::start("").await, Vec::new());
            for _ in 0..count {
                replicas.push(site.replica_for(load).await);
            }
            runs[at].push(site.measure(load, &replicas.iter().collect::<Vec<_>>(), length()).await);
        }
        let [one, three] = runs.map(|values| spread(&values));
        println!("  {:<14}{:<26}{:<26}{:.0}%", load.name(), one.1, three.1, 100.0 * three.0 / one.0);
    }
}

pub async fn million_keys() {
    let site = Site::start(TUNED).await;
    let replica = site.world.replica(&site.config(0)).await;
    print!("\nresident MiB after each 200,000 distinct alert keys:");
    for _ in 0..5 {
        Traffic::new(202, "accepted", || raise(&new_key())).times(replica.address, 64, 200_000).await;
        print!(" {:.0}", resident(replica.process.as_ref().unwrap()));
    }
    println!();
}

async fn rates(site: &Site, full: &Replica) -> Vec<(f64, String)> {
    let mut rates = Vec::new();
    for load in RATES {
        let mut roomy = if load == Load::Cycle { Some(site.replica_for(load).await) } else { None };
        let mut values = Vec::new();
        for _ in 0..setting("BENCH_RUNS", 3) {
            values.push(site.measure(load, &[roomy.as_ref().unwrap_or(full)], length()).await);
        }
        rates.push(spread(&values));
        if let Some(roomy) = &mut roomy {
            until("the queue is empty", async || site.world.count("deployments WHERE status = 'queued'").await == 0)
                .await;
            roomy.stop().await;
        }
    }
    rates
}

pub async fn large_database() {
    let empty = {
        let site = Site::start(TUNED).await;
        rates(&site, &site.full_replica(8).await).await
    };
    let site = Site::start(TUNED).await;
    site.world.replica(&site.config(0)).await.stop().await;
    site.world.sql(&include_str!("seed.sql").replace(":apps", &APPS.to_string())).await;
    site.world.sql("VACUUM ANALYZE").await;
    site.world.sql("CHECKPOINT").await;
    let full = site.full_replica(10_000).await;
    // Builds that have just begun are read far more often than those that have run for a while.
    pause(50_000).await;
    reads(&site, &full).await;

    let (client, mut oldest) = (site.world.connect().await, 0.0f64);
    let watch = async {
        loop {
            let age = "SELECT date_part('epoch', now() + interval '5 minutes' - min(expires_at)) FROM leases";
            oldest = oldest.max(client.query_one(age, &[]).await.unwrap().get(0));
            pause(500).await;
        }
    };
    let large = tokio::select! { rates = rates(&site, &full) => rates, rates = watch => rates };
    println!("\nan empty database, and a million apps with ten million deployments and 10,000 builds, a second");
    for ((load, empty), large) in RATES.iter().zip(empty).zip(large) {
        println!("  {:<14}{:<26}{:<26}{:.0}%", load.name(), empty.1, large.1, 100.0 * large.0 / empty.0);
    }
    let size = site.world.sql("SELECT pg_size_pretty(pg_database_size(current_database()))").await.remove(0);
    println!(
        "  the oldest heartbeat seen: {oldest:.1} s; Soloist {:.0} MiB; the database {size}",
        resident(full.process.as_ref().unwrap())
    );
}

async fn reads(site: &Site, replica: &Replica) {
    println!("\nreads at that size, ms");
    let deployment = |n: u32| format!("00000000-0000-7000-8000-{:012x}", u64::from(n) * 10 + 9);
    let paths = [
        "/v1/apps?cursor=app-N",
        "/v1/apps?search=app-N",
        "/v1/apps/app-N",
        "/v1/apps/app-N/deployments",
        "/v1/deployments/ID",
        "/v1/deployments/ID/log",
        "/v1/alerts",
        "/v1/alerts?name=kind-7",
        "/v1/workspaces?cursor=workspace-N",
        "/v1/workspaces/workspace-N",
        "/v1/jobs",
        "/v1/jobs/meter/runs",
        "/v1/replicas",
        "/metrics",
        "/",
    ];
    for path in paths {
        let get = move || {
            let n = fastrand::u32(1..=APPS);
            request("GET", &path.replace('N', &n.to_string()).replace("ID", &deployment(n)), "")
        };
        latencies::report(path, Traffic::new(200, "", get).times(replica.address, 1, 1000).await.latencies);
    }
    let app = || format!("app-{}", fastrand::u32(1..=APPS));
    let call = move || json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "get_app", "arguments": { "app": app() } } });
    let mcp = Traffic::new(200, "succeeded", move || request("POST", "/mcp", &call().to_string()));
    latencies::report("MCP get_app", mcp.times(replica.address, 1, 1000).await.latencies);
    let soloist = Coordinator::builder(handle::settings(&site.world)).start().await.unwrap();
    let send = async move || assert!(soloist.send(GetApp(app().parse().unwrap())).await.unwrap().live.is_some());
    latencies::report("the message GetApp", repeat(vec![send], length(), 1000).await.latencies);
}

/// Cycles and new alerts together, as fast as they are taken.
pub async fn soak() {
    let site = Site::start(TUNED).await;
    let replica = site.replica_for(Load::Cycle).await;
    let traffic =
        [Traffic::new(202, "\"fence\"", || publish(&new_key())), Traffic::new(202, "accepted", || raise(&new_key()))];
    println!("\nminute  finishes/s  deliveries/s  MiB  backlog");
    for minute in 1..=setting("BENCH_MINUTES", 10) {
        let (began, finished, delivered, servers) =
            (Instant::now(), finishes(&[&replica]).await, site.receiver.alerts(), [replica.address]);
        futures_util::future::join_all(
            traffic.iter().map(|traffic| traffic.drive(&servers, 32, Duration::from_secs(60))),
        )
        .await;
        let [finishes, deliveries] = [finishes(&[&replica]).await - finished, site.receiver.alerts() - delivered]
            .map(|count| count / began.elapsed().as_secs_f64());
        let backlog = site.world.count("deployments WHERE status = 'queued'").await + site.world.count("outbox").await;
        println!(
            "{minute:>6}  {finishes:>10.0}  {deliveries:>12.0}  {:>3.0}  {backlog}",
            resident(replica.process.as_ref().unwrap())
        );
    }
}
