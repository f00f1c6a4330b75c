//! One stuck row, queue or shortage harms nothing else.

use std::{cell::Cell, process::Command};

use futures_util::future::join_all;

use crate::support::{servers::run, world::COMMAND, *};

/// Sends requests about a locked row together with others. Every other one must be answered while the locked
/// ones still wait, and each of those gets 503.
async fn neighbours_pass(stuck: impl AsyncFn() -> Reply, neighbour: impl AsyncFn(usize) -> Reply) {
    let refused = Cell::new(0);
    let stuck = join_all((0..30).map(async |_| {
        stuck().await.refused(503, "unavailable");
        refused.update(|count| count + 1);
    }));
    let neighbours = async {
        for round in 0..4 {
            let replies = join_all((0..10).map(|n| neighbour(round * 10 + n))).await;
            assert!(replies.iter().all(|reply| reply.status < 300), "{replies:?}");
        }
        assert_eq!(refused.get(), 0, "the neighbours waited for the lock");
    };
    tokio::join!(stuck, neighbours);
}

#[actix::test]
async fn a_locked_row_delays_no_neighbour() {
    let world = World::new();
    let a = world.replica("[publish]\ncommand = ['true']\nmax_builds = 0").await;
    let put =
        async |id: &str| a.put(&format!("/v1/workspaces/{id}"), json!({ "sandbox_id": "s", "state": "gone" })).await;
    let resolve = async |subject: &str| a.post("/v1/alerts/resolve", json!({ "name": "x", "subject": subject })).await;
    a.cancel(&a.publish("stuck", json!({})).await.is(202), false).await;
    put("stuck").await.is(200);
    a.raise("x", "stuck").await.is(202);
    let blocker = world.connect().await;
    blocker.batch_execute("BEGIN; SELECT FROM apps, workspaces, incidents FOR UPDATE").await.unwrap();
    let publish = async |app: &str| a.publish(app, json!({})).await;
    neighbours_pass(async || publish("stuck").await, async |n| publish(&format!("app-{n}")).await).await;
    neighbours_pass(
        async || a.put("/v1/apps/stuck/freeze", json!({})).await,
        async |n| publish(&format!("next-{n}")).await,
    )
    .await;
    neighbours_pass(async || put("stuck").await, async |n| put(&n.to_string()).await).await;
    neighbours_pass(async || resolve("stuck").await, async |n| resolve(&n.to_string()).await).await;
    assert!(!a.log().contains("store is unavailable"), "{}", a.log());
}

#[actix::test]
async fn locked_rows_hold_up_no_other_build_job_or_count() {
    let world = World::new();
    let job = |name: &str| format!("[[jobs]]\nname = '{name}'\nevery = '1s'\ncommand = ['true']\n");
    let config = format!("{COMMAND}max_builds = 2\n{}", job("stuck"));
    let a = world.replica(&config).await;
    let (finishing, running) = (a.run("finishing", "gate; echo line").await, a.run("running", "gate").await);
    let (waiting, other) = (a.run("waiting", "").await, a.run("other", "echo line").await);
    a.raise("x", "stuck").await.is(202);
    let blocker = world.connect().await;
    let locks = "BEGIN; SELECT FROM apps WHERE id = 'finishing' FOR UPDATE; SELECT FROM jobs, alerts, replicas FOR UPDATE; \
                 SELECT FROM deployments WHERE app IN ('finishing', 'waiting') FOR UPDATE";
    blocker.batch_execute(locks).await.unwrap();
    world.open(&finishing);
    world.open(&running);
    a.ends(&other, "succeeded").await;
    for subject in ["stuck", "free", "free"] {
        a.raise("x", subject).await;
    }
    let counts =
        async || a.alerts("x").await.iter().map(|alert| alert["suppressed"].as_u64().unwrap()).collect::<Vec<_>>();
    until("the free one is counted", async || counts().await == [1, 0]).await;
    let b = world.replica(&(config + &job("free"))).await;
    until("the free job runs", async || b.runs("free").await.len() > 1).await;
    drop(blocker);
    a.ends(&finishing, "succeeded").await;
    a.ends(&waiting, "succeeded").await;
    until("both are counted", async || counts().await == [1, 1]).await;
}

#[actix::test]
async fn a_long_queue_of_one_subject_keeps_its_order_and_no_take_walks_it() {
    // On a shared server, another test's open transaction would keep dead index entries in every take's way.
    let postgres = Postgres::start_with("", &[]);
    let (world, sink) = (World::on(postgres.url()), Far::start());
    let [mut a, mut b] = world.replicas(&sink.sink("ops")).await;
    // A P0 stands after each resolve, so that both rules of order are at work.
    let queue = "INSERT INTO sink_pauses VALUES ('ops', 'infinity'); \
        INSERT INTO alerts (id, key, raised_at, severity, status, name, subject, message) \
        SELECT gen_random_uuid(), md5('')::uuid, now(), 2 * least(n % 3, 1), CASE n % 3 WHEN 2 THEN 'resolved' ELSE 'firing' END, 'x', '', n \
        FROM generate_series(0, 19999) n; \
        INSERT INTO outbox (key, alert, severity, resolves, sink) \
        SELECT key, id, severity, status = 'resolved', 'ops' FROM alerts ORDER BY message::int";
    world.sql(queue).await;
    until("the queue is deferred", async || world.count("outbox WHERE due_at < 'infinity'").await == 1).await;
    // Statistics that know of one key only invite the worst plans.
    world.sql("ANALYZE outbox; DELETE FROM sink_pauses").await;
    until("many have arrived", async || sink.calls().len() >= 300).await;
    tokio::join!(a.stop(), b.stop());
    let order: Vec<usize> = sink.taken("x").iter().map(|alert| text(&alert["message"]).parse().unwrap()).collect();
    assert_eq!(order, (0..order.len()).collect::<Vec<_>>());
    let indexes = format!("FROM pg_stat_user_indexes WHERE schemaname = '{}' AND relname = 'outbox'", world.namespace);
    let reads: usize = world.sql(&format!("SELECT sum(idx_tup_read) {indexes}")).await[0].parse().unwrap();
    let each = world.sql(&format!("SELECT (indexrelname, idx_scan, idx_tup_read) {indexes}")).await;
    assert!(reads < order.len() * 3000, "{reads} index entries were read for {} deliveries: {each:?}", order.len());
}

#[actix::test]
async fn out_of_file_descriptors_a_build_waits() {
    let world = World::new();
    let a = world.replica(&format!("{COMMAND}max_builds = 40")).await;
    join_all((0..12).map(|_| a.list("/v1/apps"))).await;
    let open = std::fs::read_dir(format!("/proc/{}/fd", a.process_id())).unwrap().count();
    run(Command::new("prlimit").args([format!("--pid={}", a.process_id()), format!("--nofile={}:", open + 24)]));
    let mut deployments = Vec::new();
    for n in 0..20 {
        deployments.push(a.run(&format!("app-{n}"), "gate; echo https://app >$SOLOIST_URL_FILE").await);
    }
    until("some wait", async || a.log().contains("waits for resources")).await;
    deployments.iter().for_each(|deployment| world.open(deployment));
    until("all have ended", async || world.count("deployments WHERE finished_at IS NULL").await == 0).await;
    assert_eq!(world.count("deployments WHERE status = 'succeeded' AND url = 'https://app'").await, 20);
}
