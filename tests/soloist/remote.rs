//! The HTTP orchestrator: its protocol, its failures, and adoption.

use nix::sys::signal::Signal;

use crate::support::*;

async fn shows(replica: &Replica, deployment: &Value, log: &str) {
    until("the log has caught up", async || replica.read(deployment, "/log").await.text == log).await;
}

#[actix::test]
async fn a_remote_build_is_started_read_and_cancelled_by_id() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let [a, b] = world.replicas(&remote.setting()).await;
    let deployment = a.publish("shop", json!({ "revision": "v1", "params": { "size": "s" } })).await.is(202);
    remote.print(&deployment, "one\ntwo").await;
    shows(&b, &deployment, "one\ntwo\n").await;
    remote.print(&deployment, "with orchestrator-token").await;
    remote.end(&deployment).await;
    assert_eq!(b.ends(&deployment, "succeeded").await["url"], "https://example.com");
    shows(&b, &deployment, "one\ntwo\nwith ***\n").await;
    let start = &remote.far.calls()[0];
    assert_eq!(
        start.json,
        json!({ "app": "shop", "slug": "shop", "revision": "v1", "params": { "size": "s" }, "fence": deployment["fence"],
                "by": "local", "on_behalf_of": null, "tenant": "local" })
    );
    assert_eq!((&*start.method, &*start.headers["authorization"]), ("PUT", "Bearer orchestrator-token"));

    let failed = a.publish("shop", json!({ "params": { "millis": 0, "fail": true } })).await.is(202);
    assert_eq!(b.ends(&failed, "failed").await["error"], "it broke");
    let endless = a.publish("shop", json!({})).await.is(202);
    remote.print(&endless, "working").await;
    b.cancel(&endless, false).await;
    b.ends(&endless, "cancelled").await;
    assert_eq!(remote.builds()[2].result, "cancelled");
}

#[actix::test]
async fn a_dead_replicas_build_is_adopted_with_its_log_and_not_started_again() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let [mut a, b, _c] = world.replicas(&remote.setting()).await;
    let deployment = a.publish("shop", json!({})).await.is(202);
    remote.print(&deployment, "before").await;
    shows(&b, &deployment, "before\n").await;
    a.kill();
    remote.print(&deployment, "after").await;
    shows(&b, &deployment, "before\nafter\n").await;
    remote.end(&deployment).await;
    let ended = b.ends(&deployment, "succeeded").await;
    assert!(ended["fence"] == deployment["fence"] && ended["replica"] != deployment["replica"]);
    assert_eq!(remote.builds().iter().map(|build| build.puts).collect::<Vec<_>>(), [1]);
}

#[actix::test]
async fn an_adopter_starts_a_build_that_never_arrived_and_a_thawed_owner_changes_nothing() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let proxy = Proxy::before(&remote.far.url).await;
    let (mut a, b) = (world.replica(&proxy.through(&remote.setting())).await, world.replica(&remote.setting()).await);
    proxy.set(Fault::Stall);
    let deployment = a.publish("shop", json!({})).await.is(202);
    a.signal(Signal::SIGSTOP);
    remote.print(&deployment, "once").await;
    assert_eq!(remote.far.calls().iter().map(|call| &*call.method).take(2).collect::<Vec<_>>(), ["GET", "PUT"]);
    shows(&b, &deployment, "once\n").await;
    proxy.set(Fault::None);
    a.signal(Signal::SIGCONT);
    until("the old owner lets go", async || a.log().contains("lease lost")).await;
    remote.end(&deployment).await;
    b.ends(&deployment, "succeeded").await;
    assert_eq!((remote.builds().len(), b.read(&deployment, "/log").await.text), (1, "once\n".into()));
}

#[actix::test]
async fn a_remote_build_outlasts_an_outage_longer_than_its_lease() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let proxy = Proxy::before(&world.database_url).await;
    let a = world
        .replica(&format!(
            "{}{}heartbeat = '300ms'\nlease = '1s'",
            proxy.database(&world.database_url),
            remote.setting()
        ))
        .await;
    let deployment = a.publish("shop", json!({})).await.is(202);
    remote.print(&deployment, "one").await;
    proxy.set(Fault::Cut);
    until("the owner stops", async || a.log().contains("lease lost")).await;
    remote.end(&deployment).await;
    proxy.set(Fault::None);
    a.ends(&deployment, "succeeded").await;
    assert_eq!((remote.builds()[0].puts, a.read(&deployment, "/log").await.text), (1, "one\n".into()));
}

#[actix::test]
async fn b8_a_start_that_is_refused_or_broken_ends_with_its_own_error() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let a = world.replica(&format!("{}request_timeout = '2s'", remote.setting())).await;
    let live = a.ends(&a.publish("shop", json!({ "params": { "millis": 0 } })).await.is(202), "succeeded").await;
    for (status, body, error) in [
        (401, "who?", "HTTP 401 who?"),
        (500, "disk full", "HTTP 500 disk full"),
        (200, "<html>", "not the expected JSON"),
    ] {
        let record = remote.record.clone();
        remote.far.answer(move |call| {
            if call.method == "PUT" { Answer::new(status, body) } else { record.lock().unwrap().serve(call) }
        });
        let ended = a.ends(&a.publish("shop", json!({})).await.is(202), "failed").await;
        assert!(text(&ended["error"]).contains(error), "{ended}");
        let withdrawn =
            remote.far.calls().iter().any(|call| call.method == "DELETE" && call.path.ends_with(text(&ended["id"])));
        assert_eq!(withdrawn, status != 401, "a start that may have arrived is withdrawn first");
    }
    remote.mend();
    let forgotten = a.publish("shop", json!({})).await.is(202);
    remote.print(&forgotten, "begun").await;
    remote.far.answer(|_| Answer::new(404, ""));
    assert!(text(&a.ends(&forgotten, "failed").await["error"]).contains("no longer knows"));
    assert_eq!(a.app("shop").await["live"], live);
}

#[actix::test]
async fn b4_errors_while_a_build_runs_do_not_fail_it() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let a = world.replica(&remote.setting()).await;
    let deployment = a.publish("shop", json!({})).await.is(202);
    remote.print(&deployment, "begun").await;
    let mut answers =
        [(500, ""), (200, "{"), (401, ""), (404, ""), (200, r#"{"status":"odd"}"#), (503, "")].into_iter().cycle();
    remote.far.answer(move |_| answers.next().map(|(status, body)| Answer::new(status, body)).unwrap());
    let before = remote.far.calls().len();
    until("it has tried again and again", async || remote.far.calls().len() > before + 6).await;
    remote.mend();
    remote.end(&deployment).await;
    a.ends(&deployment, "succeeded").await;
}

#[actix::test]
async fn a_hung_orchestrator_keeps_the_claim_alerts_once_and_yields_to_force() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let [a, b] = world.replicas(&format!("{}request_timeout = '300ms'", remote.setting())).await;
    remote.far.answer(|_| Answer::never());
    let (deployment, _other) = (a.publish("shop", json!({})).await.is(202), b.publish("blog", json!({})).await.is(202));
    until("it is told", async || {
        b.alerts("orchestrator_unreachable").await.first().is_some_and(|alert| alert["suppressed"] == 1)
    })
    .await;
    assert!(remote.far.calls().len() > 3);
    b.cancel(&deployment, false).await;
    assert_eq!(b.read(&deployment, "?wait=1s").await.is(200)["status"], "building");
    assert_eq!(b.cancel(&deployment, true).await["status"], "cancelled");
    until("the owner lets go", async || a.log().contains("lease lost")).await;
    remote.mend();
    b.ends(&b.publish("shop", json!({ "params": { "millis": 0 } })).await.is(202), "succeeded").await;
    assert_eq!(b.alerts("orchestrator_unreachable").await.len(), 1);
}

#[actix::test]
async fn a_cancel_ends_although_the_answer_to_delete_tells_nothing() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let a = world.replica(&remote.setting()).await;
    for status in [204, 409] {
        let record = remote.record.clone();
        remote.far.answer(move |call| {
            let answer = record.lock().unwrap().serve(call);
            if call.method == "DELETE" { Answer::new(status, "") } else { answer }
        });
        let deployment = a.publish("shop", json!({})).await.is(202);
        remote.print(&deployment, "begun").await;
        a.cancel(&deployment, false).await;
        a.ends(&deployment, "cancelled").await;
    }
}
