//! Many tokens, many tenants, and one tenant that queues a lot.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};

use crate::{
    client::{Traffic, new_key, request},
    site::{Site, finishes, publish, resident},
    spread,
    support::{world::COMMAND, *},
};

const ADMIN: &str = "admin-0123456789abcdef";
const TURN: Duration = Duration::from_millis(200);

pub async fn run() {
    tokens().await;
    starts().await;
    neighbour().await;
}

fn with_token(request: &str, secret: &str) -> String {
    request.replacen("\r\n", &format!("\r\nauthorization: Bearer {secret}\r\n"), 1)
}

async fn tokens() {
    let site = Site::start("").await;
    let mut replica = site
        .world
        .replica(&format!("{}[[tokens]]\nname = 'admin'\nrole = 'admin'\nsecret = '{ADMIN}'", site.config(0)))
        .await;
    replica.token = Some(ADMIN.into());
    let (memory, began) = (|| resident(replica.process.as_ref().unwrap()), Instant::now());
    let make = async |_| {
        text(&replica.post("/v1/tokens", json!({ "name": new_key(), "role": "publish" })).await.is(201)["secret"])
            .to_owned()
    };
    let before = memory();
    let secrets: Rc<Vec<String>> = Rc::new(stream::iter(0..100_000).map(make).buffer_unordered(32).collect().await);
    println!(
        "\n100,000 tokens were made in {:.0?}, and took memory from {before:.0} to {:.0} MiB",
        began.elapsed(),
        memory()
    );
    let any = move || secrets[fastrand::usize(..secrets.len())].clone();
    replica.publish("shop", json!({})).await.is(202);
    let loads: [(_, _, fn() -> String); 2] =
        [("reading an app", 200, || request("GET", "/v1/apps/shop", "")), ("accept", 202, || publish(&new_key()))];
    for (name, status, next) in loads {
        let any = any.clone();
        let both = [
            Traffic::new(status, "", move || with_token(&next(), ADMIN)),
            Traffic::new(status, "", move || with_token(&next(), &any())),
        ];
        let mut ratios = Vec::new();
        for round in 0..30 {
            let mut rates = [0.0; 2];
            for at in [round % 2, 1 - round % 2] {
                rates[at] = both[at].drive(&[replica.address], 64, TURN).await.rate();
            }
            ratios.push(rates[1] / rates[0]);
        }
        println!("  {name}, as a multiple of the rate with a configured token: {}", spread(&ratios).1);
    }
    // Each statement is a transaction, and the counters lag by up to 10 seconds.
    let statements = async || {
        pause(11_000).await;
        site.world.sql("SELECT sum(xact_commit) FROM pg_stat_database").await[0].parse::<f64>().unwrap()
    };
    let wrong = Traffic::new(401, "", move || {
        let mut secret = any();
        let at = fastrand::usize(8..secret.len() - 16);
        secret.replace_range(at..at + 16, &new_key()[1..]);
        with_token(&request("GET", "/v1/apps/shop", ""), &secret)
    });
    let (first, second) = (statements().await, statements().await);
    let rate = wrong.times(replica.address, 64, 100_000).await.rate();
    let third = statements().await;
    println!(
        "  100,000 wrong tokens, at {rate:.0} a second: {} statements, and {} in as long a pause",
        third - second,
        second - first
    );
}

/// The time for the statement that starts one build, and the rate at which a replica with 8 places works a queue off.
async fn starts() {
    let mut sites = Vec::new();
    for (tenants, waiting) in [(10, 10), (10, 100_000), (10_000, 100_000)] {
        let site = Site::start("").await;
        let (full, sent) = (site.world.replica(&site.config(0)).await, RefCell::new(0..));
        let next = move || {
            let body = format!(r#"{{"tenant":"t{}"}}"#, sent.borrow_mut().next().unwrap() % tenants);
            request("POST", &format!("/v1/apps/{}/publish", new_key()), &body)
        };
        Traffic::new(202, "", next).times(full.address, 64, waiting).await;
        site.world.sql("VACUUM ANALYZE").await;
        let start = site.world.function("start_builds").await;
        let statement =
            format!("BEGIN; SELECT {start}(gen_random_uuid(), gen_random_uuid(), 'build', 60, 1, NULL); ROLLBACK");
        sites.push((tenants, waiting, site.world.connect().await, statement, Vec::new(), (full, site)));
    }
    for _ in 0..300 {
        for (.., client, statement, times, _) in &mut sites {
            let began = Instant::now();
            client.batch_execute(statement).await.unwrap();
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
    }
    println!("\ntenants  waiting  one start, ms  builds a second in 8 places");
    for (tenants, waiting, .., times, (_, site)) in &sites {
        let mut rate = "-".into();
        if *waiting > 10 {
            let (replica, began) = (site.world.replica(&site.config(8)).await, Instant::now());
            pause(5000).await;
            rate = format!("{:.0}", finishes(&[&replica]).await / began.elapsed().as_secs_f64());
        }
        println!("{tenants:>7}  {waiting:>7}  {:>13.2}  {rate}", spread(times).0);
    }
}

async fn neighbour() {
    let site = Site::start("").await;
    let replica = site.world.replica(&format!("{COMMAND}max_builds = 4")).await;
    let publish = async |tenant: &str| {
        replica.publish(&new_key(), json!({ "tenant": tenant, "params": { "run": "sleep 1" } })).await.is(202)
    };
    for _ in 0..200 {
        publish("big").await;
    }
    let mut waits = Vec::new();
    for _ in 0..10 {
        pause(fastrand::u64(..1000)).await;
        let (began, deployment) = (Instant::now(), publish("small").await);
        site.world.started(&deployment).await;
        waits.push(began.elapsed().as_secs_f64());
        replica.ends(&deployment, "succeeded").await;
    }
    println!("\nseconds until a build starts beside another tenant's 200, in 4 places: {}", spread(&waits).1);
}
