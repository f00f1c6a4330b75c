//! Incidents: what fires now, and how that ends.

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;

use crate::support::*;

pub fn from_now(millis: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_millis(millis)
}

pub async fn post(replica: &Replica, name: &str, start: Option<Timestamp>, end: Option<Timestamp>) {
    replica
        .post("/api/v2/alerts", json!([{ "labels": { "alertname": name }, "startsAt": start, "endsAt": end }]))
        .await
        .is(200);
}

/// What the sink has had under this name, once that is so many.
pub async fn told(sink: &Far, name: &str, count: usize) -> Vec<String> {
    sink.takes(name, count).await.iter().map(|alert| text(&alert["status"]).into()).collect()
}

async fn names(replica: &Replica, query: &str) -> String {
    each(&replica.list(&format!("/v1/incidents?{query}")).await, "name").join(" ")
}

#[actix::test]
async fn incidents_are_listed_gravest_first_with_their_repeats_and_can_be_searched() {
    let (world, sink) =
        (World::new(), Far::with(|call| Answer::new(if call.json["name"] == "mild" { 503 } else { 200 }, "")));
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    for (name, subject, severity) in [
        ("mild", "100%", "P3"),
        ("grave", "Ärger-DB", "P0"),
        ("over", "db", "P0"),
        ("usual", "web_1", "P2"),
        ("newer", "", "P2"),
    ] {
        a.post("/v1/alerts", json!({ "name": name, "subject": subject, "severity": severity })).await.is(202);
    }
    a.resolve("over", "db").await;
    a.resolve("never", "raised").await;
    for replica in [&a, &b, &b] {
        replica.raise("usual", "web_1").await.is(200);
    }
    assert_eq!(names(&b, "").await, "grave newer usual mild over");
    for (query, found) in [
        ("state=%20Firing", "grave newer usual mild"),
        ("state=resolved", "over"),
        ("search=db", "grave over"),
        ("search=äRGER", "grave"),
        ("search=_", "usual"),
        ("search=%25", "mild"),
        ("state=firing&search=VE", "grave"),
    ] {
        assert_eq!(names(&b, query).await, found, "{query}");
    }
    let (mut paged, mut cursor) = (Vec::new(), json!(""));
    while let Some(after) = cursor.as_str() {
        let page = a.get(&format!("/v1/incidents?limit=2&cursor={after}")).await.is(200);
        paged.extend(items(&page).iter().map(|item| text(&item["name"]).to_owned()));
        cursor = page["next"].clone();
    }
    assert_eq!(paged.join(" "), "grave newer usual mild over");
    let usual = until("all are counted", async || {
        a.list("/v1/incidents?search=usual").await.pop().filter(|it| it["count"] == 4)
    })
    .await;
    assert!(text(&usual["last_repeat_at"]).parse::<Timestamp>().unwrap() > text(&usual["since"]).parse().unwrap());
    until("the others are delivered", async || world.count("outbox").await == 1).await;
    assert_eq!(
        each(
            &a.list("/v1/incidents")
                .await
                .into_iter()
                .filter(|it| it["undelivered"] == json!(["ops"]))
                .collect::<Vec<_>>(),
            "name"
        ),
        ["mild"]
    );
    assert_eq!(a.cli(&["alert", "list", "--state", "firing"]).await.exits(0).out.lines().count(), 5);
    assert!(a.get("/metrics").await.text.contains("soloist_incidents_firing 4\n"));
    a.get("/v1/incidents?state=open").await.refused(400, "invalid_request");
}

#[actix::test]
async fn an_incident_is_resolved_once_when_its_last_end_passes_and_can_fire_again() {
    let (world, sink) = (World::new(), Far::start());
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    let start = Some(from_now(-60_000));
    for (name, first, last) in [("shortened", 3_600_000, 2000), ("extended", 1500, 4000)] {
        post(&a, name, start, Some(from_now(first))).await;
        let end = from_now(last);
        post(&b, name, start, Some(end)).await;
        assert_eq!(a.list(&format!("/v1/incidents?search={name}")).await[0]["count"], 2);
        assert_eq!(a.alerts(name).await[0]["suppressed"], 1);
        let resolve = sink.takes(name, 2).await.remove(1);
        assert_eq!(a.alerts(name).await[1]["suppressed"], 1);
        assert!(
            text(&resolve["raised_at"]).parse::<Timestamp>().unwrap() >= end && resolve["labels"]["alertname"] == name
        );
        // Its sender was only out of reach, and so gives the same start.
        post(&a, name, start, Some(from_now(3_600_000))).await;
        assert_eq!(told(&sink, name, 3).await, ["firing", "resolved", "firing"]);
    }
}

#[actix::test]
async fn a_repeat_that_comes_between_the_check_and_the_resolve_keeps_the_incident() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    let resolve = world.function("resolve_alerts").await;
    post(&a, "X", None, Some(from_now(60_000))).await;
    let checked = world.sql("SELECT ends_at FROM incidents").await.remove(0);
    post(&a, "X", None, Some(from_now(120_000))).await;
    let expire = format!(
        "SELECT cardinality(resolved) FROM incidents, {resolve}(ARRAY[gen_random_uuid()], ARRAY[key], '{{NULL}}', '{{X}}', '{{\"\"}}', \
         '{{\"\"}}', '{{NULL}}', '{{}}', '{{}}', NULL, ARRAY[END::timestamptz])"
    );
    assert_eq!(world.sql(&expire.replace("END", &format!("'{checked}'"))).await, ["0"]);
    assert_eq!(world.sql(&expire.replace("END", "ends_at")).await, ["1"]);
}

#[actix::test]
async fn one_with_no_end_lapses_unannounced_and_a_later_resolve_is_announced() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    let raise =
        async |severity| a.post("/v1/alerts", json!({ "name": "X", "window": "3s", "severity": severity })).await;
    raise("P1").await.is(202);
    pause(1500).await;
    let repeated = Timestamp::now();
    raise("P1").await;
    let lapsed =
        until("it has lapsed", async || a.list("/v1/incidents?state=lapsed").await.pop().filter(|it| it["count"] == 2))
            .await;
    assert!(text(&lapsed["ends_at"]).parse::<Timestamp>().unwrap() >= repeated + SignedDuration::from_secs(3));
    until("it stays so", async || {
        names(&a, "state=lapsed").await == "X" && Timestamp::now() > repeated + SignedDuration::from_secs(4)
    })
    .await;
    raise("P3").await.is(202);
    let anew = a.list("/v1/incidents?state=firing").await.remove(0);
    assert!(anew["count"] == 1 && anew["severity"] == "P3" && anew["since"] != lapsed["since"]);
    until("it has lapsed again", async || names(&a, "state=lapsed").await == "X").await;
    assert_eq!(a.resolve("X", "").await, "resolved");
    assert_eq!(told(&sink, "X", 3).await.pop().unwrap(), "resolved");
}

#[actix::test]
async fn no_kind_of_downtime_resolves_an_incident_before_its_sender_could_repeat_it() {
    let (world, sink) = (World::new(), Far::start());
    let link = Proxy::before(&world.database_url).await;
    let mut a = world.replica(&(link.database(&world.database_url) + &sink.sink("ops"))).await;
    for how in ["kill", "freeze", "cut", "stall"] {
        let repeat = async |a: &Replica| post(a, how, None, Some(from_now(2500))).await;
        repeat(&a).await;
        post(&a, &format!("silent-{how}"), None, Some(from_now(2500))).await;
        sink.takes(&format!("silent-{how}"), 1).await;
        until("both are settled", async || world.count("outbox").await == 0).await;
        match how {
            "kill" => a.kill(),
            "freeze" => a.signal(Signal::SIGSTOP),
            _ => link.set(if how == "cut" { Fault::Cut } else { Fault::Stall }),
        }
        pause(3500).await;
        link.set(Fault::None);
        if how == "kill" {
            a.start().await
        } else {
            a.signal(Signal::SIGCONT)
        }
        a.ready().await;
        pause(1500).await;
        until("the other is resolved", async || {
            repeat(&a).await;
            sink.taken(&format!("silent-{how}")).len() == 2
        })
        .await;
        assert_eq!(told(&sink, how, 1).await, ["firing"], "{how}");
    }
}

#[actix::test]
async fn a_late_copy_does_not_reopen_its_episode_and_blocks_no_later_one() {
    let (world, sink) = (World::new(), Far::start());
    let [a, b] = world.replicas(&sink.sink("ops")).await;
    let (start, end, firing) = (Some(from_now(-60_000)), Some(from_now(-1000)), Some(from_now(240_000)));
    post(&a, "X", start, firing).await;
    post(&a, "X", start, end).await;
    for replica in [&a, &b] {
        post(replica, "X", start, firing).await;
    }
    assert_eq!((names(&a, "state=firing").await.as_str(), world.count("alerts").await), ("", 2));
    post(&b, "X", end, firing).await;
    assert_eq!(told(&sink, "X", 3).await, ["firing", "resolved", "firing"]);

    // Somebody else's resolve does not end the sender's episode.
    a.resolve("X", "").await;
    post(&b, "X", end, firing).await;
    assert_eq!(told(&sink, "X", 5).await[4], "firing");
    post(&a, "X", end, Some(from_now(-500))).await;
    world.sql("UPDATE incidents SET resolved_at = now() - interval '2 minutes'").await;
    post(&b, "X", end, firing).await;
    assert_eq!(told(&sink, "X", 7).await[6], "firing");
}

#[actix::test]
async fn a_late_copy_is_known_after_an_end_that_passed_and_a_firing_that_its_resolve_overtook_goes_out() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    let (start, end, firing) = (Some(from_now(-60_000)), Some(from_now(500)), Some(from_now(240_000)));
    // The sender's clock is ahead, so its resolve looks like a firing at first.
    post(&a, "ahead", start, end).await;
    sink.takes("ahead", 2).await;
    for name in ["ahead", "overtaken"] {
        post(&a, name, start, end).await;
        post(&a, name, start, firing).await;
    }
    assert_eq!(names(&a, "state=firing").await, "overtaken");
}

#[actix::test]
async fn a_late_copy_that_goes_out_without_postgres_is_resolved_again() {
    let (world, sink) = (World::new(), Far::start());
    let link = Proxy::before(&world.database_url).await;
    let a = world.replica(&(link.database(&world.database_url) + &sink.sink("ops"))).await;
    let (start, firing) = ("2020-01-01T00:00:00.0000009Z".parse().ok(), Some(from_now(240_000)));
    post(&a, "X", start, firing).await;
    post(&a, "X", start, Some(from_now(-1000))).await;
    until("both are delivered", async || sink.taken("X").len() == 2 && world.count("outbox").await == 0).await;
    link.set(Fault::Cut);
    post(&a, "X", start, firing).await;
    link.set(Fault::None);
    assert_eq!(told(&sink, "X", 4).await, ["firing", "resolved", "firing", "resolved"]);
    post(&a, "X", start, firing).await;
    assert_eq!(names(&a, "state=firing").await, "");
}

#[actix::test]
async fn a_raise_by_the_released_version_fires_with_no_end_and_its_resolve_is_announced() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    a.post("/v1/silences", json!({ "name": "X", "for": "1h", "reason": "test" })).await.is(201);
    post(&a, "X", None, Some(from_now(60_000))).await;
    world.sql("UPDATE incidents SET raised_at = now(), worst = 1, until[1] = now() + interval '1 hour'").await;
    assert_eq!(
        (
            each(&a.list("/v1/incidents?state=firing").await, "severity"),
            world.count("incidents WHERE ends_at IS NULL").await
        ),
        (vec!["P1"], 1)
    );
    a.resolve("X", "").await;
    assert_eq!(told(&sink, "X", 1).await, ["resolved"]);
}
