//! Events on their way to sinks, and which alerts a sink takes.

use std::{fs, process::Command};

use crate::support::{servers::run, world::COMMAND, *};

fn taken(sink: &Far) -> Vec<Value> {
    sink.calls().into_iter().filter(|call| call.answered == 200).map(|call| call.json).collect()
}

#[actix::test]
async fn a_webhook_gets_its_apps_events_signed_once_and_in_order_however_often_it_fails() {
    let (world, plain, secret) = (World::new(), Far::start(), "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");
    let mut random = fastrand::Rng::with_seed(1);
    let sink = Far::with(move |_| if random.u8(..6) == 0 { Answer::new(503, "") } else { Answer::ok() });
    let mut earlier = world.replica(COMMAND).await;
    earlier.ends(&earlier.run("shop-0", "").await, "succeeded").await;
    let before = earlier.events("").await.len();
    earlier.stop().await;
    let filter = format!("secret = '{secret}'\nevents = ['deployment.*']\napps = ['shop-*']\n");
    let replicas = world.replicas::<2>(&format!("{COMMAND}{}{}{filter}", plain.sink("plain"), sink.sink("hook"))).await;
    for (round, replica) in (0..16).zip(replicas.iter().cycle()) {
        let app = ["shop-0", "shop-1", "shop-2", "blog"][round % 4];
        replica.ends(&replica.run(app, "").await, "succeeded").await;
    }
    let expected = replicas[0].events("app=shop-*").await.split_off(before);
    until("all have arrived", async || taken(&sink).len() >= 36 && world.count("outbox").await == 0).await;
    for app in ["shop-0", "shop-1", "shop-2"] {
        let of_app = |events: &[Value]| Vec::from_iter(events.iter().filter(|event| event["app"] == app).cloned());
        assert_eq!(of_app(&taken(&sink)), of_app(&expected));
    }
    assert_eq!((taken(&sink).len(), plain.calls().len(), world.count("deliveries").await), (36, 0, 0));

    let call = sink.calls().remove(0);
    assert_eq!(call.json["id"], call.headers["webhook-id"]);
    fs::write(world.path("call.json"), json!([secret, call.text, call.headers]).to_string()).unwrap();
    let verify = "import json, sys, standardwebhooks; s, b, h = json.load(open(sys.argv[1])); print(standardwebhooks.Webhook(s).verify(b, h)['type'])";
    assert_eq!(run(Command::new("python3").args(["-c", verify]).arg(world.path("call.json"))), "deployment.accepted");
}

#[actix::test]
async fn a_sink_that_comes_back_gets_its_alert_first_and_a_refused_event_is_reported() {
    let (world, sink, other) = (World::new(), Far::with(|_| Answer::new(503, "")), Far::start());
    let a = world.replica(&format!("{COMMAND}{}{}events = ['*']\n", other.sink("other"), sink.sink("hook"))).await;
    a.raise("disk_full", "").await.is(202);
    until("it awaits a later retry", async || world.count("outbox WHERE attempts = 3 AND token IS NULL").await == 1)
        .await;
    sink.answer(|call| if call.json["type"] == "deployment.started" { Answer::new(400, "no") } else { Answer::ok() });
    a.run("shop", "").await;
    until("all have arrived", async || taken(&sink).len() == 3).await;
    let taken = taken(&sink);
    assert_eq!(taken[0]["name"], "disk_full");
    assert_eq!(each(&taken[1..], "type"), ["deployment.accepted", "deployment.succeeded"]);
    assert!(text(&other.takes("delivery_failed", 1).await[0]["message"]).contains("(deployment.started)"));
}

#[actix::test]
async fn an_alert_that_a_sink_never_takes_does_not_stop_its_events() {
    let world = World::new();
    let sink = Far::with(|call| if call.json["name"].is_string() { Answer::new(500, "") } else { Answer::ok() });
    let a = world.replica(&format!("{COMMAND}{}events = ['*']\n", sink.sink("hook"))).await;
    a.raise("disk_full", "").await.is(202);
    until("it has failed", async || world.count("outbox WHERE attempts > 0 AND token IS NULL").await == 1).await;
    world.sql("UPDATE outbox SET attempts = 20, due_at = now() + interval '5 minutes'").await;
    a.run("shop", "").await;
    until("they have arrived", async || taken(&sink).len() == 3).await;
}

#[actix::test]
async fn a_sink_takes_only_the_alerts_that_it_names_and_none_about_other_apps() {
    let (world, sink) = (World::new(), Far::start());
    let a = world
        .replica(&format!("{COMMAND}{}alerts = ['LOW_*', 'publish_*']\napps = ['shop']\n", sink.sink("ops")))
        .await;
    let names = ["disk_full", "low_credits", "disk_slow"];
    for _ in 0..2 {
        futures_util::future::join_all(names.map(|name| a.raise(name, ""))).await;
    }
    assert_eq!(a.alerts("disk_full").await.len(), 2, "an alert that reaches no sink holds no window");
    futures_util::future::join_all(names.map(|name| a.resolve(name, ""))).await;
    for app in ["blog", "shop"] {
        a.ends(&a.run(app, "false").await, "failed").await;
    }
    until("the outbox is empty", async || world.count("outbox").await == 0).await;
    assert!(text(&sink.takes("publish_failed", 1).await[0]["subject"]).starts_with("shop/"));
    assert_eq!((sink.taken("low_credits").len(), sink.calls().len()), (2, 3));
}

#[actix::test]
async fn a_message_about_a_failure_has_what_a_person_needs_to_act() {
    let (world, sink) = (World::new(), Far::start());
    let chat = sink.sink("chat").replace("webhook", "slack") + "events = ['deployment.failed', 'app.*']\n";
    let a = world
        .replica(&format!(
            "public_url = 'https://ops.example.com/soloist/'\n{COMMAND}secrets = {{ KEY = 'hunter2' }}\n{chat}"
        ))
        .await;
    let script = "seq 1000; sleep 1; echo \"<!channel> no Dockerfile $KEY\"; exit 3";
    let failed = a.publish("shop", json!({ "revision": "v7", "params": { "run": script } })).await.is(202);
    let link = format!("https://ops.example.com/soloist/#/apps/shop/{}\n", text(&failed["id"]));
    until("both have arrived", async || sink.calls().len() == 2).await;
    for message in each(&taken(&sink), "text") {
        for part in [
            "shop",
            "Revision: v7",
            "by: local",
            "Took: ",
            "status 3",
            &link,
            "1000\n&lt;!channel&gt; no Dockerfile ***",
        ] {
            assert!(message.contains(part), "{part} is not in {message}");
        }
    }
    assert!(!a.get("/v1/alerts").await.text.contains("Dockerfile"), "the role alert may not read logs");
    a.raise("publish_failed", &format!("shop/{}", text(&failed["id"]))).await.is(202);
    a.put("/v1/apps/shop/freeze", json!({ "reason": "an incident" })).await.is(200);
    until("both have arrived", async || sink.calls().len() == 4).await;
    let later = taken(&sink).split_off(2);
    assert!(!json!(later).to_string().contains("Dockerfile"));
    let frozen = "app.frozen: shop\nan incident\nBy: local\nhttps://ops.example.com/soloist/#/apps/shop";
    assert!(each(&later, "text").contains(&frozen), "{later:?}");
}

#[actix::test]
async fn a_filter_that_would_mute_its_sink_is_refused() {
    let (world, sink) = (World::new(), Far::start());
    for (filter, cause) in [
        ("alerts = ['publish_failed, build_stalled']", "quotes of its own"),
        ("alerts = ['deployment.*']", "List it in events"),
        ("alerts = []", "no alerts and no events"),
        ("events = ['deploy.failed']", "matches no type"),
        ("events = ['job.*']\napps = ['shop']", "about no app"),
        ("apps = []", "apps is empty"),
    ] {
        let refusal = world.prepare(&(sink.sink("ops") + filter)).check().await.exits(1).err;
        assert!(refusal.contains(cause), "{refusal}");
    }
}
