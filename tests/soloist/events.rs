//! The feed of events: what it holds, its cursor, its filters, and each way to read it.

use std::process::{Command, Stdio};

use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use reqwest::Method;
use soloist_actors::{Coordinator, Event, ListEvents, Prune, Settings};

use crate::{
    access::{secret, tokens},
    support::{
        replica::PROGRAM,
        servers::{postgres_program, run},
        world::{COMMAND, SHORT_LEASE},
        *,
    },
};

fn story(events: &[Value]) -> Vec<String> {
    events.iter().map(|event| format!("{} {}", text(&event["type"]), text(&event["by"]))).collect()
}

#[actix::test]
async fn each_change_of_an_app_is_an_event_that_names_who_did_it_and_outlives_the_app() {
    let world = World::new();
    let [mut a, mut b] = world.replicas(&(SHORT_LEASE.to_owned() + &tokens())).await;
    (a.token, b.token) = (Some(secret("publish")), Some(secret("admin")));
    let first = a.publish("blog", json!({ "params": { "run": "gate", "dry-run": "no" } })).await.is(202);
    a.publish("blog", json!({})).await.is(409);
    a.publish("blog", json!({ "if_busy": "queue" })).await.is(202);
    let third = b.publish("blog", json!({ "if_busy": "queue", "params": { "run": "false" } })).await.is(202);
    world.open(&first);
    let ended = [b.ends(&first, "succeeded").await, b.ends(&third, "failed").await];
    let cancelled = a.run("blog", "gate").await;
    b.cancel(&cancelled, false).await;
    b.ends(&cancelled, "cancelled").await;
    let abandoned = a.run("blog", "gate").await;
    a.kill();
    b.ends(&abandoned, "abandoned").await;
    b.put("/v1/apps/blog/freeze", json!({ "reason": "an incident" })).await.is(200);
    b.delete("/v1/apps/blog").await.is(409);
    for _ in 0..2 {
        b.delete("/v1/apps/blog/freeze").await.is(200);
    }
    b.delete("/v1/apps/blog").await.is(204);

    let events = b.events("app=blog&limit=3").await;
    let expected = "deployment.accepted publish, deployment.started publish, deployment.accepted publish, \
        deployment.accepted admin, deployment.superseded admin, deployment.succeeded publish, deployment.started admin, \
        deployment.failed admin, deployment.accepted publish, deployment.started publish, deployment.cancelled admin, \
        deployment.accepted publish, deployment.started publish, deployment.abandoned publish, app.frozen admin, \
        app.unfrozen admin, app.deleted admin";
    assert_eq!(story(&events).join(", "), expected);
    assert_eq!([&events[0]["data"], &events[5]["data"], &events[7]["data"]], [&first, &ended[0], &ended[1]]);
    assert_eq!(events[14]["data"]["frozen"]["reason"], "an incident");
    assert!(each(&events, "id").is_sorted() && each(&events, "app").iter().all(|app| *app == "blog"));
    for act in ["app frozen", "app unfrozen", "app deleted"] {
        assert!(b.log().contains(&format!("{act} by=\"admin\" app=blog")), "{}", b.log());
    }
    assert!(b.get("/metrics").await.text.contains("soloist_events_total 17\n"));
}

#[actix::test]
async fn jobs_and_workspaces_have_events_that_a_token_with_apps_does_not_see() {
    let (world, provider) =
        (World::new(), Far::with(|call| Answer::new(if call.path.ends_with("sandboxes") { 200 } else { 404 }, "[]")));
    let job = "[[jobs]]\nname = 'bill'\nevery = '300d'\ncommand = ['false']\n";
    let reconcile =
        format!("[reconcile]\nevery = '1s'\nprovider = 'e2b'\napi_key = 'a-key'\nurl = '{}'\n", provider.url);
    let mut a = world.replica(&format!("{COMMAND}{job}{reconcile}{}", tokens())).await;
    a.token = Some(secret("admin"));
    let has = async |a: &Replica, kind: &str, count| {
        until(kind, async || a.events(&format!("type={kind}")).await.len() == count).await
    };
    has(&a, "job.failed", 1).await;
    a.put("/v1/jobs/bill/pause", json!({})).await.is(200);
    a.delete("/v1/jobs/bill/pause").await.is(200);
    a.post("/v1/jobs/bill/run", json!({})).await.is(202);
    a.post("/v1/jobs/unknown/run", json!({})).await.is(404);
    has(&a, "job.failed", 2).await;
    let put = a.put("/v1/workspaces/w1", json!({ "sandbox_id": "s1", "state": "running" })).await.is(200);
    has(&a, "workspace.changed", 1).await;
    a.delete("/v1/workspaces/w1").await.is(204);
    let events = a.events("").await;
    let expected = "job.failed soloist, job.paused admin, job.resumed admin, job.requested admin, job.failed soloist, \
        workspace.put admin, workspace.changed soloist, workspace.deleted admin";
    assert_eq!(story(&events).join(", "), expected);
    assert!(text(&events[0]["data"]["last_run"]["error"]).contains("status 1") && events[0].get("app").is_none());
    assert_eq!((&events[5]["data"], &events[6]["data"]["state"]), (&put, &json!("gone")));

    for app in ["shopXeu", "shop_eu", "blog-2"] {
        a.ends(&a.run(app, "").await, "succeeded").await;
    }
    a.token = Some(secret("shops"));
    assert_eq!(each(&a.events("").await, "app"), ["shop_eu"; 3]);
    assert_eq!(each(&a.events("app=shop*&order=newest").await, "app"), ["shop_eu"; 3]);
    assert_eq!(a.events("app=blog-2").await.len(), 0);
    // A reader that waits is served from memory.
    let end = a.get("/v1/events?since=0s").await.is(200)["next"].clone();
    let others = async {
        pause(300).await;
        for app in ["shopXeu", "blog"] {
            let publish = a.request(Method::POST, &format!("/v1/apps/{app}/publish")).build().unwrap();
            let publish = http_client().post(publish.url().clone()).bearer_auth(secret("admin"));
            Reply::of(publish).await.is(202);
            pause(200).await;
        }
    };
    let path = format!("/v1/events?wait=60s&cursor={}", text(&end));
    let page = tokio::join!(a.get(&path), others).0.is(200);
    assert!(each(items(&page), "app").iter().all(|app| *app == "blog") && !items(&page).is_empty());
}

#[actix::test]
async fn a_late_commit_is_not_passed_and_an_open_transaction_hides_nothing() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    a.ends(&a.run("slow", "").await, "succeeded").await;
    let start = b.get("/v1/events?since=0s").await.is(200);
    let slow = world.connect().await;
    let write = format!("BEGIN; SELECT {}('app.frozen', 'ann', 'slow')", world.function("write_app_event").await);
    slow.batch_execute(&write).await.unwrap();
    a.ends(&a.run("quick", "").await, "succeeded").await;
    let page = b.get(&format!("/v1/events?cursor={}", text(&start["next"]))).await.is(200);
    assert_eq!(each(items(&page), "app"), ["quick"; 3]);
    slow.batch_execute("COMMIT").await.unwrap();
    // No replica is told of that commit, as when its writer has died.
    let page = a.get(&format!("/v1/events?wait=60s&cursor={}", text(&page["next"]))).await.is(200);
    assert_eq!(story(items(&page)), ["app.frozen ann"]);
}

#[actix::test]
async fn a_cursor_works_in_a_new_cluster_unless_the_restore_lost_its_event() {
    let (old, new) = (Postgres::start(), Postgres::start());
    let mut world = World::on(old.url());
    let mut a = world.replica(COMMAND).await;
    let publish = async |a: &Replica, app: &str| {
        a.ends(&a.run(app, "").await, "succeeded").await;
        text(&a.get("/v1/events?since=0s").await.is(200)["next"]).to_owned()
    };
    let kept = publish(&a, "kept").await;
    run(Command::new(postgres_program("pg_dump")).args([&old.url(), "--file"]).arg(world.path("dump.sql")));
    let lost = publish(&a, "lost").await;
    a.stop().await;
    let mut psql = Command::new(postgres_program("psql"));
    run(psql.args(["--set=ON_ERROR_STOP=1", &new.url(), "--file"]).arg(world.path("dump.sql")));
    world.database_url = new.url();
    let a = world.replica(COMMAND).await;
    for app in ["second", "third"] {
        let problem = a.get(&format!("/v1/events?wait=5s&cursor={lost}")).await.refused(410, "cursor_expired");
        assert!(text(&problem["detail"]).contains("restore") && text(&problem["detail"]).contains("since=0s"));
        publish(&a, app).await;
    }
    let page = a.get(&format!("/v1/events?cursor={kept}")).await.is(200);
    assert_eq!(each(items(&page), "app"), [["second"; 3], ["third"; 3]].concat());
}

fn settings(world: &World) -> Settings {
    Settings { namespace: world.namespace.clone(), ..Settings::new(&world.database_url) }
}

#[actix::test]
async fn only_a_cursor_that_would_miss_a_pruned_event_expires() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let start = a.get("/v1/events").await.is(200)["next"].clone();
    for app in ["old", "new"] {
        a.ends(&a.run(app, "").await, "succeeded").await;
    }
    a.events("").await;
    world.sql("UPDATE events SET at = at - interval '31 days' WHERE app = 'old'").await;
    let events = a.events("").await;
    assert_eq!((a.events("since=7d").await.len(), a.events("since=32d&order=newest").await.len()), (3, 6));
    let pruner = Coordinator::builder(settings(&world)).start().await.unwrap();
    pruner.send(Prune).await.unwrap();
    assert_eq!(a.events("").await, events[3..]);
    for cursor in [&start, &events[1]["id"]] {
        for path in ["/v1/events", "/v1/events/stream"] {
            let problem = a.get(&format!("{path}?cursor={}", text(cursor))).await.refused(410, "cursor_expired");
            assert!(text(&problem["detail"]).contains("retention"));
        }
    }
    assert_eq!(a.list(&format!("/v1/events?cursor={}", text(&events[2]["id"]))).await, events[3..]);
    world.sql("UPDATE events SET at = at - interval '31 days'").await;
    let end = a.get("/v1/events").await.is(200)["next"].clone();
    pruner.send(Prune).await.unwrap();
    assert_eq!((world.count("events").await, a.list("/v1/events?order=newest").await.len()), (0, 0));
    a.run("later", "").await;
    assert_eq!(a.list(&format!("/v1/events?cursor={}", text(&end))).await[0]["app"], "later");
}

#[actix::test]
async fn every_filter_gives_what_a_plain_scan_gives_in_both_orders() {
    let world = World::new();
    let a = world.replica("").await;
    // Common values, rare ones, and ones that stand together in one stretch.
    let seed = "SELECT setseed(0.5); INSERT INTO events (position, at, type, by, app, data)
        SELECT n, now(), CASE WHEN random() < 0.002 THEN 'app.deleted' WHEN random() < 0.5 THEN 'app.frozen' ELSE 'job.failed' END,
            CASE WHEN n BETWEEN 20000 AND 20100 THEN 'bob' WHEN random() < 0.01 THEN 'ann' ELSE 'ci' END,
            CASE WHEN random() < 0.003 THEN 'rare_' || n % 7 WHEN n BETWEEN 9000 AND 9900 THEN 'many-' || n
                 WHEN random() < 0.9 THEN 'app-' || n % 300 END, to_jsonb(n)
        FROM generate_series(1, 30000) n";
    world.sql(seed).await;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let app =
            random.choice(["", "rare_*", "rare_3", "rare_3,app-7", "many-*", "*-12", "app-1*7", "none*"]).unwrap();
        let kind = random.choice(["", "app.*", "app.deleted", "job.failed,app.deleted", "deployment.*"]).unwrap();
        let by =
            random.choice(if app.is_empty() { &["ann", "bob", "nobody"][..] } else { &["", "", "ann", "ci"] }).unwrap();
        let (order, limit) = (random.choice(["asc", "desc"]).unwrap(), random.choice([7, 50, 1000]).unwrap());
        let like = |column: &str, patterns: &str| {
            let patterns = patterns.replace('_', "\\_").replace('*', "%");
            format!("('{patterns}' = '' OR {column} LIKE ANY (string_to_array('{patterns}', ',')))")
        };
        let filter = [like("app", app), like("type", kind), like("by", by)].join(" AND ");
        let expected =
            world.sql(&format!("SELECT position FROM events WHERE {filter} ORDER BY position {order}")).await;
        let query = format!("app={app}&type={kind}&by={by}&order={order}&limit={limit}");
        let found = Vec::from_iter(a.events(&query).await.iter().map(|event| event["data"].to_string()));
        assert_eq!(found, expected, "{query}");
    }
}

#[actix::test]
async fn a_query_as_people_type_it_works_and_a_bad_one_names_its_fault() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    a.ends(&a.run("shop", "").await, "succeeded").await;
    for query in [
        "cursor=&limit=&wait=&app=&type=&by=&since=",
        "type=Deployment.*&app=%20shop%20&order=Oldest",
        "type=app.frozen&type=deployment.*&app=blog,%20shop",
        "since=2020-01-01",
        "since=2020-01-01T09:00:00+01:00&by=local",
    ] {
        assert_eq!(a.list(&format!("/v1/events?{query}")).await.len(), 3, "{query}");
    }
    for (query, cause) in [
        ("type=deploy.failed", "deployment.failed"),
        ("types=app.*", "unknown field"),
        ("cursor=7", "not a cursor"),
        ("since=2020-01-01T09:00", "zone"),
        ("since=7", "unit"),
        ("order=newest&wait=1s", "oldest first"),
        ("limit=1001", "1000"),
        ("by=ann,ci", "one name"),
        ("since=2999-01-01&wait=1s", "has not come"),
    ] {
        let problem = a.get(&format!("/v1/events?{query}")).await.refused(400, "invalid_request");
        assert!(text(&problem["detail"]).contains(cause), "{problem}");
    }
}

#[actix::test]
async fn a_stream_resumes_on_another_replica_and_the_command_line_follows_through_a_restart() {
    let world = World::new();
    let [mut a, b] = world.replicas(COMMAND).await;
    let publish = async |app: &str| b.ends(&b.run(app, "").await, "succeeded").await;
    publish("shop").await;
    let file = std::fs::File::create(world.path("followed")).unwrap();
    let mut follow = Command::new(PROGRAM);
    follow.args(["events", "--follow", "--json", "--app", "shop", "--url", &a.url()]);
    let _follower = Process::spawn(follow.stdout(file).stderr(Stdio::null()));
    let open = async |request: reqwest::RequestBuilder| request.send().await.unwrap().bytes_stream().eventsource();
    let stream = open(a.request(Method::GET, "/v1/events?app=shop").header("accept", "text/event-stream")).await;
    publish("blog").await;
    publish("shop").await;
    let mut got: Vec<_> = stream.take(5).map(Result::unwrap).collect().await;
    until("it has printed them", async || world.lines("followed").len() == 6).await;
    a.kill();
    publish("shop").await;
    let resumed =
        open(b.request(Method::GET, "/v1/events/stream?app=shop&wait=300ms").header("last-event-id", &got[4].id)).await;
    got.extend(resumed.map(Result::unwrap).collect::<Vec<_>>().await);
    let (events, parse) = (b.events("app=shop").await, |json: &String| serde_json::from_str::<Value>(json).unwrap());
    assert_eq!((events.len(), &Vec::from_iter(got.iter().map(|event| parse(&event.data)))), (9, &events));
    a.start().await;
    until("it has caught up", async || world.lines("followed").len() >= 9).await;
    assert_eq!(Vec::from_iter(world.lines("followed").iter().map(parse)), events);

    let latest = b.cli(&["events", "-n", "2", "--type", "deployment.succeeded"]).await.exits(0).out;
    assert_eq!(
        latest.lines().filter(|line| line.ends_with("deployment.succeeded   shop, by local")).count(),
        2,
        "{latest}"
    );
    assert_eq!(b.cli(&["events", "--since", "7d"]).await.exits(0).out.lines().count(), 12);
}

struct Collector(tokio::sync::mpsc::UnboundedSender<Event>);

impl actix::Actor for Collector {
    type Context = actix::Context<Self>;
}

impl actix::Handler<Event> for Collector {
    type Result = ();

    fn handle(&mut self, event: Event, _: &mut Self::Context) {
        self.0.send(event).unwrap();
    }
}

#[actix::test]
async fn a_recipient_gets_each_event_once_through_an_outage() {
    let world = World::new();
    let (a, link) = (world.replica(COMMAND).await, Proxy::before(&world.database_url).await);
    let through = Settings { database_url: link.through(&world.database_url), ..settings(&world) };
    let (soloist, (sender, mut got)) =
        (Coordinator::builder(through).start().await.unwrap(), tokio::sync::mpsc::unbounded_channel());
    let list = ListEvents { types: vec!["*.succeeded".parse().unwrap()], ..ListEvents::default() };
    let (forwarder, recipient) = (soloist.clone(), actix::Actor::start(Collector(sender)).recipient());
    let forwarding = actix::spawn(async move { forwarder.forward_events(list, recipient).await });
    for (app, fault) in [("one", Fault::None), ("two", Fault::Cut), ("three", Fault::None)] {
        link.set(fault);
        a.ends(&a.run(app, "").await, "succeeded").await;
        link.set(Fault::None);
        assert_eq!(got.recv().await.unwrap().subject(), app);
    }
    soloist.stop().await;
    assert_eq!((forwarding.await.unwrap(), got.try_recv().is_err()), (Ok(()), true));
}
