//! An alert that reached nobody holds no window, and one that reached somebody is not repeated to them.

use std::{fs, process::Command, time::Duration};

use futures_util::future::join_all;

use crate::support::*;

async fn settled(world: &World) {
    until("the outbox is empty", async || world.count("outbox").await == 0).await;
}

#[actix::test]
async fn an_alert_that_every_sink_refused_goes_out_at_its_next_raise_and_only_then() {
    let (world, redis) = (World::new(), Redis::start().await);
    let sinks = [(); 2].map(|()| Far::with(|_| Answer::new(400, "")));
    let replicas = world.replicas::<2>(&(redis.setting() + &sinks[0].sink("one") + &sinks[1].sink("two"))).await;
    for round in 0..20 {
        replicas[round % 2].raise("x", "").await.is(202);
        settled(&world).await;
    }
    pause(1500).await;
    assert!(sinks.iter().all(|sink| sink.calls().len() == 40), "each raise is one alert and one delivery_failed");
    assert_eq!(redis.keys("*:alert:*"), [""; 0]);
    sinks[0].answer(|_| Answer::ok());
    replicas[0].raise("x", "").await.is(202);
    settled(&world).await;
    replicas[1].raise("x", "").await.is(200);
    assert_eq!((sinks[0].taken("x").len(), sinks[0].taken("delivery_failed").len()), (1, 1));
}

#[actix::test]
async fn an_alert_that_no_sink_takes_holds_no_window() {
    let (world, sink) = (World::new(), Far::start());
    world.replica(&(sink.sink("ops") + "min_severity = 'P1'")).await.raise("x", "").await.is(202);
    let mended = world.replica(&sink.sink("ops")).await;
    mended.raise("x", "").await.is(202);
    sink.takes("x", 1).await;
}

#[actix::test]
async fn a_retry_mails_only_those_who_lack_it_also_on_another_replica() {
    let (world, address) = (World::new(), own_address());
    let handler = "import os\nclass Picky:\n async def handle_RCPT(self, server, session, envelope, to, options):\n  \
        if to.startswith('left'): return '550 no such user'\n  \
        if to.startswith('full') and not os.path.exists('mended'): return '452 mailbox full'\n  \
        envelope.rcpt_tos.append(to); return '250 OK'\n async def handle_DATA(self, server, session, envelope):\n  \
        open('mail', 'a').writelines(f'{to} {session.host_name}\\n' for to in envelope.rcpt_tos); return '250 OK'";
    fs::write(world.path("picky.py"), handler).unwrap();
    let mut server = Command::new("python3");
    server
        .args(["-m", "aiosmtpd", "-n", "-l", &address.to_string(), "-c", "picky.Picky"])
        .current_dir(world.folder.path());
    let _server = Process::listening(&mut server, address).await;
    let to = "from = 'soloist@example.com'\nto = ['ops@example.com', 'left@example.com', 'full@example.com']";
    let config = format!("[[sinks]]\nname = 'mail'\nkind = 'email'\nurl = 'smtp://{address}'\n{to}");
    let mut a = world.replica(&config).await;
    a.raise("x", "").await.is(202);
    until("it is retried", async || world.count("outbox WHERE attempts > 1").await == 1).await;
    a.stop().await;
    fs::write(world.path("mended"), "").unwrap();
    let b = world.replica(&config).await;
    settled(&world).await;
    b.raise("x", "").await.is(200);
    let mail = world.lines("mail");
    let (recipients, greetings): (Vec<_>, Vec<_>) = mail.iter().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(recipients, ["ops@example.com", "full@example.com"]);
    assert!(greetings[0].contains('.') && !greetings[0].starts_with(['[', 'l']), "{greetings:?}");
}

#[actix::test]
async fn pagerduty_is_paced_across_replicas_and_p0_goes_first() {
    let (world, sink) = (World::new(), Far::with(|_| Answer::new(202, "{}")));
    let config = format!("{}routing_key = '{}'", sink.sink("pager").replace("webhook", "pagerduty"), "k".repeat(32));
    let (replicas, began) = (world.replicas::<2>(&config).await, std::time::Instant::now());
    join_all((0..10).map(async |n| replicas[n % 2].raise("x", &n.to_string()).await.is(202))).await;
    replicas[0].post("/v1/alerts", json!({ "name": "outage", "severity": "P0" })).await.is(202);
    let taken = 11 - world.count("outbox WHERE attempts = 0").await;
    settled(&world).await;
    let calls = sink.calls();
    assert!(calls.len() == 11 && calls[10].at - began >= Duration::from_secs(5));
    assert!(calls[..=taken].iter().any(|call| call.json["payload"]["severity"] == "critical"));
}

#[actix::test]
async fn a_payload_fits_its_receiver_after_escaping() {
    let (world, sinks) = (World::new(), [(); 3].map(|()| Far::start()));
    let pager =
        format!("{}routing_key = '{}'\n", sinks[2].sink("pager").replace("webhook", "pagerduty"), "k".repeat(32));
    let a = world.replica(&(sinks[0].sink("chat").replace("webhook", "slack") + &sinks[1].sink("hook") + &pager)).await;
    let labels =
        json!({ "alertname": "X", "host": "a", "wide": "\u{1}".repeat(200_000), "quoted": "\"".repeat(50_000) });
    a.post("/api/v2/alerts", json!([{ "labels": labels, "annotations": { "summary": "&\u{1}".repeat(40_000) } }]))
        .await
        .is(200);
    settled(&world).await;
    let [slack, webhook, pagerduty] = sinks.each_ref().map(|sink| sink.calls().remove(0));
    assert!(text(&slack.json["text"]).chars().count() <= 4000);
    assert!(webhook.text.len() < 100_000 && webhook.json["labels"]["host"] == "a");
    assert!(pagerduty.text.len() < 512_000 && pagerduty.json["payload"]["custom_details"]["labels"]["host"] == "a");
}
