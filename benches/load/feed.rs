//! The feed of events: how soon a reader hears, how fast it catches up, and filtered pages of a large feed.

use std::time::{Duration, Instant};

use soloist_actors::{Coordinator, ListEvents};

use crate::{
    client::{Traffic, new_key, request},
    handle,
    latencies::{self, timed},
    setting,
    site::{Site, publish},
    support::*,
};

/// A million apps, 100 tokens, and a few values that are rare or stand in one stretch. Each holds a real deployment.
const SEED: &str = "INSERT INTO events
    SELECT last + n, now() + n * interval '1 microsecond',
        CASE WHEN n % 100003 = 0 THEN 'deployment.abandoned' WHEN n % 101 = 0 THEN 'deployment.failed'
             ELSE (ARRAY['deployment.accepted', 'deployment.started', 'deployment.succeeded'])[n % 3 + 1] END,
        CASE WHEN n % 200003 = 0 THEN 'admin' ELSE 'ci-' || n / 3 % 100 END,
        CASE WHEN n % 10 = 0 THEN 'busy' WHEN n % 2003 = 0 THEN 'shop-' || n % 200 ELSE 'app-' || n / 3 * 7919::bigint % 1000000 END, d
    FROM generate_series(1, :events) n, (SELECT max(position) AS last FROM events) e, (SELECT d FROM deployments d LIMIT 1) one";

pub async fn run() {
    println!("\nthe feed, ms");
    let site = Site::start("shared_buffers = 4GB\nmax_wal_size = 8GB").await;
    let (writer, reader) = (site.world.replica(&site.config(0)).await, site.world.replica(&site.config(0)).await);
    hear("a publish to a reader on another replica", &writer, &reader).await;
    let others = Traffic::new(202, "", || publish(&new_key()));
    let is_done = std::cell::Cell::new(false);
    let load = async {
        while !is_done.get() {
            others.drive(&[writer.address], 8, Duration::from_secs(1)).await;
        }
    };
    tokio::join!(load, async {
        hear("the same, beside 8 callers that never pause", &writer, &reader).await;
        is_done.set(true);
    });

    until("all has ended", async || site.world.count("new_events").await == 0).await;
    let events = setting("BENCH_EVENTS", 10_000_000);
    site.world.sql(&SEED.replace(":events", &events.to_string())).await;
    site.world.sql("VACUUM ANALYZE events").await;
    site.world.sql("CHECKPOINT").await;
    for query in [
        "app=app-N",
        "app=app-N&order=newest",
        "app=shop-*",
        "app=app-*",
        "app=app-N&type=deployment.succeeded",
        "app=busy&type=deployment.abandoned",
        "app=shop-*&type=deployment.failed",
        "type=deployment.abandoned",
        "type=app.*",
        "by=admin&order=newest",
        "by=ci-7&type=deployment.failed",
        "since=10s",
    ] {
        let get = move || {
            request("GET", &format!("/v1/events?{}", query.replace('N', &fastrand::u32(..1_000_000).to_string())), "")
        };
        latencies::report(query, Traffic::new(200, "", get).times(reader.address, 1, 200).await.latencies);
    }
    catch_up(&site, &reader, events.min(500_000) as usize / 1000).await;
}

/// From before the publish is sent, so it includes the commit.
async fn hear(name: &str, writer: &Replica, reader: &Replica) {
    latencies::each(name, 500, async || {
        let (app, end) = (new_key(), reader.get("/v1/events?since=0s&limit=1&type=app.deleted").await.is(200));
        let path = format!("/v1/events?wait=10s&app={app}&cursor={}", text(&end["next"]));
        let publish = async {
            pause(fastrand::u64(5..25)).await;
            (Instant::now(), writer.publish(&app, json!({})).await.is(202)).0
        };
        let (sent, (page, heard)) = tokio::join!(publish, async { (reader.get(&path).await, Instant::now()) });
        assert_eq!(items(&page.is(200)).len(), 1);
        heard - sent
    })
    .await;
}

async fn catch_up(site: &Site, reader: &Replica, pages: usize) {
    let rate = |name: &str, took: Duration| {
        println!("  {name:<44}{:.0} events a second", pages as f64 * 1000.0 / took.as_secs_f64())
    };
    let by_http = async {
        let mut cursor = String::new();
        for _ in 0..pages {
            let request = reader.request(reqwest::Method::GET, &format!("/v1/events?limit=1000&cursor={cursor}"));
            let page = request.send().await.unwrap().text().await.unwrap();
            cursor = page.rsplit('"').nth(1).unwrap().into();
        }
    };
    rate("catching up by pages", timed(by_http).await);
    let by_stream = async {
        let (mut stream, mut lines) =
            (reader.request(reqwest::Method::GET, "/v1/events/stream").send().await.unwrap(), 0);
        while lines < pages * 3000 {
            lines += stream.chunk().await.unwrap().unwrap().iter().filter(|byte| **byte == b'\n').count();
        }
    };
    rate("catching up by stream", timed(by_stream).await);
    let (soloist, mut cursor) = (Coordinator::builder(handle::settings(&site.world)).start().await.unwrap(), None);
    let by_messages = async {
        for _ in 0..pages {
            cursor = Some(
                soloist.send(ListEvents { cursor, limit: Some(1000), ..ListEvents::default() }).await.unwrap().next,
            );
        }
    };
    rate("catching up by messages", timed(by_messages).await);
}
