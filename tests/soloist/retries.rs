//! Sending failed deliveries again.

use futures_util::future::join_all;

use crate::support::*;

async fn settled(world: &World) {
    until("the outbox is empty", async || world.count("outbox").await == 0).await;
}

#[actix::test]
async fn a_failed_delivery_is_sent_again_once_under_its_id_and_to_its_sink_alone() {
    let (world, broken, sound) = (World::new(), Far::with(|_| Answer::new(400, "no")), Far::start());
    let replicas = world.replicas::<2>(&(broken.sink("broken") + &sound.sink("sound"))).await;
    let a = &replicas[0];
    let id = text(&a.raise("disk_full", "db").await.is(202)["id"]).to_owned();
    let report = sound.takes("delivery_failed", 1).await.remove(0);
    assert!(text(&report["message"]).contains(&format!("disk_full db ({id})")));
    assert_eq!(each(&a.list("/v1/alerts?failed=broken").await, "id"), [&id]);
    assert_eq!(a.list("/v1/incidents?search=disk").await[0]["undelivered"], json!(["broken"]));
    // However old it is, it gets its retries.
    world.sql("UPDATE alerts SET raised_at = raised_at - interval '2 days'").await;
    let mut statuses = [503, 200].into_iter();
    broken.answer(move |_| Answer::new(statuses.next().unwrap_or(200), ""));
    let path = format!("/v1/alerts/{id}/retry");
    let replies = join_all([0, 1, 0, 1].map(|at| replicas[at].post(&path, json!({})))).await;
    assert_eq!(replies.into_iter().map(|reply| reply.is(200)["retried"].as_u64().unwrap()).sum::<u64>(), 1);
    settled(&world).await;
    let calls = broken.calls();
    assert!(calls.len() == 3 && calls.iter().all(|call| call.json["id"] == calls[0].json["id"]));
    assert!(sound.taken("disk_full").len() == 1 && a.list("/v1/alerts?failed=broken").await.is_empty());
    assert_eq!(a.events("type=retry.requested").await[0]["data"]["alert"], id);
    a.post(&format!("/v1/alerts/{}/retry", uuid::Uuid::nil()), json!({})).await.refused(404, "not_found");
}

#[actix::test]
async fn a_sinks_retry_sends_nothing_that_a_later_alert_or_resolve_has_replaced() {
    let (world, sink) = (World::new(), Far::with(|_| Answer::new(400, "no")));
    let a = world.replica(&sink.sink("ops")).await;
    let mut first = Vec::new();
    for name in ["fires", "repeated", "over", "anew"] {
        first.push(a.raise(name, "").await.is(202));
    }
    settled(&world).await;
    a.raise("repeated", "").await.is(202);
    a.resolve("over", "").await;
    a.resolve("anew", "").await;
    a.raise("anew", "").await.is(202);
    settled(&world).await;
    sink.answer(|_| Answer::ok());
    let (before, over) = (sink.calls().len(), text(&first[2]["id"]));
    assert!(a.cli(&["alert", "retry", over]).await.exits(0).out.starts_with("Sending 0 again. 1 stay failed"));
    let retry = a.cli(&["alert", "retry", "--sink", "ops", "--json"]).await.json();
    assert_eq!([&retry["retried"], &retry["outdated"]], [4, 4]);
    settled(&world).await;
    let mut sent = Vec::from_iter(
        sink.calls()[before..]
            .iter()
            .map(|call| format!("{} {}", text(&call.json["name"]), text(&call.json["status"]))),
    );
    sent.sort();
    assert_eq!(sent, ["anew firing", "fires firing", "over resolved", "repeated firing"]);
    a.raise("fires", "").await.is(200);
}

#[actix::test]
async fn a_retry_that_meets_its_resolve_stays_back() {
    let (world, sink) = (World::new(), Far::with(|_| Answer::new(400, "no")));
    let a = world.replica(&sink.sink("ops")).await;
    let path = format!("/v1/alerts/{}/retry", text(&a.raise("X", "").await.is(202)["id"]));
    settled(&world).await;
    let client = world.connect().await;
    client
        .batch_execute("BEGIN; UPDATE incidents SET worst = NULL, held_by = NULL, resolved_at = now()")
        .await
        .unwrap();
    let commit = async { (pause(300).await, client.batch_execute("COMMIT").await.unwrap()) };
    assert_eq!(tokio::join!(a.post(&path, json!({})), commit).0.is(200)["retried"], 0);
}

#[actix::test]
async fn a_failed_resolve_is_sent_again_if_its_sink_has_heard_nothing_since() {
    let (world, sink) =
        (World::new(), Far::with(|call| Answer::new(if call.json["status"] == "resolved" { 400 } else { 200 }, "")));
    let a = world.replica(&(sink.sink("pager") + "min_severity = 'P1'")).await;
    for severity in ["P1", "P3"] {
        a.post("/v1/alerts", json!({ "name": "X", "severity": severity })).await.is(202);
        a.resolve("X", "").await;
    }
    settled(&world).await;
    sink.answer(|_| Answer::ok());
    assert_eq!(a.post("/v1/sinks/pager/retry", json!({})).await.is(200)["retried"], 1);
    assert_eq!(sink.takes("X", 2).await[1]["status"], "resolved");
}
