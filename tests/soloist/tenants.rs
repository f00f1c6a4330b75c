//! Who asked, and each tenant's share of the builds.

use futures_util::future::join_all;

use crate::{
    access::{secret, tokens},
    support::{world::COMMAND, *},
    tokens::make,
};

async fn publish(replica: &Replica, tenant: &str, number: usize, script: &str) -> Value {
    replica
        .publish(&format!("{tenant}-{number}"), json!({ "tenant": tenant, "params": { "run": script } }))
        .await
        .is(202)
}

async fn running(world: &World) -> Vec<String> {
    world.sql("SELECT app FROM deployments WHERE status = 'building' ORDER BY app").await
}

#[actix::test]
async fn a_free_place_goes_to_the_tenant_with_the_fewest_builds_and_there_to_the_oldest() {
    let world = World::new();
    let [a, b] = world.replicas(&format!("{COMMAND}max_builds = 2")).await;
    let (mut big, mut small) = (Vec::new(), Vec::new());
    for number in 0..200 {
        big.push(publish(&a, "big", number, "gate").await);
        until("no place is idle", async || running(&world).await.len() == big.len().min(4)).await;
    }
    for number in 0..5 {
        small.push(publish(&b, "small", number, "gate").await);
    }
    assert_eq!(b.read(&small[2], "").await.is(200)["waiting"], json!({ "reason": "room", "ahead": 2 }));
    assert!(a.get("/metrics").await.text.contains("soloist_queue_depth 201\n"));
    for (ends, expected) in [
        (&big[0], ["big-1", "big-2", "big-3", "small-0"]),
        (&big[1], ["big-2", "big-3", "small-0", "small-1"]),
        (&big[2], ["big-3", "big-4", "small-0", "small-1"]),
        (&small[0], ["big-3", "big-4", "small-1", "small-2"]),
    ] {
        world.open(ends);
        a.ends(ends, "succeeded").await;
        until("the place is taken", async || running(&world).await.len() == 4).await;
        assert_eq!(running(&world).await, expected);
    }
}

#[actix::test]
async fn equal_tenants_take_turns_and_a_frozen_one_leaves_no_place_idle() {
    let world = World::new();
    let full = world.replica(&format!("{COMMAND}max_builds = 0")).await;
    for tenant in ["a", "b", "c", "frozen"] {
        for number in 0..3 {
            publish(&full, tenant, number, "").await;
        }
    }
    for app in ["frozen-0", "frozen-1", "frozen-2", "b-0"] {
        full.put(&format!("/v1/apps/{app}/freeze"), json!({})).await.is(200);
    }
    let _one_place = world.replica(&format!("{COMMAND}max_builds = 1")).await;
    until("all have run", async || world.builds().len() == 8).await;
    assert!(
        world.builds().iter().map(|build| &build.app).eq(&["a-0", "b-1", "c-0", "a-1", "b-2", "c-1", "a-2", "c-2"])
    );
}

#[actix::test]
async fn a_tenants_limit_holds_across_replicas() {
    let world = World::new();
    let replicas = world.replicas::<3>(&format!("{COMMAND}max_builds_per_tenant = 2")).await;
    let first = join_all(
        (0..30).map(|number| publish(&replicas[number % 3], "big", number, "until [ -e go ]; do sleep 0.02; done")),
    )
    .await;
    replicas[0].ends(&publish(&replicas[1], "small", 0, "").await, "succeeded").await;
    assert_eq!(running(&world).await.len(), 2);
    std::fs::write(world.path("go"), "").unwrap();
    for deployment in &first {
        replicas[0].ends(deployment, "succeeded").await;
    }
    let at_once = "SELECT max((SELECT count(*) FROM deployments WHERE tenant = 'big' AND started_at <= d.started_at \
                   AND finished_at > d.started_at)) FROM deployments d";
    assert_eq!(world.sql(at_once).await, ["2"]);
}

#[actix::test]
async fn a_deployment_says_why_it_waits_and_is_not_listed_as_running() {
    let world = World::new();
    let a = world.replica(&format!("{COMMAND}max_builds = 0")).await;
    let holder = a.publish("shop", json!({ "revision": "v1" })).await.is(202);
    let next = a.publish("shop", json!({ "revision": "v2", "if_busy": "queue" })).await.is(202);
    let reason = async |deployment| a.read(deployment, "").await.is(200)["waiting"]["reason"].clone();
    assert_eq!([reason(&holder).await, reason(&next).await], ["room", "holder"]);
    let status = a.cli(&["status", "shop"]).await.exits(0).out;
    assert!(status.contains("running  -\n") && status.contains("waits for room, revision v1"), "{status}");
    let oldest = async || a.get("/metrics").await.text.contains("soloist_queue_oldest_wait_seconds 0.0\n");
    assert!(!oldest().await);
    a.put("/v1/apps/shop/freeze", json!({})).await.is(200);
    assert!(reason(&holder).await == "freeze" && oldest().await);
}

#[actix::test]
async fn a_tokens_own_tenant_holds_and_its_name_is_the_default() {
    let world = World::new();
    let mut a = world.replica(&(COMMAND.to_owned() + &tokens())).await;
    a.token = Some(secret("admin"));
    assert_eq!(a.publish("one", json!({})).await.is(202)["tenant"], "admin");
    a.token = make(&a, json!({ "name": "ci", "role": "publish", "tenant": "acme" })).await;
    for _ in 0..2 {
        assert_eq!(a.cli(&["publish", "shop", "--tenant", "zeta", "--json"]).await.json()["tenant"], "acme");
    }
    assert_eq!(a.post("/v1/apps/shop/rollback", json!({ "tenant": "zeta" })).await.is(202)["tenant"], "acme");
}

#[actix::test]
async fn who_asked_is_kept_and_shown_and_is_no_part_of_the_request() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let request = |user: &str| json!({ "on_behalf_of": user, "params": { "run": "echo \"$SOLOIST_BY/$SOLOIST_ON_BEHALF_OF\"; gate" } });
    let first = a.publish("shop", request(" Ann <ann@example.com> ")).await.is(202);
    let lost = a.publish("shop", request("bob")).await.refused(409, "publish_in_progress");
    assert_eq!([&lost["same_request"], &lost["on_behalf_of"]], [&json!(true), &json!("Ann <ann@example.com>")]);
    world.open(&first);
    a.ends(&first, "succeeded").await;
    assert_eq!(a.read(&first, "/log").await.text, "local/Ann <ann@example.com>\n");
    a.cli(&["publish", "shop"]).await.exits(0);
    assert!(a.post("/v1/apps/shop/rollback", json!({})).await.is(202)["on_behalf_of"].is_null());
    a.cli(&["cancel", "shop", "--on-behalf-of", "carol"]).await.exits(0);
    assert!(a.cli(&["freeze", "shop", "--on-behalf-of", "dan"]).await.exits(0).out.contains("by local for dan"));
    let events = a.events("type=deployment.cancelled,app.frozen").await;
    assert_eq!(each(&events, "on_behalf_of"), ["carol", "dan"]);
    let history = a.cli(&["history", "shop"]).await.out;
    assert!(history.contains("cancelled by local for carol") && history.contains("local for Ann"), "{history}");
    a.publish("blog", request("two\nlines")).await.refused(400, "invalid_request");
}

#[actix::test]
async fn starting_a_build_reads_few_of_the_many_that_wait() {
    let world = World::new();
    let _full = world.replica(&format!("{COMMAND}max_builds = 0")).await;
    let queue = "INSERT INTO deployments (id, app, slug, names_slug, status, by, tenant, params, created_at) \
                 SELECT gen_random_uuid(), n, n, false, 'queued', 'local', n % 1000, '{}', clock_timestamp() FROM generate_series(1, 20000) n; \
                 INSERT INTO apps (id, slug, holder) SELECT app, slug, id FROM deployments";
    let start = world.function("start_builds").await;
    for statement in [queue, "ANALYZE deployments"] {
        world.sql(statement).await;
        let read = world
            .sql(&format!(
                "SELECT count(*) FROM {start}(gen_random_uuid(), gen_random_uuid(), 'build', 60, 1, NULL); \
             SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'deployments'::regclass"
            ))
            .await;
        assert!(read[0] == "1" && read[1].parse::<u32>().unwrap() < 20, "{read:?}");
    }
}
