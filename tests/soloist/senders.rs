//! Alerts in Alertmanager's format, from senders and replicas whose clocks and habits differ.

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;

use crate::support::*;

fn minutes_from_now(minutes: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_mins(minutes)
}

async fn post(replica: &Replica, name: &str, start: i64, end: Option<i64>) {
    let alert = json!({ "labels": { "alertname": name }, "startsAt": minutes_from_now(start), "endsAt": end.map(minutes_from_now) });
    replica.post("/api/v2/alerts", json!([alert])).await.is(200);
}

#[actix::test]
async fn a_replicas_own_clock_decides_nothing() {
    let (world, sink) = (World::new(), Far::start());
    for shift in ["+600", "-600"] {
        let mut a = world.prepare(&sink.sink("ops"));
        a.shift_clock(shift);
        a.start().await;
        post(&a, shift, -2, Some(4)).await;
        post(&a, shift, -2, Some(0)).await;
        assert_eq!(
            sink.takes(shift, 2).await.iter().map(|alert| text(&alert["status"])).collect::<Vec<_>>(),
            ["firing", "resolved"]
        );
        let signed_at: i64 = sink.calls().pop().unwrap().headers["webhook-timestamp"].parse().unwrap();
        assert!((Timestamp::now().as_second() - signed_at).abs() < 120, "a receiver would refuse the signature");
    }
}

#[actix::test]
async fn a_start_that_has_not_come_blocks_no_resolve() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    for round in 1..=2 {
        post(&a, "X", 525_600, None).await;
        if round == 2 {
            // As format 1 stored it.
            world.sql("UPDATE incidents SET source_start = now() + interval '1 year'").await;
        }
        post(&a, "X", 525_600, None).await;
        post(&a, "X", -5, Some(-1)).await;
        assert_eq!(sink.takes("X", round * 2).await[round * 2 - 1]["status"], "resolved");
    }
}

#[actix::test]
async fn what_alertmanager_takes_is_taken_and_a_bad_alert_fails_alone() {
    let world = World::new();
    let a = world.replica("").await;
    let good = [
        r#""endsAt": "", "startsAt": """#,
        r#""endsAt": null, "annotations": null, "generatorURL": null, "status": {"any": 1}"#,
        r#""endsAt": "9999-12-31T23:59:59Z""#,
        r#""startsAt": "2020-01-02T03:04:05", "endsAt": "2999-01-02 03:04:05""#,
        r#""startsAt": "2020-01-02", "endsAt": "2999-01-02T03:04+0100""#,
        r#""Annotations": {"summary": "cut \ud83d", "none": null, "nul": "\u0000"}"#,
    ];
    let bad = [r#""endsAt": "soon""#, r#""startsAt": 7"#, r#""annotations": {"n": 7}"#];
    let send = async |fields: &[&str], more: &str| {
        let alert = |fields: &&str| {
            format!(r#"{{"labels": {{"alertname": "X", "id": "{}", "no": null}}, {fields}}}"#, uuid::Uuid::new_v4())
        };
        let body = format!("[{}{more}]", fields.iter().map(alert).collect::<Vec<_>>().join(","));
        Reply::of(a.request(Method::POST, "/api/v2/alerts").body(body)).await
    };
    send(&good, ", null").await.is(200);
    let refusal = send(&[&bad[..], &good].concat(), r#", "text""#).await.is(400);
    assert!(text(&refusal).starts_with("alert "), "{refusal}");
    assert_eq!(world.count("alerts WHERE status = 'firing'").await, 2 * good.len());
}

#[actix::test]
async fn a_caller_can_neither_mute_nor_resolve_an_alert_of_soloists_own() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    a.post("/v1/alerts", json!({ "name": "job_in_trouble", "subject": "bill", "severity": "P1", "window": "366d" }))
        .await
        .is(202);
    let _b = world.replica(&(sink.sink("ops") + "[[jobs]]\nname = 'bill'\nevery = '1s'\ncommand = ['false']")).await;
    let own = sink.takes("job_in_trouble", 2).await.remove(1);
    assert_eq!(
        [a.resolve("job_in_trouble", "bill").await, a.resolve("job_in_trouble", "bill").await],
        ["resolved", "not_firing"]
    );
    assert_ne!(sink.takes("job_in_trouble", 3).await[2]["key"], own["key"]);
}
