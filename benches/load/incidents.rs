//! Many incidents that are repeated, many silences, and pages of a million incidents.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Load,
    client::{Traffic, new_key, request},
    latencies, paired,
    prometheus::{AT_ONCE, post},
    setting,
    site::Site,
    spread,
    support::*,
};

pub async fn run() {
    repeats().await;
    silences().await;
    pages().await;
}

/// The seconds that these processes have run.
fn busy(processes: &[u32]) -> f64 {
    let ticks = |id: &u32| {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // Its own time, and that of its ended children.
        Some(
            stat.rsplit_once(") ")?
                .1
                .split(' ')
                .skip(11)
                .take(4)
                .map(|ticks| ticks.parse::<f64>().unwrap())
                .sum::<f64>(),
        )
    };
    processes.iter().filter_map(ticks).sum::<f64>() / 100.0
}

/// As Prometheus does it: each is repeated every minute, with an end four minutes ahead.
async fn repeats() {
    let (site, start) = (Site::start("").await, Timestamp::now());
    let (replica, requests) = (site.world.replica(&site.config(0)).await, 100_000usize.div_ceil(AT_ONCE));
    let turn = std::cell::Cell::new(0);
    let traffic = Traffic::new(200, "", move || {
        let part = turn.replace(turn.get() + 1) % requests;
        post((0..AT_ONCE).map(|n| format!("host-{part}-{n}")), start, Timestamp::now() + SignedDuration::from_mins(4))
    });
    traffic.times(replica.address, 4, requests as u64).await;
    until("all have gone out", async || site.receiver.alerts() as usize == requests * AT_ONCE).await;
    println!("\n100,000 incidents repeated each minute, in percent of a core\nminute  Soloist  PostgreSQL");
    let used = || [busy(&[replica.process_id()]), busy(&site.postgres_processes())];
    for minute in 1..=setting("BENCH_MINUTES", 5) {
        let (before, began) = (used(), Instant::now());
        for second in 1..=60 {
            traffic.times(replica.address, 1, (requests * second / 60 - requests * (second - 1) / 60) as u64).await;
            tokio::time::sleep_until((began + Duration::from_secs(second as u64)).into()).await;
        }
        let (after, seconds) = (used(), began.elapsed().as_secs_f64());
        let [own, postgres] = [0, 1].map(|at| 100.0 * (after[at] - before[at]) / seconds);
        println!("{minute:>6}  {own:>7.1}  {postgres:>10.1}");
    }
    assert_eq!(site.receiver.alerts() as usize, requests * AT_ONCE);
}

/// None matches, but each names what the alerts have: a third by a subject, a third by a pattern, and a third by labels.
async fn silences() {
    let mut sites = Vec::new();
    for count in [0, 1000] {
        let site = Site::start("").await;
        let replica = site.world.replica(&site.config(0)).await;
        for n in 0..count {
            let mut silence = match n % 3 {
                0 => json!({ "name": "low_credits", "subject": format!("account-{n}") }),
                1 => json!({ "matchers": [format!("subject=~tenant-{n}-.*"), "severity!=P1"] }),
                _ => json!({ "name": "DiskFull", "matchers": [format!("instance=~db-{n}:\\d+")] }),
            };
            (silence["for"], silence["reason"]) = (json!("1h"), json!("maintenance"));
            replica.post("/v1/silences", silence).await.is(201);
        }
        sites.push((replica, site));
    }
    println!("\nwith 1,000 silences, as a multiple of the rate with none");
    for load in [Load::Duplicates, Load::Delivered, Load::Repeats] {
        let mut traffic = Vec::new();
        for (replica, site) in &sites {
            traffic.push(match site.traffic(load, replica).await {
                Some(traffic) => traffic,
                None => {
                    let (prefix, now) = (new_key(), Timestamp::now());
                    let body =
                        post((0..AT_ONCE).map(|n| format!("{prefix}-{n}")), now, now + SignedDuration::from_hours(1));
                    Traffic::new(200, "", move || body.clone())
                }
            });
        }
        let mut ratios = Vec::new();
        for round in 0..30 {
            let mut rates = [0.0; 2];
            for at in [round % 2, 1 - round % 2] {
                rates[at] = paired::turn(load, &sites[at].1, &sites[at].0, &traffic[at]).await;
            }
            ratios.push(rates[1] / rates[0]);
        }
        println!("  {:<14}{}", load.name(), spread(&ratios).1);
    }
}

/// Half of them fire.
const SEED: &str = "WITH made AS (
        INSERT INTO alerts (id, key, raised_at, severity, status, name, subject, message)
        SELECT gen_random_uuid(), gen_random_uuid(), now() - n * interval '1 ms', n % 4, 'firing', 'alert-' || n % 50, 'host-' || n, 'It is down.'
        FROM generate_series(1, 1000000) n RETURNING *)
    INSERT INTO incidents (key, raised_at, since, repeated_at, worst, severity, count, lasts, held_by, check_at)
    SELECT key, raised_at, raised_at, raised_at, severity, severity, 1, '1 day', array_fill(id, '{1}', ARRAY[severity]),
        CASE WHEN random() < 0.5 THEN now() + '1 day' END FROM made";

async fn pages() {
    let site = Site::start("shared_buffers = 1GB").await;
    let replica = site.world.replica(&site.config(0)).await;
    site.world.sql(SEED).await;
    site.world.sql("VACUUM ANALYZE").await;
    println!("\na page among a million incidents, ms");
    for (query, count) in [
        ("state=firing", 200),
        ("state=lapsed", 200),
        ("state=firing&search=ALERT-4", 200),
        ("state=firing&search=nothing", 3),
    ] {
        let get = move || request("GET", &format!("/v1/incidents?{query}"), "");
        latencies::report(query, Traffic::new(200, "", get).times(replica.address, 1, count).await.latencies);
    }
}
