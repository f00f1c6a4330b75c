//! Silences.

use crate::{
    incidents::{from_now, post, told},
    support::{world::COMMAND, *},
};

async fn silence(replica: &Replica, mut body: Value) -> String {
    body["reason"] = json!("maintenance");
    body["for"] = json!(body["for"].as_str().unwrap_or("1h"));
    format!("/v1/silences/{}", text(&replica.post("/v1/silences", body).await.is(201)["id"]))
}

async fn outcome(replica: &Replica, name: &str, subject: &str) -> String {
    text(&replica.raise(name, subject).await.json["outcome"]).into()
}

#[actix::test]
async fn a_silence_holds_on_every_replica_from_its_answer_on_and_no_longer_than_its_end() {
    let (world, sink) = (World::new(), Far::start());
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    // Without its wake-ups, only the version tells the other replica.
    world
        .sql(&format!(
            "CREATE OR REPLACE FUNCTION {}(p_channel text, p_payloads text[]) RETURNS void LANGUAGE sql AS ''",
            world.function("send_wakeups").await
        ))
        .await;
    for round in 0..10 {
        let (name, other) = (format!("disk-{round}"), format!("load-{round}"));
        let path = silence(&a, json!({ "name": name.to_uppercase() })).await;
        for _ in 0..2 {
            assert_eq!(b.raise(&name, "db").await.is(200), json!({ "outcome": "silenced" }));
        }
        assert_eq!(outcome(&b, &other, "db").await, "accepted");
        sink.takes(&other, 1).await;
        assert!(sink.taken(&name).is_empty() && b.alerts(&name).await[0]["silenced_by"].is_string());
        a.delete(&path).await.is(204);
        assert_eq!(outcome(&b, &name, "web").await, "accepted");
        assert_eq!(sink.takes(&name, 2).await.iter().filter(|alert| alert["subject"] == "db").count(), 1);
        assert_eq!(outcome(&a, &name, "db").await, "duplicate");
    }
    assert_eq!(a.events("type=silence.*").await.len(), 20);
}

#[actix::test]
async fn what_still_fires_goes_out_at_the_end_and_only_what_went_out_is_resolved_aloud() {
    let (world, sink) = (World::new(), Far::start());
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    for name in ["before", "escalates"] {
        a.raise(name, "db").await.is(202);
    }
    silence(&a, json!({ "subject": "d*", "for": "4s" })).await;
    let longer = silence(&a, json!({ "name": "twice" })).await;
    for name in ["before", "fires", "over", "twice"] {
        assert_eq!(outcome(&b, name, "db").await, "silenced");
    }
    for (name, severity, window, status) in
        [("lapses", "P2", "1s", 200), ("escalates", "P1", "1h", 200), ("urgent", "P0", "1h", 202)]
    {
        b.post("/v1/alerts", json!({ "name": name, "subject": "db", "severity": severity, "window": window }))
            .await
            .is(status);
    }
    assert_eq!(a.list("/v1/incidents?search=twice").await[0]["silenced_by"].as_array().unwrap().len(), 2);
    for name in ["before", "over", "escalates"] {
        assert_eq!(a.resolve(name, "db").await, "resolved");
    }
    assert_eq!(told(&sink, "before", 2).await, ["firing", "resolved"]);
    assert_eq!(sink.takes("escalates", 2).await[1]["severity"], "P2");
    sink.takes("urgent", 1).await;
    assert!(sink.taken("fires").is_empty());
    sink.takes("fires", 1).await;
    until("only one is left", async || world.count("withheld").await == 1 && world.count("outbox").await == 0).await;
    assert_eq!(sink.calls().len(), 6);
    assert_eq!(a.list("/v1/incidents?search=fires").await[0]["count"], 1);
    b.delete(&longer).await.is(204);
    sink.takes("twice", 1).await;
    a.resolve("twice", "db").await;
    assert_eq!(told(&sink, "twice", 2).await, ["firing", "resolved"]);
}

#[actix::test]
async fn an_alert_that_is_being_withheld_as_its_silence_ends_goes_out() {
    let (world, sink) = (World::new(), Far::start());
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    let path = silence(&a, json!({ "name": "X" })).await;
    let slow =
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.8); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE INSERT ON withheld FOR EACH ROW EXECUTE FUNCTION slow()";
    world.sql(slow).await;
    let end = async {
        let sleeping = format!("pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%{}%'", world.namespace);
        until("it is being recorded", async || world.count(&sleeping).await > 0).await;
        b.delete(&path).await.is(204);
    };
    assert_eq!(tokio::join!(outcome(&a, "X", ""), end).0, "silenced");
    sink.takes("X", 1).await;
}

#[actix::test]
async fn a_silence_holds_without_postgres_and_what_it_held_back_there_is_not_lost() {
    let (world, sink, redis) = (World::new(), Far::start(), Redis::start().await);
    let link = Proxy::before(&world.database_url).await;
    let a = world.replica(&(link.database(&world.database_url) + &redis.setting() + &sink.sink("ops"))).await;
    silence(&a, json!({ "subject": "db", "for": "3s" })).await;
    assert_eq!(outcome(&a, "recorded", "db").await, "silenced");
    link.set(Fault::Cut);
    for _ in 0..3 {
        assert_eq!(outcome(&a, "remembered", "db").await, "silenced");
    }
    until("the silence has ended", async || outcome(&a, "recorded", "db").await == "accepted").await;
    assert!(sink.taken("remembered").is_empty());
    link.set(Fault::None);
    sink.takes("remembered", 1).await;
    until("all is settled", async || world.count("withheld").await + world.count("outbox").await == 0).await;
    assert_eq!(sink.taken("remembered").len(), 1);
}

#[actix::test]
async fn an_alert_that_went_out_past_a_silence_unknown_to_its_replica_is_resolved_aloud() {
    let (world, sink) = (World::new(), Far::start());
    let link = Proxy::before(&world.database_url).await;
    let a = world.replica(&sink.sink("ops")).await;
    let cut_off = world.replica(&(link.database(&world.database_url) + &sink.sink("ops"))).await;
    link.set(Fault::Cut);
    silence(&a, json!({ "name": "X" })).await;
    assert_eq!([outcome(&a, "X", "").await, outcome(&cut_off, "X", "").await], ["silenced", "accepted"]);
    link.set(Fault::None);
    until("it is on record", async || a.alerts("X").await.len() == 2).await;
    a.resolve("X", "").await;
    assert_eq!(told(&sink, "X", 2).await, ["firing", "resolved"]);
}

#[actix::test]
async fn labels_and_soloists_own_alerts_can_be_silenced_and_a_silenced_end_is_quiet() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&(COMMAND.to_owned() + &sink.sink("ops"))).await;
    let own = a
        .cli(&["alert", "silence", "add", "publish_*", "--subject", "shop/*", "--for", "1h", "--reason", "testing"])
        .await
        .exits(0)
        .out;
    a.ends(&a.run("shop", "false").await, "failed").await;
    silence(&a, json!({ "labels": { "alertname": "Brief" } })).await;
    post(&a, "Brief", None, Some(from_now(1000))).await;
    until("it has ended", async || a.list("/v1/incidents?state=resolved").await.len() == 1).await;
    assert!(sink.calls().is_empty() && world.count("outbox").await == 0);
    assert!(a.cli(&["alert", "silence", "list"]).await.out.contains(r#"alertname=~"publish_.*", subject=~"shop/.*""#));
    a.cli(&["alert", "silence", "end", own.trim()]).await.exits(0);
    assert!(text(&sink.takes("publish_failed", 1).await[0]["message"]).contains("Published by"));
    assert_eq!([a.list("/v1/silences").await.len(), a.list("/v1/silences?expired=true").await.len()], [1, 2]);
}

#[actix::test]
async fn a_silence_that_has_no_end_or_reason_or_matches_everything_is_refused() {
    let world = World::new();
    let a = world.replica("").await;
    for (changes, cause) in [
        (json!({ "name": null }), "every alert"),
        (json!({ "name": "*" }), "every alert"),
        (json!({ "name": null, "subject": " ", "labels": { "host": "" } }), "every alert"),
        (json!({ "name": null, "matchers": ["alertname=~.+", "host!=db"] }), "every alert"),
        (json!({ "name": null, "matchers": [r"alertname=~\w+"] }), "every alert"),
        (json!({ "name": null, "matchers": ["severity=~.+"] }), "every alert"),
        (json!({ "matchers": ["host=~a)|(b"] }), "regular expression"),
        (json!({ "matchers": ["host"] }), "not a matcher"),
        (json!({ "for": null }), "always ends"),
        (json!({ "for": "400d" }), "for"),
        (json!({ "for": null, "until": "2020-01-01T00:00:00Z" }), "after its start"),
        (json!({ "reason": " " }), "reason"),
    ] {
        let mut body = json!({ "name": "X", "for": "1h", "reason": "why" });
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        assert!(
            text(&a.post("/v1/silences", body).await.refused(400, "invalid_request")["detail"]).contains(cause),
            "{changes}"
        );
    }
    let later = a.get(&silence(&a, json!({ "name": "X", "starts_at": from_now(60_000) })).await).await.is(200);
    assert!(later["state"] == "pending" && later["by"] == "local" && outcome(&a, "X", "").await == "accepted");
}

#[actix::test]
async fn a_silences_end_sends_only_the_present_episode_and_each_alert_with_its_own_window() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    let path = silence(&a, json!({ "name": "X" })).await;
    let raise = async |severity, window| {
        a.post("/v1/alerts", json!({ "name": "x", "severity": severity, "window": window })).await
    };
    raise("P1", "1s").await.is(200);
    until("it has lapsed", async || a.list("/v1/incidents?state=lapsed").await.len() == 1).await;
    raise("P2", "1h").await.is(200);
    raise("P3", "1s").await.is(200);
    // A dashboard's edit keeps what it matches.
    let shown = a.get(&path.replace("/v1/silences", "/api/v2/silence")).await.is(200);
    a.post("/api/v2/silences", shown).await.is(200);
    assert_eq!(raise("P2", "1h").await.json["outcome"], "silenced");
    a.delete(&path).await.is(204);
    assert_eq!(each(&sink.takes("x", 2).await, "severity"), ["P2", "P3"]);
    assert_eq!(
        world.count("alerts WHERE silenced_by IS NULL AND window_until > now() + interval '50 minutes'").await,
        1
    );
}

#[actix::test]
async fn an_alert_that_was_silenced_in_an_outage_keeps_its_short_window() {
    let (world, sink) = (World::new(), Far::start());
    let link = Proxy::before(&world.database_url).await;
    let a = world.replica(&(link.database(&world.database_url) + &sink.sink("ops"))).await;
    let path = silence(&a, json!({ "name": "X" })).await;
    link.set(Fault::Cut);
    a.post("/v1/alerts", json!({ "name": "X", "window": "2s" })).await.is(200);
    pause(3000).await;
    link.set(Fault::None);
    until("it is on record", async || world.count("withheld").await == 1).await;
    a.delete(&path).await.is(204);
    assert_eq!(world.count("alerts WHERE window_until > raised_at + interval '2 seconds'").await, 0);
}
