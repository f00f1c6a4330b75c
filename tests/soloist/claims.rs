//! Who wins a publish, and what the others are told.

use futures_util::future::join_all;
use reqwest::Method;

use crate::support::{world::COMMAND, *};

fn gated(revision: &str) -> Value {
    json!({ "revision": revision, "params": { "run": "gate" } })
}

#[actix::test]
async fn b1_b2_three_simultaneous_publishes_build_once_for_300_rounds() {
    let world = World::new();
    let replicas = world.replicas::<3>(COMMAND).await;
    for round in 0..300 {
        // Each app has a first publish and a republish, and every other app names its slug.
        let (app, mut body) = (format!("app-{}", round / 2), gated("v"));
        if round % 4 < 2 {
            body["slug"] = json!(format!("slug-{round}"));
        }
        let mut replies = join_all(replicas.iter().map(|replica| replica.publish(&app, body.clone()))).await;
        replies.sort_by_key(|reply| reply.status);
        let winner = replies.remove(0).is(202);
        for loser in replies {
            let problem = loser.refused(409, "publish_in_progress");
            assert_eq!((&problem["deployment_id"], &problem["same_request"]), (&winner["id"], &json!(true)));
            assert_eq!((&problem["by"], &problem["since"]), (&winner["by"], &winner["created_at"]));
        }
        world.open(&winner);
        replicas[round % 3].ends(&winner, "succeeded").await;
        assert_eq!(world.builds().len(), round + 1);
    }
    assert_eq!(world.count("alerts").await, 0, "a lost race is no failure");
    assert_eq!(world.count("slugs").await, 150);
}

#[actix::test]
async fn b1_a_claim_that_waited_for_a_rivals_lock_loses() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    a.ends(&a.run("shop", "").await, "succeeded").await;
    let blocker = world.connect().await;
    blocker.batch_execute("BEGIN; SELECT FROM apps FOR UPDATE").await.unwrap();
    let release = async {
        let waiting =
            format!("pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%{}%claim%'", world.namespace);
        until("both claims wait", async || world.count(&waiting).await == 2).await;
        blocker.batch_execute("COMMIT").await.unwrap();
    };
    let (first, second, ()) = tokio::join!(a.publish("shop", gated("v")), b.publish("shop", gated("v")), release);
    assert_eq!(first.status + second.status, 202 + 409, "{first:?} {second:?}");
    assert_eq!(world.count("deployments").await, 2);
}

#[actix::test]
async fn a_loser_learns_whether_its_own_request_is_running() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    a.publish("shop", gated("v1")).await.is(202);
    let cases = [
        (gated("v1"), true),
        (json!({ "revision": " v1 ", "slug": "SHOP", "params": { "run": "gate" } }), true),
        (gated("v2"), false),
        (json!({ "params": { "run": "gate" } }), false),
        (json!({ "revision": "v1" }), false),
        (json!({ "revision": "v1", "slug": "store", "params": { "run": "gate" } }), false),
    ];
    // All at once, so that they share reads.
    for (reply, (body, same)) in
        join_all(cases.iter().map(|(body, _)| b.publish("shop", body.clone()))).await.into_iter().zip(&cases)
    {
        let problem = reply.refused(409, "publish_in_progress");
        assert_eq!((&problem["same_request"], &problem["revision"]), (&json!(same), &json!("v1")), "{body}");
    }
}

#[actix::test]
async fn crowds_of_losers_of_any_size_and_a_lone_one_after_them_are_all_answered() {
    let world = World::new();
    let a = world.replica("[publish]\ncommand = ['true']\nmax_builds = 0").await;
    let holder = a.publish("shop", json!({})).await.is(202);
    for size in [60, 1, 24, 23, 3, 1].repeat(10) {
        for reply in futures_util::future::join_all((0..size).map(|_| a.publish("shop", json!({})))).await {
            assert_eq!(reply.refused(409, "publish_in_progress")["deployment_id"], holder["id"]);
        }
    }
}

#[actix::test]
async fn b6_of_two_apps_that_race_for_a_slug_one_owns_it() {
    let world = World::new();
    let [a, b] = world.replicas("[publish]\ncommand = ['true']\nmax_builds = 0").await;
    for round in 0..60 {
        let (apps, slugs) =
            ([format!("first-{round}"), format!("second-{round}")], [format!("Shop{round}"), format!("shop{round}")]);
        // On one replica the two can share a statement.
        let other = if round % 2 == 0 { &a } else { &b };
        let (one, two) = tokio::join!(
            a.publish(&apps[0], json!({ "slug": slugs[0] })),
            other.publish(&apps[1], json!({ "slug": slugs[1] }))
        );
        let (winner, loser) = if one.status == 202 { (one, two) } else { (two, one) };
        let winner = winner.is(202);
        assert_eq!(winner["slug"], slugs[1]);
        assert!(!loser.text.contains(text(&winner["app"])) && !loser.text.contains(text(&winner["id"])));
        assert!(text(&loser.refused(409, "slug_taken")["detail"]).contains("Rename"));
    }
    assert_eq!(world.count("apps").await, 60, "a refused publish leaves nothing behind");
}

#[actix::test]
async fn a_rename_holds_both_names_until_it_ends() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let is_free = async |slug: &str| {
        let reply = a.publish("rival", json!({ "slug": slug })).await;
        if reply.status == 202 {
            a.ends(&reply.json, "succeeded").await;
            a.delete("/v1/apps/rival").await.is(204);
        }
        reply.status == 202
    };
    a.ends(&a.run("shop", "").await, "succeeded").await;
    for (run, status, kept, freed) in
        [("gate; false", "failed", "shop", "store"), ("gate", "succeeded", "store", "shop")]
    {
        let rename = a.publish("shop", json!({ "slug": "store", "params": { "run": run } })).await.is(202);
        assert!(!is_free("shop").await && !is_free("store").await);
        assert_eq!(a.app("shop").await["slug"], "shop");
        world.open(&rename);
        a.ends(&rename, status).await;
        assert!(!is_free(kept).await && is_free(freed).await);
    }
    assert_eq!(a.run("shop", "").await["slug"], "store", "an omitted slug keeps the present one");
    assert_eq!(a.ends(&a.run("My_App", "").await, "succeeded").await["slug"], "my-app");
    a.publish("my.app", json!({})).await.refused(409, "slug_taken");
    a.ends(&a.publish("My_App", json!({ "slug": "mine" })).await.is(202), "succeeded").await;
    assert_eq!(a.run("My_App", "").await["slug"], "mine");
}

#[actix::test]
async fn one_idempotency_key_gives_one_deployment_for_a_day() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let send = async |replica: &Replica, key: &str, body: &Value| {
        Reply::of(replica.request(Method::POST, "/v1/apps/shop/publish").header("Idempotency-Key", key).json(body))
            .await
    };
    for round in 0..40 {
        let (key, body) = (
            format!("key-{round}"),
            json!({ "revision": "v1", "if_busy": if round % 2 == 0 { "queue" } else { "reject" } }),
        );
        let (one, two) = tokio::join!(send(&a, &key, &body), send(&b, &key, &body));
        let first = one.is(202);
        assert_eq!(two.is(202)["id"], first["id"]);
        a.ends(&first, "succeeded").await;
        let replay = send(&b, &format!("\"{key}\""), &body).await.is(202);
        assert_eq!((&replay["id"], &replay["status"]), (&first["id"], &json!("succeeded")));
        send(&a, &key, &json!({ "revision": "v2" })).await.refused(422, "idempotency_mismatch");
    }
    assert_eq!(world.builds().len(), 40);
}

#[actix::test]
async fn the_fence_rises_across_delete_and_recreate() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let (building, other) = (a.run("shop", "gate").await, a.run("blog", "gate").await);
    b.delete("/v1/apps/shop").await.refused(409, "app_busy");
    world.open(&building);
    a.ends(&building, "succeeded").await;
    b.ends(&b.run("shop", "echo hello").await, "succeeded").await;
    b.delete("/v1/apps/shop").await.is(204);
    a.read(&building, "").await.refused(404, "not_found");
    assert_eq!((world.count("logs").await, a.status(&other).await), (0, json!("building")));
    a.ends(&a.run("shop", "").await, "succeeded").await;
    let fences: Vec<_> = world.builds().iter().filter(|build| build.app == "shop").map(|build| build.fence).collect();
    assert!(fences.len() == 3 && fences.is_sorted_by(|a, b| a < b), "{fences:?}");
}

#[actix::test]
async fn past_max_builds_a_publish_is_queued_survives_a_restart_and_starts_in_order() {
    let world = World::new();
    let config = format!("{COMMAND}max_builds = 1");
    let mut a = world.replica(&config).await;
    assert_eq!(a.run("first", "gate").await["status"], "building");
    let mut queued = Vec::new();
    for app in ["c", "a", "b"] {
        queued.push(a.run(app, "").await);
        assert!(queued.last().is_some_and(|last| last["status"] == "queued" && last["fence"].is_null()));
    }
    assert_eq!(a.publish("a", json!({})).await.refused(409, "publish_in_progress")["deployment_id"], queued[1]["id"]);
    until("the first starts", async || world.builds().len() == 1).await;
    a.kill();
    let b = world.replica(&config).await;
    b.ends(&queued[2], "succeeded").await;
    assert_eq!(world.builds().iter().map(|build| &build.app).collect::<Vec<_>>(), ["first", "c", "a", "b"]);
}

#[actix::test]
async fn a_lost_reply_to_a_claim_or_a_finish_changes_nothing() {
    let world = World::new();
    let proxy = Proxy::before(&world.database_url).await;
    let a = world.replica(&format!("{}{COMMAND}max_builds = 1", proxy.database(&world.database_url))).await;
    proxy.set(Fault::DropReplyTo(".claim_"));
    let first = a.run("shop", "gate").await;
    assert_eq!(proxy.fault(), Fault::None);
    world.started(&first).await;
    let second = a.run("blog", "gate").await;
    proxy.set(Fault::DropReplyTo(".start_builds_"));
    world.open(&first);
    world.started(&second).await;
    assert_eq!(proxy.fault(), Fault::None);
    proxy.set(Fault::DropReplyTo(".finish_"));
    world.open(&second);
    until("the finish is sent", async || proxy.fault() == Fault::None).await;
    a.ends(&second, "succeeded").await;
    assert_eq!((world.builds().len(), world.count("deployments").await), (2, 2));
}

#[actix::test]
async fn a_won_claim_builds_although_its_caller_has_gone() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let blocker = world.connect().await;
    blocker.batch_execute("BEGIN; LOCK slugs").await.unwrap();
    let waiting =
        format!("pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%{}%claim%'", world.namespace);
    tokio::select! {
        reply = a.publish("shop", json!({})) => panic!("{reply:?}"),
        () = until("the claim waits", async || world.count(&waiting).await == 1) => {}
    }
    blocker.batch_execute("COMMIT").await.unwrap();
    until("it is live", async || a.get("/v1/apps/shop").await.json["live"]["status"] == "succeeded").await;
}

#[actix::test]
async fn a_claim_that_commits_long_after_its_caller_gave_up_is_built() {
    let world = World::new();
    let proxy = Proxy::before(&world.database_url).await;
    let a = world.replica(&(proxy.database(&world.database_url) + COMMAND)).await;
    proxy.set(Fault::Delay(".claim_", 13));
    let hold_up_the_retry = async {
        until("the claim is on its way", async || proxy.fault() == Fault::None).await;
        proxy.set(Fault::Delay(".inspect_apps_", 5));
    };
    tokio::join!(a.publish("shop", json!({})), hold_up_the_retry).0.refused(503, "unavailable");
    assert_eq!(world.count("deployments").await, 0);
    until("it is live", async || a.get("/v1/apps/shop").await.json["live"]["status"] == "succeeded").await;
    assert_eq!(world.builds().len(), 1);
}
