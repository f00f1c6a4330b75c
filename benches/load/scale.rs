//! The long benches: more replicas, more keys, a large database, and ten minutes of load.

use std::time::{Duration, Instant};

use crate::{
    Load,
    client::{Traffic, new_key},
    length, reads, setting,
    site::{Site, finishes, publish, raise, resident},
    spread,
    support::*,
};

/// Modest settings for a database of several gigabytes.
const TUNED: &str = "shared_buffers = 4GB\nmax_wal_size = 8GB\nautovacuum_naptime = 10s";
/// Cycle comes first, while nothing is queued.
const RATES: [Load; 5] = [Load::Cycle, Load::Storm, Load::Duplicates, Load::Accept, Load::Delivered];
pub const APPS: u32 = 1_000_000;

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

async fn rates(site: &Site, full: &Replica) -> Vec<Vec<f64>> {
    let mut rates = Vec::new();
    for load in RATES {
        let mut roomy = if load == Load::Cycle { Some(site.replica_for(load).await) } else { None };
        let mut values = Vec::new();
        for _ in 0..setting("BENCH_RUNS", 3) {
            values.push(site.measure(load, &[roomy.as_ref().unwrap_or(full)], length()).await);
        }
        rates.push(values);
        if let Some(roomy) = &mut roomy {
            until("the queue is empty", async || site.world.count("deployments WHERE status = 'queued'").await == 0)
                .await;
            roomy.stop().await;
        }
    }
    rates
}

pub async fn large_database() {
    // It is measured before and after, since the machine's speed drifts.
    let empty = async || {
        let site = Site::start(TUNED).await;
        rates(&site, &site.full_replica(8).await).await
    };
    let site = Site::start(TUNED).await;
    site.world.replica(&site.config(0)).await.stop().await;
    site.world.sql(&include_str!("seed.sql").replace(":apps", &APPS.to_string())).await;
    site.world.sql("VACUUM ANALYZE").await;
    site.world.sql("CHECKPOINT").await;
    let before = empty().await;
    let full = site.full_replica(10_000).await;
    // Builds that have just begun are read far more often than those that have run for a while.
    pause(50_000).await;
    reads::run(&site, &full).await;

    let (client, mut oldest) = (site.world.connect().await, 0.0f64);
    let watch = async {
        loop {
            let age = "SELECT date_part('epoch', now() + interval '5 minutes' - min(expires_at)) FROM leases";
            oldest = oldest.max(client.query_one(age, &[]).await.unwrap().get(0));
            pause(500).await;
        }
    };
    let large = tokio::select! { rates = rates(&site, &full) => rates, rates = watch => rates };
    let size = site.world.sql("SELECT pg_size_pretty(pg_database_size(current_database()))").await.remove(0);
    let memory = resident(full.process.as_ref().unwrap());
    drop((full, site));
    let after = empty().await;
    println!("\nan empty database, and a million apps with ten million deployments and 10,000 builds, a second");
    for (((load, before), after), large) in RATES.iter().zip(before).zip(after).zip(large) {
        let (empty, large) = (spread(&[before, after].concat()), spread(&large));
        println!("  {:<14}{:<26}{:<26}{:.0}%", load.name(), empty.1, large.1, 100.0 * large.0 / empty.0);
    }
    println!("  the oldest heartbeat seen: {oldest:.1} s; Soloist {memory:.0} MiB; the database {size}");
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
