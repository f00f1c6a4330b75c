//! The requests that have no peer and no load of their own, small and large.

use crate::{
    Load,
    client::{Traffic, new_key, request},
    length,
    site::{Site, publish},
    support::*,
};

const KNOWN: u32 = 1000;

fn post_publish(app: &str, body: &str) -> String {
    request("POST", &format!("/v1/apps/{app}/publish"), body)
}

fn known_app() -> String {
    format!("known-{}", fastrand::u32(..KNOWN))
}

fn keyed(request: String, key: &str) -> String {
    request.replacen("\r\n", &format!("\r\nidempotency-key: {key}\r\n"), 1)
}

fn alert(path: &str, subject: &str, more: &str) -> String {
    request("POST", path, &format!(r#"{{"name":"disk_full","subject":"{subject}"{more}}}"#))
}

fn all() -> Vec<(&'static str, Traffic)> {
    let params: serde_json::Map<_, _> = (0..20).map(|n| (format!("name_{n}"), json!(new_key().repeat(20)))).collect();
    let large = json!({ "revision": "4f2a9c1", "params": params }).to_string();
    let message = format!(r#","message":"{}""#, (0..1000).map(|_| new_key()).collect::<String>());
    vec![
        ("publish with 7 kB of params", Traffic::new(202, "queued", move || post_publish(&new_key(), &large))),
        (
            "publish with a slug",
            Traffic::new(202, "queued", || post_publish(&new_key(), &json!({ "slug": new_key() }).to_string())),
        ),
        ("publish with an Idempotency-Key", Traffic::new(202, "queued", || keyed(publish(&new_key()), &new_key()))),
        ("its replay, on 1,000 apps", Traffic::new(202, "queued", || keyed(publish(&known_app()), "first"))),
        ("a lost race, on 1,000 apps", Traffic::new(409, "publish_in_progress", || publish(&known_app()))),
        (
            "a successor, on 1,000 apps",
            Traffic::new(202, "queued", || post_publish(&known_app(), r#"{"if_busy":"queue"}"#)),
        ),
        ("a successor, on one app", Traffic::new(202, "queued", || post_publish("known-0", r#"{"if_busy":"queue"}"#))),
        (
            "a freeze",
            Traffic::new(200, "frozen", || {
                request("PUT", &format!("/v1/apps/{}/freeze", known_app()), r#"{"reason":"a migration"}"#)
            }),
        ),
        ("an alert of 17 kB", Traffic::new(202, "accepted", move || alert("/v1/alerts", &new_key(), &message))),
        ("a P0, on one key", Traffic::new(202, "accepted", || alert("/v1/alerts", "db", r#","severity":"P0""#))),
        ("a resolve", Traffic::new(200, "not_firing", || alert("/v1/alerts/resolve", &new_key(), ""))),
        (
            "a workspace",
            Traffic::new(200, "running", || {
                let body = json!({ "sandbox_id": new_key(), "state": "running" }).to_string();
                request("PUT", &format!("/v1/workspaces/{}", new_key()), &body)
            }),
        ),
        ("reading an app", Traffic::new(200, "running", || request("GET", &format!("/v1/apps/{}", known_app()), ""))),
    ]
}

pub async fn run() {
    println!("\nother requests on 64 connections: a second, p99 ms");
    for (name, traffic) in all() {
        let site = Site::start("").await;
        let (replica, next) = (site.replica_for(Load::Accept).await, std::cell::Cell::new(0));
        let first = move || keyed(publish(&format!("known-{}", next.replace(next.get() + 1))), "first");
        Traffic::new(202, "queued", first).times(replica.address, 64, KNOWN.into()).await;
        let mut sample = traffic.drive(&[replica.address], 64, length()).await;
        println!("  {name:<36}{:<10.0}{:.1}", sample.rate(), sample.millis(0.99));
    }
}
