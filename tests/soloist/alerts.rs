//! One alert for each window, whichever stores are up.

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use crate::support::*;

struct Site {
    world: World,
    redis: Redis,
    postgres: Proxy,
    sink: Far,
    config: String,
}

impl Site {
    async fn new() -> Self {
        let (world, redis, sink) = (World::new(), Redis::start().await, Far::start());
        let postgres = Proxy::before(&world.database_url).await;
        let config = postgres.database(&world.database_url) + &redis.setting() + &sink.sink("ops");
        Self { world, redis, postgres, sink, config }
    }

    async fn replicas<const N: usize>(&self) -> [Replica; N] {
        self.world.replicas(&self.config).await
    }

    /// Nothing more is on its way.
    async fn delivered(&self, name: &str) -> Vec<Value> {
        until("the outbox is empty", async || self.world.count("outbox").await == 0).await;
        self.sink.taken(name)
    }
}

/// Raises one alert twice on each replica at once, and tells how many were accepted.
async fn race(replicas: &[Replica], name: &str, subject: &str) -> usize {
    let replies = join_all(replicas.iter().chain(replicas).map(|replica| replica.raise(name, subject))).await;
    assert!(
        replies.iter().all(|reply| matches!(
            (reply.status, text(&reply.json["outcome"])),
            (200, "duplicate") | (202, "accepted")
        )),
        "{replies:?}"
    );
    replies.iter().filter(|reply| reply.status == 202).count()
}

#[actix::test]
async fn b9_two_replicas_and_a_fresh_third_send_one_alert() {
    let site = Site::new().await;
    let mut replicas = site.replicas::<2>().await;
    for account in 0..100 {
        assert_eq!(race(&replicas, "low_credits", &format!("account-{account}")).await, 1);
    }
    assert_eq!(site.delivered("low_credits").await.len(), 100, "another subject's alert still goes out");
    until("duplicates are counted", async || {
        replicas[0].alerts("low_credits").await.iter().all(|alert| alert["suppressed"] == 3)
    })
    .await;
    replicas[0].kill();
    replicas[0].start().await;
    assert_eq!(
        race(&replicas, "low_credits", "account-0").await
            + race(&site.replicas::<1>().await, "low_credits", "account-1").await,
        0
    );
    assert!(site.redis.call(&["info", "commandstats"]).contains("cmdstat_set:"));
    assert_eq!((site.delivered("low_credits").await.len(), site.redis.keys("*:alert:*").len()), (100, 100));
}

#[actix::test]
async fn b10_every_layer_has_the_same_window() {
    let site = Site::new().await;
    let a =
        site.world.replica(&format!("{}[alerts]\nwindow = '10m'\nwindows = {{ disk_full = '2h' }}", site.config)).await;
    for (body, seconds) in [
        (json!({ "name": "low_credits" }), 86_400),
        (json!({ "name": "disk_full" }), 7200),
        (json!({ "name": "other" }), 600),
        (json!({ "name": "own", "window": "3m" }), 180),
    ] {
        site.redis.call(&["flushall"]);
        a.post("/v1/alerts", body.clone()).await.is(202);
        until("the window is held", async || site.redis.call(&["get", &site.redis.keys("*:alert:*")[0]]) == "held")
            .await;
        let in_redis: i64 = site.redis.call(&["ttl", &site.redis.keys("*:alert:*")[0]]).parse().unwrap();
        let in_postgres = site
            .world
            .sql("SELECT extract(epoch FROM until[2] - raised_at)::int FROM incidents ORDER BY raised_at DESC")
            .await;
        assert!(
            (seconds - 60..=seconds).contains(&in_redis) && in_postgres[0] == seconds.to_string(),
            "{body}: {in_redis} {in_postgres:?}"
        );
    }
    let brief = json!({ "name": "brief", "window": "1s" });
    a.post("/v1/alerts", brief.clone()).await.is(202);
    until("the window ends", async || a.post("/v1/alerts", brief.clone()).await.status == 202).await;
}

#[actix::test]
async fn b11_with_redis_flushed_refusing_frozen_or_down_one_alert_goes_out() {
    let mut site = Site::new().await;
    let replicas = site.replicas::<2>().await;
    race(&replicas, "low_credits", "before").await;
    for fault in ["flushed", "refusing", "frozen", "down"] {
        match fault {
            "flushed" => drop(site.redis.call(&["flushall"])),
            "refusing" => drop(site.redis.call(&["config", "set", "maxmemory", "1"])),
            "frozen" => site.redis.process.signal(Signal::SIGSTOP),
            _ => site.redis.process.kill(),
        }
        assert_eq!(race(&replicas, "low_credits", fault).await, 1, "{fault}");
        assert_eq!(race(&site.replicas::<1>().await, "low_credits", "before").await, 0, "{fault}");
    }
    assert_eq!(site.delivered("low_credits").await.len(), 5);
}

#[actix::test]
async fn b12_p0_is_never_held_back_and_an_escalation_is_news() {
    let site = Site::new().await;
    let replicas = site.replicas::<2>().await;
    let raise = |at: usize, severity: &str| {
        replicas[at % 2].post("/v1/alerts", json!({ "name": "outage", "severity": severity }))
    };
    for (severity, status) in [("P2", 202), (" p2", 200), ("P1", 202), ("P1", 200)] {
        raise(status as usize / 2, severity).await.is(status);
    }
    join_all((0..20).map(|at| raise(at, "P0"))).await.into_iter().for_each(|reply| drop(reply.is(202)));
    assert_eq!(site.delivered("outage").await.len(), 22);
    site.postgres.set(Fault::Cut);
    join_all((0..4).map(|at| raise(at, "P0"))).await.into_iter().for_each(|reply| drop(reply.is(202)));
    assert_eq!(site.sink.taken("outage").len(), 26);
}

#[actix::test]
async fn b13_with_both_stores_down_memory_keeps_a_long_window_among_600_short_ones() {
    let mut site = Site::new().await;
    let [a] = site.replicas().await;
    site.postgres.set(Fault::Cut);
    site.redis.process.kill();
    a.raise("low_credits", "acme").await.is(202);
    for n in 0..600 {
        a.post("/v1/alerts", json!({ "name": "other", "subject": n.to_string(), "window": "1s" })).await.is(202);
    }
    until("the short ones end", async || a.raise("other", "0").await.status == 202).await;
    a.raise("low_credits", "acme").await.is(200);
}

#[actix::test]
async fn with_postgres_down_or_frozen_redis_decides_and_the_record_is_made_later() {
    let site = Site::new().await;
    let replicas = site.replicas::<2>().await;
    race(&replicas, "low_credits", "before").await;
    site.delivered("low_credits").await;
    // The sink is slower than a brief claim lasts, so the claim must be renewed.
    site.sink.answer(|_| Answer::ok().after(4000));
    for fault in [Fault::Cut, Fault::Stall] {
        site.postgres.set(fault);
        assert_eq!(race(&replicas, "low_credits", &format!("{fault:?}")).await, 1);
        assert_eq!(race(&replicas, "low_credits", "before").await, 0);
    }
    site.sink.answer(|_| Answer::ok());
    site.postgres.set(Fault::Cut);
    replicas[0].post("/v1/alerts/resolve", json!({ "name": "low_credits" })).await.refused(503, "unavailable");
    site.postgres.set(Fault::None);
    until("all are on record", async || {
        site.world.count("alerts a, deliveries d WHERE d.alert = a.id AND name = 'low_credits'").await == 3
    })
    .await;
    site.redis.call(&["flushall"]);
    assert_eq!(race(&replicas, "low_credits", "Cut").await, 0);
    assert_eq!(site.delivered("low_credits").await.len(), 3);
}

#[actix::test]
async fn with_postgres_down_a_rival_takes_over_from_a_dead_sender_and_a_failed_send_is_503() {
    let site = Site::new().await;
    let [mut a, b] = site.replicas().await;
    site.postgres.set(Fault::Cut);
    site.sink.answer(|_| Answer::new(500, ""));
    a.raise("low_credits", "acme").await.refused(503, "unavailable");
    site.sink.answer(|_| Answer::never());
    tokio::select! {
        reply = a.raise("low_credits", "acme") => panic!("{reply:?}"),
        () = until("it is sending", async || site.sink.calls().len() == 2) => {}
    }
    a.kill();
    site.sink.answer(|_| Answer::ok());
    b.raise("low_credits", "acme").await.is(202);
    assert_eq!(site.sink.taken("low_credits").len(), 1);
}

#[actix::test]
async fn with_both_stores_frozen_the_alert_still_goes_out() {
    let mut site = Site::new().await;
    let replicas = site.replicas::<2>().await;
    site.postgres.set(Fault::Stall);
    site.redis.process.signal(Signal::SIGSTOP);
    assert_eq!(race(&replicas, "low_credits", "acme").await, 2, "once for each replica's memory");
    assert_eq!(site.sink.taken("low_credits").len(), 2);
}

#[actix::test]
async fn a_sink_that_missed_a_direct_delivery_gets_it_later() {
    let (site, second) = (Site::new().await, Far::with(|_| Answer::new(503, "")));
    let a = site.world.replica(&(site.config.clone() + &second.sink("second"))).await;
    site.postgres.set(Fault::Cut);
    a.raise("low_credits", "acme").await.is(202);
    until("it is tried again", async || second.calls().len() > 1).await;
    site.postgres.set(Fault::None);
    until("the outbox has it", async || site.world.count("outbox WHERE sink = 'second'").await > 0).await;
    second.answer(|_| Answer::ok());
    assert_eq!(site.delivered("low_credits").await.len(), 1);
    assert_eq!(second.taken("low_credits")[0]["id"], second.calls()[0].json["id"]);
}

#[actix::test]
async fn an_alert_raised_again_after_a_resolve_is_sent_again_also_when_redis_missed_it() {
    let site = Site::new().await;
    let (a, b) = (site.world.replica(&site.config).await, site.world.replica(&site.sink.sink("ops")).await);
    assert_eq!(a.resolve("disk_full", "db").await, "not_firing");
    // B has no Redis, so Redis misses each of its resolves.
    for (raiser, resolver) in [(&a, &b), (&a, &a), (&b, &a)].into_iter().cycle().take(30) {
        raiser.raise("disk_full", "db").await.is(202);
        raiser.raise("disk_full", "db").await.is(200);
        let (one, two) = tokio::join!(resolver.resolve("disk_full", "db"), resolver.resolve("disk_full", "db"));
        assert!((one == "resolved") != (two == "resolved"));
    }
    let statuses: Vec<Value> = site.delivered("disk_full").await.iter().map(|alert| alert["status"].clone()).collect();
    assert_eq!(statuses, ["firing", "resolved"].repeat(30));
}

#[actix::test]
async fn a_resolve_closes_every_severity_and_is_announced_for_p0_and_after_the_window() {
    let site = Site::new().await;
    let [a] = site.replicas().await;
    let raise = async |severity: &str| a.post("/v1/alerts", json!({ "name": "x", "severity": severity })).await.is(202);
    for severities in [&["P3", "P1"][..], &["P3", "P1"], &["P0"]] {
        for severity in severities {
            raise(severity).await;
        }
        assert_eq!(a.resolve("x", "").await, "resolved");
    }
    raise("P2").await;
    site.world.sql("UPDATE incidents SET until[2] = now()").await;
    assert_eq!(a.resolve("x", "").await, "resolved");
    let resolves: Vec<_> =
        site.delivered("x").await.into_iter().filter(|alert| alert["status"] == "resolved").collect();
    assert_eq!(resolves.iter().map(|alert| text(&alert["severity"])).collect::<Vec<_>>(), ["P1", "P1", "P0", "P2"]);
}

#[actix::test]
async fn a_redis_that_is_down_at_the_start_shows_as_degraded_is_told_and_recovers() {
    let mut site = Site::new().await;
    site.redis.process.kill();
    let replicas = site.replicas::<2>().await;
    let health = replicas[0].get("/readyz").await.is(200);
    assert_eq!((&health["degraded"], &health["redis"]["up"]), (&json!(true), &json!(false)));
    until("both have told it", async || {
        replicas[0].alerts("store_unreachable").await.first().is_some_and(|alert| alert["suppressed"] == 1)
    })
    .await;
    assert_eq!(site.sink.takes("store_unreachable", 1).await[0]["subject"], "redis");
    site.redis = Redis::start_at(site.redis.address).await;
    replicas[0].ready().await;
    assert_eq!(site.sink.takes("store_unreachable", 2).await[1]["status"], "resolved");
}

#[actix::test]
async fn bad_input_gets_an_error_that_names_the_field() {
    let world = World::new();
    let a = world.replica("").await;
    for (body, field) in [
        (json!({}), "name"),
        (json!({ "name": " " }), "name"),
        (json!({ "name": "x", "severity": "urgent" }), "severity"),
        (json!({ "name": "x", "window": "0s" }), "window"),
        (json!({ "name": "x", "window": "9999d" }), "window"),
        (json!({ "name": "x", "window": 60 }), "window"),
        (json!({ "name": "x", "subject": "a\nb" }), "subject"),
        (json!({ "name": "x", "message": "\0" }), "message"),
        (json!({ "name": "x", "sevrity": "P0" }), "sevrity"),
    ] {
        let problem = a.post("/v1/alerts", body).await.refused(400, "invalid_request");
        assert!(text(&problem["detail"]).contains(field), "{problem}");
    }
    a.post("/v1/alerts", json!({ "name": "x", "message": "x".repeat(270_000) })).await.refused(413, "too_large");
    a.post("/v1/alerts", json!({ "name": "x", "message": "two\nlines" })).await.is(202);
    until("the log is the default sink", async || a.log().contains(r#"alert="[P2] x" text="two\nlines""#)).await;
}

#[actix::test]
async fn with_no_store_to_ask_a_resolve_on_another_replica_still_counts() {
    let site = Site::new().await;
    let config = site.config.replace(&site.redis.setting(), "");
    // B starts second, so it knows from its first heartbeat that it has a peer to tell.
    let (a, b) = (site.world.replica(&config).await, site.world.replica(&config).await);
    let listening = format!("pg_stat_activity WHERE query LIKE 'LISTEN%{}%'", site.world.namespace);
    until("both listen", async || site.world.count(&listening).await == 2).await;
    a.raise("low_credits", "acme").await.is(202);
    b.resolve("low_credits", "acme").await;
    site.delivered("low_credits").await;
    pause(500).await;
    site.postgres.set(Fault::Cut);
    a.raise("low_credits", "acme").await.is(202);
}

#[actix::test]
async fn a_resolve_that_races_its_alert_leaves_no_claim_in_redis() {
    let site = Site::new().await;
    let slow_redis = Proxy::before(&format!("redis://{}", site.redis.address)).await;
    let (a, b) = (site.world.replica(&slow_redis.through(&site.config)).await, site.world.replica(&site.config).await);
    slow_redis.set(Fault::Delay("held", 1));
    tokio::join!(a.raise("x", ""), until("it is resolved", async || b.resolve("x", "").await == "resolved"));
    until("the late write is on its way", async || slow_redis.fault() == Fault::None).await;
    // This waits behind it on the same connection.
    a.resolve("other", "").await;
    assert_eq!(site.redis.keys("*:alert:*"), [""; 0]);
}

#[actix::test]
async fn a_delivery_that_waits_for_postgres_holds_up_no_direct_one() {
    let site = Site::new().await;
    site.sink.answer(|_| Answer::ok().after(500));
    let a = site.world.replica(&site.config.replace("webhook", "slack")).await;
    a.raise("first", "").await.is(202);
    until("it is sending", async || site.sink.calls().len() == 1).await;
    site.postgres.set(Fault::Cut);
    a.post("/v1/alerts", json!({ "name": "outage", "severity": "P0" })).await.is(202);
}

#[actix::test]
async fn a_resolve_that_comes_before_the_record_counts_unless_it_is_older() {
    let site = Site::new().await;
    let (a, b) = (site.world.replica(&site.config).await, site.world.replica(&site.sink.sink("ops")).await);
    site.postgres.set(Fault::Cut);
    for (name, end) in [("stale", "2020-01-01T00:00:00Z"), ("real", "2020-01-03T00:00:00Z")] {
        a.post("/api/v2/alerts", json!([{ "labels": { "alertname": name }, "startsAt": "2020-01-02T00:00:00Z" }]))
            .await
            .is(200);
        b.post("/api/v2/alerts", json!([{ "labels": { "alertname": name }, "endsAt": end }])).await.is(200);
    }
    site.postgres.set(Fault::None);
    assert_eq!(site.sink.takes("real", 2).await[1]["status"], "resolved");
    assert_eq!(site.delivered("stale").await.len(), 1);
}

#[actix::test]
async fn an_outage_of_postgres_is_told_although_the_sink_fails_at_first() {
    let site = Site::new().await;
    let mut first = true;
    site.sink.answer(move |_| Answer::new(if std::mem::take(&mut first) { 500 } else { 200 }, ""));
    let [_a] = site.replicas().await;
    site.postgres.set(Fault::Cut);
    assert_eq!(site.sink.takes("store_unreachable", 1).await[0]["subject"], "postgres");
    site.postgres.set(Fault::None);
    assert_eq!(site.sink.takes("store_unreachable", 2).await[1]["status"], "resolved");
}
