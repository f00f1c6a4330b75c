//! The routes under a lease, as a runner of one's own uses them.

use futures_util::future::join_all;
use uuid::Uuid;

use crate::support::{world::COMMAND, *};

#[actix::test]
async fn a_holder_and_its_waiter_that_end_in_one_statement_leave_the_app_free() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let mut both = Vec::new();
    for _ in 0..2 {
        let request = json!({ "if_busy": "queue", "lease": { "token": Uuid::new_v4(), "length": "1h" } });
        both.push(a.publish("shop", request).await.is(202));
    }
    let finish = world.function("finish").await;
    let ends = "'{cancelled,cancelled}', NULL, NULL, '{}', '[]'";
    world.sql(&format!("SELECT {finish}(array_agg(id), array_agg(token), {ends}) FROM leases")).await;
    for deployment in &both {
        a.ends(deployment, "cancelled").await;
    }
    a.ends(&a.run("shop", "").await, "succeeded").await;
}

#[actix::test]
async fn each_route_under_a_lease_needs_its_token_and_is_safe_to_repeat() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let (own, waiting) = (Uuid::new_v4(), Uuid::new_v4());
    let holder = a.publish("shop", json!({ "lease": { "token": own } })).await.is(202);
    let queued = a.publish("shop", json!({ "if_busy": "queue", "lease": { "token": waiting } })).await.is(202);
    assert_eq!([&holder["status"], &holder["lease"], &queued["status"]], ["building", "5m", "queued"]);
    let send = async |deployment: &Value, action: &str, token: Uuid, mut body: Value| {
        body["token"] = json!(token);
        b.post(&format!("/v1/deployments/{}/{action}", text(&deployment["id"])), body).await
    };
    let append = |offset: u32, lines: &[&str]| json!({ "offset": offset, "lines": lines });
    for (action, body) in [
        ("start", json!({})),
        ("renew", json!({})),
        ("append", append(0, &["x"])),
        ("finish", json!({ "status": "cancelled" })),
    ] {
        send(&holder, action, waiting, body).await.refused(409, "lease_lost");
    }
    send(&queued, "finish", waiting, json!({ "status": "succeeded" })).await.refused(400, "invalid_request");
    send(&queued, "renew", waiting, json!({})).await.refused(409, "lease_lost");
    assert_eq!(send(&queued, "start", waiting, json!({})).await.is(200)["deployment"]["status"], "queued");
    let copies = [append(0, &["one"]), append(0, &["one", "two"]), append(0, &["one", "two"])];
    join_all(copies.map(|body| send(&holder, "append", own, body))).await;
    assert_eq!(send(&holder, "append", own, append(1, &["two", "three"])).await.is(200)["offset"], 3);
    assert!(
        text(&send(&holder, "append", own, append(5, &["six"])).await.refused(409, "log_gap")["detail"])
            .contains("offset 3")
    );
    assert_eq!(a.read(&holder, "/log").await.text, "one\ntwo\nthree\n");
    let end = json!({ "status": "failed", "error": "no disk" });
    assert_eq!(
        send(&holder, "finish", own, end.clone()).await.is(200),
        send(&holder, "finish", own, end).await.is(200)
    );
    send(&holder, "finish", own, json!({ "status": "succeeded" })).await.refused(409, "lease_lost");
    let started = send(&queued, "start", waiting, json!({})).await.is(200);
    assert_eq!(
        (&started["deployment"]["status"], &started),
        (&json!("building"), &send(&queued, "start", waiting, json!({})).await.is(200))
    );
    assert!(started["deployment"]["fence"].as_i64() > holder["fence"].as_i64());
    world.sql("UPDATE leases SET expires_at = now()").await;
    send(&queued, "renew", waiting, json!({})).await.refused(409, "lease_lost");
    assert_eq!(world.builds().len(), 0);
}
