//! Queueing behind a holder, sequences, rollbacks and freezes.

use futures_util::future::join_all;

use crate::support::{
    world::{COMMAND, SHORT_LEASE},
    *,
};

async fn queue(replica: &Replica, revision: &str) -> Value {
    replica.publish("shop", json!({ "revision": revision, "if_busy": "queue" })).await.is(202)
}

#[actix::test]
async fn the_newest_successor_wins() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let v1 = a.run("shop", "gate").await;
    let (v2, v3) = (queue(&b, "v2").await, queue(&a, "v3").await);
    assert_eq!(b.ends(&v2, "superseded").await["replaced_by"], v3["id"]);
    let app = b.app("shop").await;
    assert_eq!(
        (&app["running"]["id"], &app["queued"]["id"], &app["queued"]["status"]),
        (&v1["id"], &v3["id"], &json!("queued"))
    );
    world.open(&v1);
    b.ends(&v3, "succeeded").await;
    assert_eq!(world.builds().iter().map(|build| &*build.id).collect::<Vec<_>>(), [text(&v1["id"]), text(&v3["id"])]);
}

#[actix::test]
async fn of_racing_sequences_the_highest_ends_up_live() {
    let world = World::new();
    let replicas = world.replicas::<3>(COMMAND).await;
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..25 {
        let mut sequences: Vec<usize> = (round * 9..round * 9 + 9).collect();
        random.shuffle(&mut sequences);
        let send = |(at, n): (usize, &usize)| {
            replicas[at % 3].publish("shop", json!({ "sequence": n, "slug": format!("s{n}"), "if_busy": "queue" }))
        };
        for reply in join_all(sequences.iter().enumerate().map(send)).await {
            assert!(reply.status == 202 || reply.json["code"] == "stale_sequence", "{reply:?}");
        }
        let app = until("all have ended", async || {
            Some(replicas[0].app("shop").await).filter(|app| app["running"].is_null())
        })
        .await;
        assert_eq!(app["live"]["sequence"], round * 9 + 8);
        assert_eq!(world.sql("SELECT slug FROM slugs").await, [text(&app["slug"])]);
    }
    assert_eq!(world.count("deployments WHERE finished_at IS NULL").await, 0);
    assert!(world.builds().is_sorted_by(|a, b| a.fence < b.fence));
}

#[actix::test]
async fn a_lower_sequence_is_refused_and_a_rollback_works() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let roll_back = async |body: Value| a.post("/v1/apps/shop/rollback", body).await;
    roll_back(json!({})).await.refused(404, "not_found");
    let v6 = a.publish("shop", json!({ "revision": "v6", "sequence": 6, "params": { "size": "s" } })).await.is(202);
    a.ends(&v6, "succeeded").await;
    roll_back(json!({})).await.refused(409, "nothing_to_roll_back");
    let v8 = a.publish("shop", json!({ "revision": "v8", "sequence": 8, "slug": "store" })).await.is(202);
    a.ends(&v8, "succeeded").await;
    a.publish("shop", json!({ "revision": "v7", "sequence": 7 })).await.refused(409, "stale_sequence");
    let failed = a.ends(&a.run("shop", "false").await, "failed").await;
    let foreign = a.ends(&a.run("blog", "").await, "succeeded").await;
    for target in [failed, foreign] {
        roll_back(json!({ "to": target["id"] })).await.refused(409, "nothing_to_roll_back");
    }
    let rival = a.run("shop", "gate").await;
    assert_eq!(roll_back(json!({})).await.refused(409, "publish_in_progress")["rollback_to"], v6["id"]);
    a.cancel(&rival, false).await;
    a.ends(&rival, "cancelled").await;
    let back = a.ends(&roll_back(json!({ "to": "v6" })).await.is(202), "succeeded").await;
    assert_eq!(
        [&back["revision"], &back["params"], &back["rollback_of"], &back["slug"]],
        [&v6["revision"], &v6["params"], &v6["id"], &v8["slug"]]
    );
    a.ends(&roll_back(json!({ "to": v8["id"] })).await.is(202), "succeeded").await;
    assert_eq!(a.app("shop").await["live"]["revision"], "v8");
    a.publish("shop", json!({ "sequence": 7 })).await.refused(409, "stale_sequence");
}

#[actix::test]
async fn a_successor_starts_however_the_holder_ends() {
    let world = World::new();
    let mut a = world.replica(&format!("{SHORT_LEASE}timeout = '4s'")).await;
    let b = world.replica(SHORT_LEASE).await;
    for (ending, status) in [
        ("success", "succeeded"),
        ("failure", "failed"),
        ("cancel", "cancelled"),
        ("force", "cancelled"),
        ("timeout", "failed"),
        ("death", "abandoned"),
    ] {
        let holder = a.run("shop", if ending == "failure" { "gate; false" } else { "gate" }).await;
        world.started(&holder).await;
        let successor = queue(&b, ending).await;
        match ending {
            "success" | "failure" => world.open(&holder),
            "cancel" | "force" => drop(b.cancel(&holder, ending == "force").await),
            "death" => a.kill(),
            _ => {}
        }
        b.ends(&successor, "succeeded").await;
        b.ends(&holder, status).await;
    }
    assert_eq!(world.builds().len(), 12);
}

#[actix::test]
async fn a_successor_without_a_slug_keeps_the_one_its_holder_gave() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    a.ends(&a.run("shop", "").await, "succeeded").await;
    let rename = a.publish("shop", json!({ "slug": "store", "params": { "run": "gate" } })).await.is(202);
    let dropped = a.publish("shop", json!({ "slug": "market", "if_busy": "queue" })).await.is(202);
    a.publish("rival", json!({ "slug": "market" })).await.refused(409, "slug_taken");
    assert_eq!(a.cancel(&dropped, false).await["status"], "cancelled");
    assert_eq!(a.app("shop").await["running"]["id"], rename["id"]);
    let successor = queue(&a, "v2").await;
    world.open(&rename);
    assert_eq!(a.ends(&successor, "succeeded").await["slug"], "store");
    assert_eq!(world.sql("SELECT slug FROM slugs").await, ["store"]);
}

#[actix::test]
async fn a_freeze_refuses_publishes_and_holds_back_the_successor() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let holder = a.run("shop", "gate").await;
    let successor = queue(&a, "v2").await;
    assert_eq!(
        b.put("/v1/apps/shop/freeze", json!({ "reason": "an incident" })).await.is(200)["frozen"]["by"],
        "local"
    );
    assert!(
        text(&a.publish("shop", json!({ "if_busy": "queue" })).await.refused(409, "app_frozen")["detail"])
            .contains("an incident")
    );
    world.open(&holder);
    a.ends(&holder, "succeeded").await;
    assert_eq!(a.run("blog", "").await["status"], "building", "a frozen app holds up no other");
    assert_eq!(a.read(&successor, "?wait=2s").await.is(200)["status"], "queued");
    b.delete("/v1/apps/shop/freeze").await.is(200);
    a.ends(&successor, "succeeded").await;
    b.put("/v1/apps/shop/freeze", json!({})).await.is(200);
    a.publish("shop", json!({})).await.refused(409, "app_frozen");
    a.post("/v1/apps/shop/rollback", json!({})).await.refused(409, "app_frozen");
    a.delete("/v1/apps/shop").await.refused(409, "app_frozen");
}

#[actix::test]
async fn a_rollback_is_replayed_although_its_target_has_been_pruned() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let first = a.ends(&a.run("shop", "").await, "succeeded").await;
    let roll_back = async |body: Value| {
        Reply::of(a.request(reqwest::Method::POST, "/v1/apps/shop/rollback").header("Idempotency-Key", "k").json(&body))
            .await
    };
    let rollback = roll_back(json!({ "to": first["id"] })).await.is(202);
    world.sql(&format!("DELETE FROM deployments WHERE id = '{}'", text(&first["id"]))).await;
    assert_eq!(roll_back(json!({ "to": first["id"] })).await.is(202)["id"], rollback["id"]);
    roll_back(json!({})).await.refused(422, "idempotency_mismatch");
}

#[actix::test]
async fn a_successor_that_ends_up_with_another_slug_is_not_the_same_request() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let rename = a.publish("shop", json!({ "params": { "run": "" } })).await.is(202);
    a.ends(&rename, "succeeded").await;
    let rename = a.publish("shop", json!({ "slug": "store", "params": { "run": "gate" } })).await.is(202);
    let named = a.publish("shop", json!({ "revision": "v2", "slug": "shop", "if_busy": "queue" })).await.is(202);
    let (unnamed, last) = (queue(&a, "v2").await, queue(&a, "v2").await);
    let result = async |deployment: &Value| a.read(deployment, "?result=True").await.is(200)["id"].clone();
    assert_eq!(result(&named).await, named["id"]);
    world.open(&rename);
    assert_eq!(a.ends(&last, "succeeded").await["slug"], "store");
    assert_eq!([&result(&named).await, &result(&unnamed).await], [&named["id"], &last["id"]]);
}
