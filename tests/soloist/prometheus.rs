//! Prometheus and amtool as senders, and Prometheus's tools on the metrics.

use std::{fs, process::Command};

use crate::support::{servers::run, world::COMMAND, *};

const SECRET: &str = "prometheus-0123456789";

async fn receiver(world: &World, sink: &Far) -> Replica {
    let mut replica = world
        .prepare(&format!("{}[[tokens]]\nname = 'prometheus'\nrole = 'alert'\nsecret = '{SECRET}'", sink.sink("ops")));
    replica.token = Some(SECRET.into());
    replica.start().await;
    replica
}

#[actix::test]
async fn amtool_fires_repeats_and_resolves() {
    let (world, sink) = (World::new(), Far::start());
    let a = receiver(&world, &sink).await;
    let amtool = |secret: &str, more: &[&str]| {
        let mut command = Command::new("amtool");
        command
            .args([
                &format!("--alertmanager.url=http://any:{secret}@{}", a.address),
                "alert",
                "add",
                "DiskFull",
                "severity=critical",
            ])
            .args(more);
        command
    };
    for host in ["host=a", "host=a", "host=b"] {
        run(&mut amtool(SECRET, &[host, "--annotation=summary=Almost full"]));
    }
    let first = sink.takes("DiskFull", 2).await.into_iter().find(|alert| alert["labels"]["host"] == "a").unwrap();
    assert_eq!(
        [&first["severity"], &first["subject"], &first["message"], &first["labels"]["host"]],
        ["P1", r#"host="a", severity="critical""#, "Almost full", "a"]
    );
    run(&mut amtool(SECRET, &["host=a", "--start=2020-01-01T00:00:00Z", "--end=2020-01-02T00:00:00Z"]));
    assert_eq!(sink.takes("DiskFull", 3).await[2]["status"], "resolved");
    let refused = amtool("wrong", &[]).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("401"), "{refused:?}");
}

#[actix::test]
async fn prometheus_fires_once_and_resolves_once() {
    let (world, sink, address) = (World::new(), Far::start(), own_address());
    let target = Far::with(|_| Answer::new(200, "disk_free 0\n").header("content-type", "text/plain; version=0.0.4"));
    let a = receiver(&world, &sink).await;
    let rule = json!({ "groups": [{ "name": "disk", "rules": [{ "alert": "DiskFull", "expr": "disk_free == 0", "labels": { "severity": "critical" } }] }] });
    let config = json!({
        "global": { "scrape_interval": "200ms", "scrape_timeout": "200ms", "evaluation_interval": "200ms" },
        "rule_files": ["rules.json"],
        "scrape_configs": [{ "job_name": "disk", "static_configs": [{ "targets": [target.url.strip_prefix("http://")] }] }],
        "alerting": { "alertmanagers": [{ "authorization": { "credentials": SECRET }, "static_configs": [{ "targets": [a.address] }] }] },
    });
    // A scrape that times out must not count as a resolve.
    let rule = rule.to_string().replace("disk_free", "last_over_time(disk_free[5m])");
    fs::write(world.path("rules.json"), rule)
        .and(fs::write(world.path("prometheus.json"), config.to_string()))
        .unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=prometheus.json", "--storage.tsdb.path=tsdb", "--rules.alert.resend-delay=200ms"]);
    let _prometheus = Process::listening(
        prometheus.arg(format!("--web.listen-address={address}")).current_dir(world.folder.path()),
        address,
    )
    .await;
    until("it repeats itself", async || {
        a.alerts("DiskFull").await.first().is_some_and(|alert| alert["suppressed"].as_u64() > Some(2))
    })
    .await;
    for (free, status, count) in [(9, "resolved", 2), (0, "firing", 3)] {
        target.answer(move |_| {
            Answer::new(200, format!("disk_free {free}\n")).header("content-type", "text/plain; version=0.0.4")
        });
        sink.takes("DiskFull", count).await;
        pause(1500).await;
        assert_eq!(sink.takes("DiskFull", count).await[count - 1]["status"], status);
    }
}

#[actix::test]
async fn with_two_replicas_a_rule_fires_once_outlasts_their_downtime_and_is_resolved_when_it_is_removed() {
    let (world, sink, address) = (World::new(), Far::start(), own_address());
    let mut replicas = world.replicas::<2>(&sink.sink("ops")).await;
    let write_rules = |rules: Value| {
        fs::write(world.path("rules.json"), json!({ "groups": [{ "name": "all", "rules": rules }] }).to_string())
    };
    let config = json!({
        "global": { "evaluation_interval": "1s" },
        "rule_files": ["rules.json"],
        "alerting": { "alertmanagers": [{ "static_configs": [{ "targets": [replicas[0].address, replicas[1].address] }] }] },
    });
    write_rules(json!([{ "alert": "Always", "expr": "vector(1)" }])).unwrap();
    fs::write(world.path("prometheus.json"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    // Each alert then ends four seconds after it was sent.
    command.args(["--config.file=prometheus.json", "--storage.tsdb.path=tsdb", "--rules.alert.resend-delay=500ms"]);
    command.arg(format!("--web.listen-address={address}")).current_dir(world.folder.path());
    let mut prometheus = Process::listening(&mut command, address).await;
    let repeats = async |count: u32| {
        until("it is repeated", async || world.count(&format!("incidents WHERE count > {count}")).await == 1).await
    };
    repeats(4).await;
    for replica in &mut replicas {
        replica.stop().await;
    }
    until("its end has passed", async || {
        world.count("incidents WHERE ends_at < now() - interval '2 seconds'").await == 1
    })
    .await;
    let before: u32 = world.sql("SELECT count FROM incidents").await[0].parse().unwrap();
    for replica in &mut replicas {
        replica.start().await;
    }
    repeats(before + 16).await;
    assert_eq!(sink.calls().len(), 1);
    write_rules(json!([])).unwrap();
    prometheus.signal(nix::sys::signal::Signal::SIGHUP);
    sink.takes("Always", 2).await;
    pause(2000).await;
    assert_eq!(each(&sink.taken("Always"), "status"), ["firing", "resolved"]);
}

#[actix::test]
async fn an_old_resolve_closes_no_newer_firing_and_valid_alerts_outlive_invalid_ones() {
    let (world, sink) = (World::new(), Far::start());
    let a = receiver(&world, &sink).await;
    let alert = |start: u8, end: Option<u8>| {
        let time = |hour| format!("2020-01-01T{hour:02}:00:00Z");
        json!({ "labels": { "alertname": "X", "empty": "" }, "startsAt": time(start), "endsAt": end.map(time) })
    };
    // The firing at 5 is a duplicate, since the resolve at 4 was lost on its way, but it still counts as newer.
    for (start, end) in [(1, None), (1, Some(2)), (3, None), (1, Some(2)), (5, None), (3, Some(4))] {
        a.post("/api/v2/alerts", json!([alert(start, end)])).await.is(200);
    }
    assert_eq!(
        a.alerts("X").await.iter().map(|alert| text(&alert["status"])).collect::<Vec<_>>(),
        ["firing", "resolved", "firing"]
    );
    let batch: Vec<Value> = (6..16).flat_map(|hour| [alert(hour - 1, Some(hour)), alert(hour, None)]).collect();
    a.post("/api/v2/alerts", json!(batch)).await.is(200);
    assert_eq!(a.alerts("X").await.len(), 23, "one label set's entries are applied in order");
    let huge = json!({ "labels": { "alertname": "Huge", "long": "x".repeat(50_000), "odd": "a\nb" }, "annotations": { "text": "y".repeat(1 << 20) } });
    let reply = a
        .post("/api/v2/alerts", json!([{ "labels": {} }, alert(2, Some(1)), huge, { "labels": { "job": "nameless" } }]))
        .await;
    assert!(reply.is(400).is_string());
    sink.takes("Huge", 1).await;
    sink.takes("unnamed", 1).await;
}

#[actix::test]
async fn a_flood_of_resolves_on_two_replicas_announces_each_once_and_repeats_write_nothing() {
    let (world, sink) = (World::new(), Far::start());
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    let body = |start: fn(u32) -> u32, end: Option<u32>| {
        let time = |hour| format!("2020-01-01T{hour:02}:00:00Z");
        let alert = |n| json!({ "labels": { "alertname": "X", "n": format!("{n}") }, "startsAt": time(start(n)), "endsAt": end.map(time) });
        json!((0..300).map(alert).collect::<Vec<_>>())
    };
    // Every third began after the end that the resolves name.
    a.post("/api/v2/alerts", body(|n| if n % 3 == 0 { 5 } else { 1 }, None)).await.is(200);
    let resolve = async || {
        let posts = [&a, &a, &b, &b].map(|replica| replica.post("/api/v2/alerts", body(|_| 1, Some(2))));
        futures_util::future::join_all(posts).await.into_iter().for_each(|reply| drop(reply.is(200)));
    };
    resolve().await;
    sink.takes("X", 500).await;
    world.sql("CREATE TABLE versions AS SELECT key, xmin AS version FROM incidents").await;
    resolve().await;
    assert_eq!(world.count("incidents JOIN versions USING (key) WHERE incidents.xmin = version").await, 300);
    assert_eq!(world.count("alerts WHERE status = 'resolved'").await, 200);
    assert_eq!(world.count("alerts WHERE window_until > now() AND (labels ->> 'n')::int % 3 = 0").await, 100);
    assert_eq!(world.count("alerts WHERE window_until > now()").await, 100);
}

#[actix::test]
async fn of_simultaneous_p0_firings_the_latest_start_counts() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    let time = |hour| format!("2020-01-01T{hour:02}:00:00Z");
    let post = async |start, end: Option<u8>| {
        let alert = |n| json!({ "labels": { "n": format!("{n}"), "severity": "P0" }, "startsAt": time(start), "endsAt": end.map(time) });
        a.post("/api/v2/alerts", json!((0..20).map(alert).collect::<Vec<_>>())).await.is(200);
    };
    futures_util::future::join_all([1, 2, 3, 4, 5, 9, 6, 7].map(|start| post(start, None))).await;
    post(1, Some(8)).await;
    assert_eq!(world.count("incidents WHERE worst = 0").await, 20);
}

#[actix::test]
async fn too_many_alerts_or_labels_are_refused() {
    let (world, sink) = (World::new(), Far::start());
    let a = receiver(&world, &sink).await;
    let flood = a.post("/api/v2/alerts", json!(vec![json!({ "labels": { "alertname": "X" } }); 20_001])).await;
    assert!(text(&flood.is(413)).contains("20000 alerts"));
    for (count, size, status) in [(1001, 1, 400), (3, 100_000, 400), (1000, 1, 200)] {
        let labels: serde_json::Map<_, _> = (0..count).map(|n| (format!("l{n}"), json!("x".repeat(size)))).collect();
        a.post("/api/v2/alerts", json!([{ "labels": labels }])).await.is(status);
    }
    assert_eq!(world.count("alerts").await, 1);
}

#[actix::test]
async fn the_metrics_and_the_example_rules_pass_promtool() {
    let world = World::new();
    let a = world.replica(&format!("{COMMAND}[[jobs]]\nname = 'tick'\nevery = '1h'\ncommand = ['true']")).await;
    a.ends(&a.run("shop", "").await, "succeeded").await;
    a.run("shop", "gate").await;
    a.publish("shop", json!({})).await.is(409);
    let metrics = a.get("/metrics").await.text;
    for line in [
        "publishes_total{outcome=\"in_progress\"} 1",
        "build_duration_seconds_count 1",
        "store_up{store=\"postgres\"} 1",
        "outbox_depth{sink=\"log\"} 0",
        "job_lag_seconds{",
        "actor_restarts_total{actor=\"heartbeat\"} 0",
        "lease_margin_seconds 2",
    ] {
        assert!(metrics.contains(&format!("\nsoloist_{line}")), "{line} in {metrics}");
    }
    assert!(!metrics.contains("shop"));
    fs::write(world.path("metrics"), &metrics).unwrap();
    run(Command::new("promtool").args(["check", "metrics"]).stdin(fs::File::open(world.path("metrics")).unwrap()));
    let rules = repository("examples/deploy/prometheus-rules.yml");
    run(Command::new("promtool").args(["check", "rules"]).arg(&rules));
    for name in fs::read_to_string(rules)
        .unwrap()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("soloist_"))
    {
        assert!(metrics.contains(name), "{name}");
    }
}

#[actix::test]
async fn a_small_post_does_not_wait_behind_large_ones() {
    let world = World::new();
    let a = world.replica("").await;
    // One label set's entries go in turn, so with this no large post ends before the client's time limit.
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.05); RETURN NEW; END $$";
    world
        .sql(&format!("{slow}; CREATE TRIGGER slow BEFORE INSERT ON alerts FOR EACH ROW EXECUTE FUNCTION slow()"))
        .await;
    let alert = |name: &str| json!({ "labels": { "alertname": name, "severity": "P0" } });
    let large = ["A", "B", "C"].map(|name| {
        let body = json!(vec![alert(name); 3000]).to_string() + &" ".repeat(6 << 20);
        Box::pin(Reply::of(a.request(reqwest::Method::POST, "/api/v2/alerts").body(body)))
    });
    let small = async {
        until("two are at work", async || world.count("incidents").await == 2).await;
        // For the third to join the queue.
        pause(1000).await;
        a.post("/api/v2/alerts", json!([alert("Small")])).await.is(200);
    };
    tokio::select! {
        (reply, ..) = futures_util::future::select_all(large) => panic!("a large post ended first: {reply:?}"),
        () = small => {}
    }
    assert_eq!(world.count("incidents").await, 3, "the third large post still waits");
}

#[actix::test]
async fn a_replica_that_never_reached_postgres_does_not_fire_what_is_long_over() {
    let (world, sink) = (World::new(), Far::start());
    let proxy = Proxy::before(&world.database_url).await;
    proxy.set(Fault::Cut);
    let a = world.replica(&(proxy.database(&world.database_url) + &sink.sink("ops"))).await;
    let alert = |name: &str, minutes| {
        let end = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
        json!({ "labels": { "alertname": name }, "endsAt": end.to_string() })
    };
    let reply = a.post("/api/v2/alerts", json!([alert("Over", -60), alert("Near", -5), alert("Firing", 4)])).await;
    assert!(text(&reply.is(503)).starts_with("alert 1: "));
    assert_eq!(["Over", "Near", "Firing"].map(|name| sink.taken(name).len()), [0, 1, 1]);
    proxy.set(Fault::None);
    until("it is taken", async || a.post("/api/v2/alerts", json!([alert("Over", -60)])).await.status == 200).await;
    assert!(sink.taken("Over").is_empty());
}
