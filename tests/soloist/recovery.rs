//! What people do when a deploy has gone wrong: roll back, freeze, cancel, and mend a sequence.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::{
    access::{secret, tokens},
    support::{
        replica::{Output, PROGRAM},
        world::COMMAND,
        *,
    },
};

async fn release(replica: &Replica, revision: &str, script: &str, status: &str) -> Value {
    replica
        .ends(
            &replica.publish("shop", json!({ "revision": revision, "params": { "run": script } })).await.is(202),
            status,
        )
        .await
}

async fn queue(replica: &Replica, revision: &str) -> Value {
    replica.publish("shop", json!({ "revision": revision, "if_busy": "queue" })).await.is(202)
}

#[actix::test]
async fn back_is_refused_while_it_can_mean_two_things() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let (v1, v2) = (release(&a, "v1", "", "succeeded").await, release(&a, "v2", "", "succeeded").await);
    let is_refused = async |body: Value| {
        let problem = a.post("/v1/apps/shop/rollback", body).await.refused(409, "ambiguous_rollback");
        assert!([&v1, &v2].iter().all(|choice| text(&problem["detail"]).contains(text(&choice["id"]))), "{problem}");
    };
    release(&a, "v3", "false", "failed").await;
    is_refused(json!({})).await;
    let v4 = a.run("shop", "gate").await;
    world.started(&v4).await;
    is_refused(json!({ "if_busy": "queue" })).await;
    a.cancel(&v4, false).await;
    a.ends(&v4, "cancelled").await;
    is_refused(json!({})).await;
    a.cli(&["rollback", "shop", "--to", "v3"]).await.exits(1);
    assert!(a.cli(&["rollback", "shop", "--to", " v2"]).await.exits(0).err.starts_with("Rolling shop back to v2,"));
    assert_eq!(a.cli(&["rollback", "shop", "--json"]).await.json()["revision"], "v1", "and not v2 again");
    a.cli(&["rollback", "shop"]).await.exits(0);

    // What never started has changed nothing.
    let (v5, unstarted) = (a.run("shop", "gate").await, queue(&a, "v6").await);
    a.cancel(&unstarted, false).await;
    world.open(&v5);
    a.ends(&v5, "succeeded").await;
    assert_eq!(a.cli(&["rollback", "shop", "--json"]).await.json()["revision"], "v2");
    release(&a, "v1", "true", "succeeded").await;
    a.post("/v1/apps/shop/rollback", json!({ "to": "v1" })).await.refused(409, "ambiguous_rollback");
}

#[actix::test]
async fn only_an_admin_passes_a_freeze_and_what_it_holds_back_stays_queued() {
    let world = World::new();
    let mut a = world.replica(&(COMMAND.to_owned() + &tokens())).await;
    a.token = Some(secret("admin"));
    release(&a, "v1", "", "succeeded").await;
    let (bad, held) = (a.run("shop", "gate").await, queue(&a, "v3").await);
    a.cli(&["freeze", "shop"]).await.exits(0);
    world.open(&bad);
    a.ends(&bad, "succeeded").await;
    assert!(a.cli(&["rollback", "shop"]).await.exits(1).err.contains("--override-freeze"));
    a.token = Some(secret("publish"));
    a.publish("shop", json!({ "override_freeze": true })).await.refused(403, "forbidden");
    a.post("/v1/apps/shop/rollback", json!({ "override_freeze": true })).await.refused(403, "forbidden");
    a.token = Some(secret("admin"));
    let back = a.cli(&["rollback", "shop", "--override-freeze", "--json"]).await.json();
    assert_eq!((text(&back["revision"]), &back["overrides_freeze"]), ("v1", &json!(true)));
    a.cli(&["run", "shop", "--override-freeze", "--", "./deploy.sh"]).await.exits(0);
    let slow = a.publish("shop", json!({ "override_freeze": true, "params": { "run": "gate" } })).await.is(202);
    a.publish("shop", json!({ "override_freeze": true })).await.refused(409, "publish_in_progress");
    world.open(&slow);
    a.ends(&slow, "succeeded").await;
    assert!(
        a.read(&held, "?wait=1500ms").await.is(200)["status"] == "queued" && a.app("shop").await["frozen"].is_object()
    );
    assert!(a.log().contains("freeze overridden by=\"admin\""));
    assert!(a.cli(&["unfreeze", "shop"]).await.exits(0).err.contains("shop at v3, queued by admin, starts now"));
    a.ends(&held, "succeeded").await;
    assert_eq!(world.builds().len(), 6);
}

#[actix::test]
async fn a_publish_that_passes_two_held_ones_leaves_the_later_of_them() {
    let world = World::new();
    let full = world.replica(&format!("{COMMAND}max_builds = 0")).await;
    let (older, later) = (queue(&full, "v1").await, queue(&full, "v2").await);
    full.put("/v1/apps/shop/freeze", json!({})).await.is(200);
    let fix = full.publish("shop", json!({ "override_freeze": true })).await.is(202);
    assert_eq!(full.ends(&older, "superseded").await["replaced_by"], later["id"]);
    let _roomy = world.replica(COMMAND).await;
    full.ends(&fix, "succeeded").await;
    assert_eq!((&full.app("shop").await["running"]["id"], world.builds().len()), (&later["id"], 1));
}

#[actix::test]
async fn a_freeze_can_come_first_ends_by_itself_and_is_replaced_only_on_request() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    a.ends(&a.publish("other", json!({ "slug": "blog" })).await.is(202), "succeeded").await;
    for app in ["shop", "blog"] {
        for _ in 0..2 {
            a.cli(&["freeze", app, "--reason", "launch day"]).await.exits(0);
        }
        b.publish(app, json!({})).await.refused(409, "app_frozen");
    }
    assert!(a.cli(&["freeze", "shop", "--for", "1s"]).await.exits(1).err.contains("launch day"));
    a.cli(&["freeze", "shop", "--replace", "--until", "2020-01-01T00:00Z"]).await.exits(1);
    let held = a.publish("shop", json!({ "override_freeze": true, "slug": "store" })).await.is(202);
    a.ends(&held, "succeeded").await;
    assert!(a.cli(&["freeze", "shop", "--for", "2s", "--replace"]).await.exits(0).out.contains("until"));
    a.put("/v1/apps/shop/freeze", json!({ "for": "2s" })).await.is(200);
    b.publish("shop", json!({})).await.refused(409, "app_frozen");
    until("it has ended", async || b.publish("shop", json!({})).await.status == 202).await;
    let events = a.events("app=shop&type=app.*").await;
    assert_eq!(
        (each(&events, "type"), text(&events[2]["by"])),
        (vec!["app.frozen", "app.frozen", "app.unfrozen"], "soloist")
    );
    a.delete("/v1/apps/blog/freeze").await.is(200);
    a.delete("/v1/apps/blog").await.is(204);
    assert_eq!(world.sql("SELECT slug FROM slugs ORDER BY 1").await, ["blog", "store"]);
}

#[actix::test]
async fn a_wrong_sequence_is_shown_and_can_be_reset() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    a.cli(&["publish", "shop", "--sequence", "1800000000"]).await.exits(0);
    assert!(a.cli(&["publish", "shop", "--sequence", "7"]).await.exits(1).err.contains("reset-sequence"));
    assert!(a.cli(&["status", "shop"]).await.out.contains("sequence 1800000000"));
    a.cli(&["reset-sequence", "shop", "--to", "6"]).await.exits(0);
    a.cli(&["publish", "shop", "--sequence", "5"]).await.exits(1);
    a.cli(&["reset-sequence", "shop"]).await.exits(0);
    a.cli(&["publish", "shop", "--sequence", "5"]).await.exits(0);
    assert_eq!(a.events("type=app.sequence_reset").await.len(), 2);
}

#[actix::test]
async fn an_interrupted_publish_and_a_cancel_say_what_goes_on() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    a.run("shop", "gate").await;
    let mut publish = a.cli_command(&["publish", "shop", "--queue", "-r", "v2", "-p", "run=gate"]);
    let mut waiting = Process::spawn(publish.stderr(std::fs::File::create(world.path("said")).unwrap()));
    until("it follows", async || !world.lines("said").is_empty()).await;
    waiting.signal(Signal::SIGINT);
    assert_eq!(waiting.exit().await.code(), Some(130));
    let v2 = a.app("shop").await["queued"].clone();
    assert!(world.lines("said").contains(&format!("To stop it: soloist cancel {}", text(&v2["id"]))));
    assert!(a.cli(&["cancel", "shop"]).await.exits(0).err.contains("shop at v2, queued by local, starts next"));
    world.started(&v2).await;
    let v3 = queue(&a, "v3").await;
    assert!(
        a.cli(&["cancel", "shop", "--all"])
            .await
            .exits(0)
            .err
            .contains("shop at v3, queued by local, was cancelled too")
    );
    assert!(a.ends(&v3, "cancelled").await["started_at"].is_null() && a.app("shop").await["running"].is_null());
    assert_eq!(a.cli(&["history", "shop"]).await.out.matches("cancelled by local").count(), 3);
    a.cli(&["cancel", "shop", "--all"]).await.exits(0);
}

#[actix::test]
async fn cancelling_all_stops_a_successor_that_has_just_taken_the_app() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let link = Proxy::before(&a.url()).await;
    let holder = a.run("shop", "gate").await;
    let next = a.publish("shop", json!({ "if_busy": "queue", "params": { "run": "gate; true" } })).await.is(202);
    link.set(Fault::Delay("/cancel", 2));
    let (url, holder_ends) = (link.through(&a.url()), async {
        until("the cancel is on its way", async || link.fault() == Fault::None).await;
        world.open(&holder);
    });
    let arguments = ["cancel", "shop", "--all", "--url", &url];
    assert!(tokio::join!(a.cli(&arguments), holder_ends).0.err.contains("was cancelled too"));
    assert_eq!(a.status(&next).await, "cancelled");
}

#[actix::test]
async fn the_command_line_asks_before_a_delete_and_tells_of_a_dead_replica() {
    let world = World::new();
    let [mut a, b] = world.replicas(COMMAND).await;
    release(&a, "v1", "", "succeeded").await;
    let at_terminal = async |answer: &str| {
        let mut command = Command::new("sh");
        let line = format!("echo {answer} | script -qec '{PROGRAM} delete shop --url {}' /dev/null", b.address);
        command.args(["-c", &line]);
        Output::of(command).await
    };
    assert!(at_terminal("no").await.exits(1).out.contains("shop at v1 is live"));
    at_terminal("shop").await.exits(0);
    assert!(b.cli(&["status", "--url", "soloist.example.com:7654"]).await.exits(1).err.contains("https://HOST"));

    world.started(&a.run("shop", "gate").await).await;
    assert!(b.app("shop").await["absence"].is_null());
    a.kill();
    until("it gives a hint", async || {
        b.cli(&["status", "shop"]).await.out.contains("may be dead. Unless it comes back")
    })
    .await;
}
