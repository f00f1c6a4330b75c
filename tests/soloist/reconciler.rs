//! Workspaces, and the pass that keeps them in step with E2B and with real containers.

use std::{collections::BTreeMap, fs};

use crate::support::{far::Call, servers::run, *};

/// E2B with `listed` in its listing, in pages of 100, and `hidden` only to be found by id.
fn e2b(listed: &[(&str, &str)], hidden: &[(&str, &str)]) -> impl FnMut(&Call) -> Answer + Send + use<> {
    let sandboxes = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(id, state)| json!({ "sandboxID": id, "state": state, "cpuCount": 2 })).collect::<Vec<_>>()
    };
    let (listed, hidden) = (sandboxes(listed), sandboxes(hidden));
    move |call| {
        assert_eq!(call.headers["x-api-key"], "e2b-key");
        if call.path != "/v2/sandboxes" {
            let found =
                hidden.iter().find(|sandbox| call.path == format!("/sandboxes/{}", text(&sandbox["sandboxID"])));
            return found.map_or(Answer::new(404, "{}"), |sandbox| Answer::new(200, sandbox));
        }
        let start = call.query.get("nextToken").map_or(0, |token| token.strip_prefix("a+b=").unwrap().parse().unwrap());
        let answer = Answer::new(200, json!(listed[start..listed.len().min(start + 100)]));
        if start + 100 < listed.len() { answer.header("x-next-token", format!("a+b={}", start + 100)) } else { answer }
    }
}

fn setting(far: &Far) -> String {
    format!("[reconcile]\nevery = '300d'\nprovider = 'e2b'\nurl = '{}'\napi_key = 'e2b-key'\n", far.url)
}

async fn put(replica: &Replica, id: &str, sandbox: &str, state: &str) {
    replica.put(&format!("/v1/workspaces/{id}"), json!({ "sandbox_id": sandbox, "state": state })).await.is(200);
}

async fn states(replica: &Replica) -> BTreeMap<String, String> {
    replica
        .list("/v1/workspaces")
        .await
        .iter()
        .map(|workspace| (text(&workspace["id"]).into(), text(&workspace["state"]).into()))
        .collect()
}

async fn latest(replica: &Replica, more_than: usize) -> Value {
    let ended = async || {
        replica.runs("reconcile").await.into_iter().skip(more_than).last().filter(|run| run["status"] != "running")
    };
    until("the pass ends", ended).await
}

async fn pass(replica: &Replica) -> Value {
    latest(replica, 0).await;
    let before = replica.runs("reconcile").await.len();
    replica.post("/v1/jobs/reconcile/run", json!({})).await.is(202);
    latest(replica, before).await
}

#[actix::test]
async fn b14_two_replicas_at_once_and_a_third_in_the_same_window_make_one_listing() {
    for redis_is_up in [true, false] {
        let (world, mut redis, far) = (World::new(), Redis::start().await, Far::with(e2b(&[], &[])));
        if !redis_is_up {
            redis.process.kill();
        }
        let config = redis.setting() + &setting(&far);
        let [a, _b] = world.replicas(&config).await;
        assert_eq!(latest(&a, 0).await["status"], "succeeded");
        let _c = world.replica(&config).await;
        pause(1500).await;
        assert_eq!(far.calls().len(), 1);
        assert!(!redis_is_up || redis.keys("*:job:reconcile:*").len() == 1);
    }
}

#[actix::test]
async fn a_pass_mends_only_what_is_proven_and_reports_strays() {
    let fillers: Vec<String> = (0..240).map(|n| format!("stray-{n:03}")).collect();
    let mut listed: Vec<_> = fillers.iter().map(|id| (id.as_str(), "running")).collect();
    listed.extend([
        ("same", "running"),
        ("dozed", "paused"),
        ("woke", "running"),
        ("back", "running"),
        ("odd", "migrating"),
    ]);
    let mut answer = e2b(&listed, &[("snapshotting", "paused"), ("hidden-odd", "migrating")]);
    let mut calls = 0;
    let far = Far::with(move |call| {
        calls += 1;
        if calls == 5 { Answer::new(429, "").header("retry-after", 1) } else { answer(call) }
    });
    let world = World::new();
    let a = world.replica(&setting(&far)).await;
    latest(&a, 0).await;
    let cases = [
        ("same", "running", "running"),
        ("dozed", "running", "paused"),
        ("woke", "paused", "running"),
        ("back", "gone", "running"),
        ("odd", "running", "running"),
        ("snapshotting", "running", "paused"),
        ("hidden-odd", "paused", "paused"),
        ("vanished", "paused", "gone"),
        ("long-gone", "gone", "gone"),
    ];
    for (id, state, _) in cases {
        put(&a, id, id, state).await;
    }
    let untouched = a.get("/v1/workspaces/same").await.json;
    let report = pass(&a).await["report"].clone();
    assert_eq!(states(&a).await, cases.map(|(id, _, state)| (id.into(), state.into())).into());
    assert_eq!([&report["sandboxes"], &report["changed"], &report["unowned"]], [245, 5, 240]);
    assert!(
        report["changes"]
            .as_array()
            .unwrap()
            .contains(&json!({ "workspace": "vanished", "sandbox_id": "vanished", "from": "paused", "to": "gone" }))
    );
    assert_eq!(
        (&report["unowned_sandboxes"][0], a.get("/v1/workspaces/same").await.json),
        (&json!("stray-000"), untouched)
    );
    let calls = far.calls();
    assert!(calls.iter().all(|call| call.method == "GET") && (calls[5].at - calls[4].at).as_millis() >= 1000);
}

#[actix::test]
async fn a_broken_listing_changes_nothing_and_a_row_written_meanwhile_is_left_alone() {
    let (world, far) = (World::new(), Far::with(e2b(&[], &[])));
    let a = world.replica(&setting(&far)).await;
    latest(&a, 0).await;
    put(&a, "one", "s1", "running").await;
    put(&a, "two", "s2", "running").await;
    let before = states(&a).await;
    let mut answer = e2b(&[("s1", "paused"); 150], &[]);
    far.answer(
        move |call| if call.query.contains_key("nextToken") { Answer::new(400, "bad token") } else { answer(call) },
    );
    assert!(text(&pass(&a).await["error"]).contains("bad token"));
    assert_eq!(states(&a).await, before);

    let (mut answer, calls) = (e2b(&[("s1", "paused"), ("s2", "paused")], &[]), far.calls().len());
    far.answer(move |call| answer(call).after(2000));
    let write = async {
        until("the listing has begun", async || far.calls().len() > calls).await;
        put(&a, "one", "s1", "running").await;
    };
    tokio::join!(pass(&a), write);
    assert_eq!(states(&a).await, [("one".into(), "running".into()), ("two".into(), "paused".into())].into());
}

#[actix::test]
async fn workspaces_are_kept_through_the_cli() {
    let world = World::new();
    let a = world.replica("").await;
    a.cli(&["workspace", "put", "w1", "--sandbox", "s1", "--state", "Paused"]).await.exits(0);
    assert_eq!(a.cli(&["workspace", "get", "w1", "--json"]).await.json()["state"], "paused");
    assert!(a.cli(&["workspace", "list"]).await.out.contains("w1         s1"));
    a.cli(&["workspace", "delete", "w1"]).await.exits(0);
    a.get("/v1/workspaces/w1").await.refused(404, "not_found");
    a.put("/v1/workspaces/w1", json!({ "sandbox_id": "s", "state": "asleep" })).await.refused(400, "invalid_request");
}

#[actix::test]
async fn simultaneous_writes_of_workspaces_each_get_their_own_answer() {
    let world = World::new();
    let replicas = world.replicas::<2>("").await;
    let put = async |n: usize| {
        let (id, sandbox) = (format!("{}{}", ["w", "W"][n % 2], n % 7), format!("s{n}"));
        let body = json!({ "sandbox_id": sandbox, "state": "running" });
        let reply = replicas[n % 3 % 2].put(&format!("/v1/workspaces/{id}"), body).await.is(200);
        assert_eq!([text(&reply["id"]), text(&reply["sandbox_id"])], [&id, &sandbox]);
        reply
    };
    let replies = futures_util::future::join_all((0..200).map(put)).await;
    let stored = replicas[0].list("/v1/workspaces").await;
    assert!(stored.len() == 14 && stored.iter().all(|workspace| replies.contains(workspace)), "{stored:?}");
}

#[actix::test]
async fn containers_that_are_paused_or_removed_are_mended() {
    let world = World::new();
    let podman = containers::Podman::start(&world);
    let socket = world.path("podman.sock");
    let _service = Process::spawn(podman.command().args([
        "system",
        "service",
        "--time=0",
        &format!("unix://{}", socket.display()),
    ]));
    until("the engine listens", async || fs::exists(&socket).unwrap()).await;
    let a = world
        .replica(&format!("[reconcile]\nevery = '300d'\nprovider = 'docker'\nurl = 'unix://{}'", socket.display()))
        .await;
    let start = |label: &str| {
        run(podman.command().args([
            "run",
            "--detach",
            "--network=none",
            "--label",
            label,
            containers::BASE,
            "sleep",
            "600",
        ]))
    };
    let ids = ["kept", "paused", "removed", "stray"].map(|name| (name, start(&format!("soloist.workspace={name}"))));
    start("unrelated=yes");
    latest(&a, 0).await;
    for (name, id) in &ids[..3] {
        put(&a, name, id, "running").await;
    }
    let engine = |arguments: &[&str]| run(podman.command().args(arguments));
    engine(&["pause", &ids[1].1]);
    engine(&["rm", "--force", "--time=0", &ids[2].1]);
    assert_eq!(pass(&a).await["report"]["unowned_sandboxes"], json!([ids[3].1]));
    assert_eq!(states(&a).await.into_values().collect::<Vec<_>>(), ["running", "paused", "gone"]);
}

#[actix::test]
async fn a_sandbox_that_the_provider_will_not_discuss_is_named_and_fails_no_pass() {
    let mut answer = e2b(&[], &[]);
    let far = Far::with(
        move |call| if call.path.contains("odd") { Answer::new(400, "Invalid sandbox ID") } else { answer(call) },
    );
    let world = World::new();
    let a = world.replica(&setting(&far)).await;
    put(&a, "one", "odd_id", "running").await;
    put(&a, "two", "vanished", "running").await;
    let run = pass(&a).await;
    assert_eq!((&run["status"], &run["report"]["unconfirmed"]), (&json!("succeeded"), &json!(1)));
    assert!(text(&run["output"]).contains("sandbox odd_id of workspace one: HTTP 400"), "{run}");
    assert_eq!(states(&a).await.into_values().collect::<Vec<_>>(), ["running", "gone"]);
    for n in 0..4 {
        put(&a, &n.to_string(), &format!("odd-{n}"), "running").await;
    }
    assert!(text(&pass(&a).await["error"]).contains("None of 5"));
}
