//! What becomes of a build whose replica is slow, dead, frozen or cut off.

use nix::sys::signal::Signal;

use crate::support::{
    world::{COMMAND, SHORT_LEASE},
    *,
};

#[actix::test]
async fn b3_b5_a_row_silent_for_ten_minutes_is_claimed_again_with_no_old_error() {
    let world = World::new();
    let [mut a, b] = world.replicas(COMMAND).await;
    let old = a.run("shop", "gate").await;
    let build = world.started(&old).await;
    a.kill();
    until("the build dies with its replica", async || !build.is_alive()).await;
    b.publish("shop", json!({})).await.refused(409, "publish_in_progress");
    world.sql("UPDATE leases SET expires_at = expires_at - interval '10 minutes'").await;
    let new = b.run("shop", "").await;
    assert!(new["error"].is_null() && b.ends(&new, "succeeded").await["error"].is_null());
    assert!(text(&b.ends(&old, "abandoned").await["error"]).contains("died"));
    assert_eq!(b.alerts("publish_abandoned").await.len(), 1);
}

#[actix::test]
async fn a_killed_replicas_claim_ends_with_its_lease_unaided() {
    let world = World::new();
    let [mut a, b, _c] = world.replicas(SHORT_LEASE).await;
    let old = a.run("shop", "trap '' TERM; gate").await;
    world.started(&old).await;
    a.kill();
    b.publish("shop", json!({})).await.refused(409, "publish_in_progress");
    b.ends(&old, "abandoned").await;
    b.ends(&b.run("shop", "").await, "succeeded").await;
    assert_eq!((world.builds().len(), b.alerts("publish_abandoned").await.len()), (2, 1));
}

#[actix::test]
async fn b3_b4_a_silent_build_keeps_its_claim_for_ten_leases() {
    let world = World::new();
    let [a, b] = world.replicas(&format!("{COMMAND}heartbeat = '200ms'\nlease = '3s'\nstall_after = '2s'")).await;
    let slow = a.run("shop", "gate").await;
    for _ in 0..30 {
        assert_eq!(b.publish("shop", json!({})).await.refused(409, "publish_in_progress")["deployment_id"], slow["id"]);
        pause(1000).await;
    }
    world.open(&slow);
    b.ends(&slow, "succeeded").await;
    assert_eq!(world.builds().len(), 1);
    let stalls = b.alerts("build_stalled").await;
    assert!(stalls.len() == 1 && stalls[0]["suppressed"] == 0, "stuck is told, once: {stalls:?}");
}

#[actix::test]
async fn a_frozen_replicas_build_dies_before_the_next_begins() {
    let world = World::new();
    let [mut a, b] = world.replicas(SHORT_LEASE).await;
    let v1 = a.run("shop", "trap '' TERM; while :; do echo tick; sleep 0.05; done").await;
    let first = world.started(&v1).await;
    a.signal(Signal::SIGSTOP);
    let v2 =
        until("the lease ends", async || Some(b.publish("shop", json!({})).await).filter(|reply| reply.status == 202))
            .await
            .json;
    assert!(!first.is_alive());
    b.ends(&v2, "succeeded").await;
    let log = b.read(&v1, "/log").await.text;
    a.signal(Signal::SIGCONT);
    until("it lets the build go", async || a.log().contains("lease lost")).await;
    a.ends(&v1, "abandoned").await;
    assert_eq!((a.read(&v1, "/log").await.text, &a.app("shop").await["live"]["id"]), (log, &v2["id"]));
    assert!(world.builds()[1].fence > first.fence);
}

#[actix::test]
async fn a_replaced_owner_changes_nothing() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for (app, run) in [("finisher", "gate"), ("printer", "gate; echo late; sleep 600")] {
        let deployment = a.run(app, run).await;
        world.started(&deployment).await;
        world.sql("UPDATE leases SET token = gen_random_uuid()").await;
        world.open(&deployment);
        until("the owner is done", async || a.get("/metrics").await.text.contains("\nsoloist_leases 0")).await;
        assert_eq!(
            (a.status(&deployment).await, a.read(&deployment, "/log").await.text),
            (json!("building"), String::new())
        );
        assert!(a.app(app).await["live"].is_null());
    }
}

#[actix::test]
async fn an_owner_that_is_cut_off_stops_before_its_lease_ends() {
    let world = World::new();
    let proxy = Proxy::before(&world.database_url).await;
    let (a, b) =
        (world.replica(&(proxy.database(&world.database_url) + SHORT_LEASE)).await, world.replica(SHORT_LEASE).await);
    let old = a.run("shop", "trap '' TERM; gate").await;
    let build = world.started(&old).await;
    proxy.set(Fault::Stall);
    b.ends(&old, "abandoned").await;
    assert!(!build.is_alive());
}

#[actix::test]
async fn a_build_that_ends_during_an_outage_is_recorded_afterwards() {
    let world = World::new();
    let proxy = Proxy::before(&world.database_url).await;
    let a = world.replica(&(proxy.database(&world.database_url) + COMMAND)).await;
    let deployment = a.run("shop", "gate; echo done").await;
    let build = world.started(&deployment).await;
    proxy.set(Fault::Cut);
    world.open(&deployment);
    until("the build ends", async || !build.is_alive()).await;
    pause(500).await;
    proxy.set(Fault::None);
    a.ends(&deployment, "succeeded").await;
    assert_eq!(a.read(&deployment, "/log").await.text, "done\n");
}

#[actix::test]
async fn fifty_orphans_are_swept_through_a_restart_of_postgres() {
    let postgres = Postgres::start();
    let world = World::on(postgres.url());
    let mut a = world.replica(&format!("{COMMAND}max_builds = 50")).await;
    for app in 0..50 {
        a.run(&format!("app-{app}"), "exec sleep 600").await;
    }
    a.kill();
    let b = world.replica(COMMAND).await;
    // The sweep is held in the middle of its statement, and PostgreSQL crashes under it.
    let blocker = world.connect().await;
    blocker.batch_execute("BEGIN; LOCK alerts").await.unwrap();
    world.sql("UPDATE leases SET expires_at = now()").await;
    until("the sweep is under way", async || {
        world.count("pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%.finish%'").await > 0
    })
    .await;
    let before = postgres.process_id();
    postgres.crash();
    postgres.start_again();
    assert_ne!(postgres.process_id(), before);
    until("all are abandoned", async || world.count("deployments WHERE status = 'abandoned'").await == 50).await;
    b.ready().await;
    assert_eq!(
        (b.alerts("publish_abandoned").await.len(), world.count("apps WHERE holder IS NOT NULL").await),
        (50, 0)
    );
}
