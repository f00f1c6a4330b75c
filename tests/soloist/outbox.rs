//! Delivery: retries, order, takeover and failures.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use crate::support::*;

#[actix::test]
async fn retries_are_shared_under_one_id_and_survive_restarts() {
    let (world, sink) = (World::new(), Far::with(|_| Answer::new(500, "busy")));
    let [mut a, mut b] = world.replicas(&sink.sink("ops")).await;
    tokio::join!(a.raise("disk_full", "db"), b.raise("disk_full", "db"));
    until("it is retried", async || a.alerts("disk_full").await[0]["deliveries"][0]["attempts"].as_u64() >= Some(3))
        .await;
    let pending = &a.alerts("disk_full").await[0]["deliveries"][0];
    assert_eq!((&pending["status"], &pending["error"]), (&json!("pending"), &json!("HTTP 500 busy")));
    tokio::join!(a.stop(), b.stop());
    sink.answer(|_| Answer::ok());
    tokio::join!(a.start(), b.start());
    until("it is delivered", async || b.alerts("disk_full").await[0]["deliveries"][0]["status"] == "delivered").await;
    assert_eq!(sink.taken("disk_full").len(), 1);
    assert_eq!(sink.calls().iter().map(|call| call.headers["webhook-id"].clone()).collect::<HashSet<_>>().len(), 1);
}

#[actix::test]
async fn retry_after_binds_every_replica_and_delays_no_other_sink() {
    let mut first = true;
    let limited = Far::with(move |_| {
        if std::mem::take(&mut first) { Answer::new(429, "").header("retry-after", 4) } else { Answer::ok() }
    });
    let (world, hung, quick) = (World::new(), Far::with(|_| Answer::never()), Far::start());
    let [a, b] = world.replicas(&(limited.sink("limited") + &hung.sink("hung") + &quick.sink("quick"))).await;
    a.raise("x", "1").await.is(202);
    until("the pause is on record", async || world.count("sink_pauses").await == 1).await;
    b.raise("x", "2").await.is(202);
    quick.takes("x", 2).await;
    limited.takes("x", 2).await;
    let calls = limited.calls();
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(4) && quick.calls()[1].at < calls[1].at);
}

#[actix::test]
async fn another_replica_delivers_when_the_sender_dies_in_mid_delivery() {
    let (world, sink) = (World::new(), Far::with(|_| Answer::never()));
    let mut a = world.replica(&sink.sink("ops")).await;
    a.raise("disk_full", "db").await.is(202);
    until("it is sending", async || sink.calls().len() == 1).await;
    a.kill();
    sink.answer(|_| Answer::ok());
    assert_eq!(world.count("outbox WHERE taken_until BETWEEN now() AND now() + interval '13 seconds'").await, 1);
    let _b = world.replica(&sink.sink("ops")).await;
    assert_eq!(sink.takes("disk_full", 1).await[0]["id"], sink.calls()[0].json["id"]);
}

#[actix::test]
async fn a_resolve_never_overtakes_its_alert() {
    let until = Instant::now() + Duration::from_secs(2);
    let sink = Far::with(move |call| {
        Answer::new(if call.json["status"] == "firing" && Instant::now() < until { 500 } else { 200 }, "")
    });
    let world = World::new();
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    a.raise("x", "").await.is(202);
    b.resolve("x", "").await;
    a.post("/v1/alerts", json!({ "name": "x", "severity": "P0" })).await.is(202);
    let order: Vec<_> = sink
        .takes("x", 3)
        .await
        .iter()
        .map(|alert| format!("{} {}", text(&alert["severity"]), text(&alert["status"])))
        .collect();
    assert_eq!(order, ["P2 firing", "P2 resolved", "P0 firing"]);
}

#[actix::test]
async fn an_alert_that_waited_for_a_resolves_lock_does_not_overtake_it() {
    let sink = Far::with(|call| Answer::new(if call.json["status"] == "resolved" { 500 } else { 200 }, ""));
    let world = World::new();
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    a.raise("x", "").await.is(202);
    until("it is delivered", async || world.count("deliveries").await == 1).await;
    // The resolve is in the middle of its transaction when the alert comes.
    let resolve = "jsonb_build_object('id', gen_random_uuid(), 'key', key, 'name', 'x', 'subject', '', 'message', '', \
                   'sinks', ARRAY['ops'], 'floors', ARRAY[3])";
    let (resolver, function) = (world.connect().await, world.function("resolve_own_alert").await);
    resolver.batch_execute(&format!("BEGIN; SELECT {function}({resolve}) FROM incidents")).await.unwrap();
    let waiting = format!("pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%{}%'", world.namespace);
    tokio::join!(b.post("/v1/alerts", json!({ "name": "x", "severity": "P0" })), async {
        until("the alert waits", async || world.count(&waiting).await == 1).await;
        resolver.batch_execute("COMMIT").await.unwrap();
    });
    until("the resolve is retried", async || sink.calls().len() >= 3).await;
    sink.answer(|_| Answer::ok());
    let order: Vec<_> = sink.takes("x", 3).await.iter().map(|alert| text(&alert["status"]).to_owned()).collect();
    assert_eq!(order, ["firing", "resolved", "firing"]);
}

#[actix::test]
async fn plans_made_for_tiny_tables_do_not_scan_them_when_they_have_grown() {
    let world = World::new();
    let mut a = world.replica("").await;
    for table in ["incidents", "outbox", "alerts"] {
        world.sql(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off)")).await;
    }
    world.sql("INSERT INTO incidents (key) VALUES (gen_random_uuid()); ANALYZE incidents, outbox, alerts").await;
    let flap = async |subject: &str| {
        a.raise("x", subject).await.is(202);
        a.resolve("x", subject).await;
    };
    flap("first").await;
    world
        .sql("INSERT INTO incidents (key, raised_at) SELECT gen_random_uuid(), now() FROM generate_series(1, 10000)")
        .await;
    let retries = "SELECT key, key, now() + interval '1 hour', 2, false, 'log' FROM incidents";
    world.sql(&format!("INSERT INTO outbox (key, alert, due_at, severity, resolves, sink) {retries}")).await;
    for n in 0..50 {
        flap(&n.to_string()).await;
    }
    a.stop().await;
    // A connection reports its counts as it ends.
    let indexes = format!("pg_stat_user_indexes WHERE schemaname = '{}'", world.namespace);
    until("the counts are in", async || {
        world.count(&format!("{indexes} AND indexrelname = 'incidents_pkey' AND idx_scan > 150")).await == 1
    })
    .await;
    assert_eq!(world.count(&format!("{indexes} AND idx_tup_read > 40000")).await, 0);
}

#[actix::test]
async fn p0_goes_first() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("chat").replace("webhook", "slack")).await;
    world.sql("INSERT INTO sink_pauses VALUES ('chat', 'infinity')").await;
    for (name, severity) in [("a", "P3"), ("b", "P2"), ("c", "P2"), ("d", "P0")] {
        a.post("/v1/alerts", json!({ "name": name, "severity": severity })).await.is(202);
    }
    world.sql("DELETE FROM sink_pauses").await;
    until("all arrive", async || sink.calls().len() == 4).await;
    assert_eq!(
        sink.calls().iter().map(|call| text(&call.json["text"])).collect::<Vec<_>>(),
        ["[P0] d", "[P2] b", "[P2] c", "[P3] a"]
    );
}

#[actix::test]
async fn a_permanent_failure_is_visible_is_told_elsewhere_and_blocks_nothing() {
    let (world, refusing, tired, good) =
        (World::new(), Far::with(|_| Answer::new(403, "no")), Far::with(|_| Answer::new(503, "")), Far::start());
    let a = world.replica(&(refusing.sink("refusing") + &good.sink("good") + &tired.sink("tired"))).await;
    a.raise("x", "").await.is(202);
    a.resolve("x", "").await;
    assert_eq!(good.takes("delivery_failed", 1).await[0]["subject"], "refusing");
    until("both are tried", async || refusing.calls().len() == 2).await;
    let failed = &a.alerts("x").await[1]["deliveries"][1];
    assert_eq!(
        [&failed["sink"], &failed["status"], &failed["error"], &failed["attempts"]],
        [&json!("refusing"), &json!("failed"), &json!("HTTP 403 no"), &json!(1)]
    );

    world.sql("UPDATE alerts SET raised_at = raised_at - interval '24 hours'").await;
    assert_eq!(good.takes("delivery_failed", 2).await[1]["subject"], "tired");
    until("nothing is left", async || world.count("outbox").await == 0).await;
    assert_eq!(a.alerts("delivery_failed").await.len(), 2);
}

#[actix::test]
async fn pruning_resumes_a_deferred_delivery_that_waits_for_nothing() {
    use soloist_actors::{Coordinator, Prune, Settings};
    let world = World::new();
    let settings = Settings { namespace: world.namespace.clone(), ..Settings::new(&world.database_url) };
    let soloist = Coordinator::builder(settings).start().await.unwrap();
    // A P0 waits only for a resolve, and the others for anything.
    let rows = "VALUES (1, 2, false), (2, 0, false), (3, 2, true), (4, 0, false), (5, 2, false)";
    world
        .sql(&format!(
            "INSERT INTO outbox (key, alert, due_at, severity, resolves, sink)
             SELECT md5('key')::uuid, gen_random_uuid(), 'infinity', severity, resolves, 'elsewhere'
             FROM ({rows}) r (n, severity, resolves) ORDER BY n"
        ))
        .await;
    soloist.send(Prune).await.unwrap();
    assert_eq!(world.sql("SELECT isfinite(due_at) FROM outbox ORDER BY turn").await, ["t", "t", "f", "f", "f"]);
}
