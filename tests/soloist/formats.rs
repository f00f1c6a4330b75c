//! What a released version stored opens whole. `tests/formats/write.sh` made the samples.

use std::{fs, process::Command};

use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use crate::support::{servers::run, *};

/// Loads the sample as if it had been written within the last hour. Gives what its writer showed for each path.
fn restore(world: &World) -> Value {
    let read = |name: &str| fs::read_to_string(repository("tests/formats/1").join(name)).unwrap();
    let shown = read("shown.json");
    let written: Timestamp =
        text(&serde_json::from_str::<Value>(&shown).unwrap()["/v1/workspaces"]["items"][0]["updated_at"])
            .parse()
            .unwrap();
    let shift = SignedDuration::from_hours(Timestamp::now().duration_since(written).as_hours());
    let hours = Regex::new(r"(20\d\d-\d\d-\d\d)([T ])(\d\d):").unwrap();
    let moved = |text: &str| {
        let moved = |found: &Captures| {
            let hour: Timestamp = format!("{}T{}:00Z", &found[1], &found[3]).parse().unwrap();
            (hour + shift).strftime(&format!("%F{}%H:", &found[2])).to_string()
        };
        hours.replace_all(text, moved).into_owned()
    };
    fs::write(world.path("dump.sql"), moved(&read("dump.sql"))).unwrap();
    let mut psql = Command::new(servers::postgres_program("psql"));
    run(psql.args(["--set=ON_ERROR_STOP=1", &world.database_url, "--file"]).arg(world.path("dump.sql")));
    serde_json::from_str(&moved(&shown)).unwrap()
}

/// Later versions may add fields.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

#[actix::test]
async fn format_1_opens_whole_its_pending_work_goes_on_and_its_functions_are_dropped() {
    let (postgres, sink) = (Postgres::start(), Far::start());
    let mut world = World::on(postgres.url());
    world.namespace = "soloist".into();
    let shown = restore(&world);
    world.sql("UPDATE leases SET expires_at = now() + interval '1 hour'; CREATE FUNCTION mine_0123abcd() RETURNS int RETURN 1").await;
    let mut reader = world.replica("").await;
    for (path, then) in shown.as_object().unwrap() {
        let reply = reader.get(path).await;
        let now = if then.is_string() || then.is_null() { json!(reply.text) } else { reply.is(200) };
        assert!(holds(&now, then), "{path}: {now} was {then}");
    }
    reader.raise("low_credits", "acme").await.is(200);
    reader.stop().await;

    // Its writer is dead now.
    world.sql("UPDATE leases SET expires_at = now(); DELETE FROM sink_pauses; DELETE FROM replicas").await;
    let meter = "[[jobs]]\nname = 'meter'\nevery = '1h'\ncatch_up = true\ncommand = ['true']\n";
    let a = world.replica(&format!("{}{meter}{}", world::COMMAND, sink.sink("ops"))).await;
    let latest = |app: &str, at: usize| shown[&format!("/v1/apps/{app}/deployments")]["items"][at].clone();
    let abandoned = a.ends(&latest("blog", 2), "abandoned").await;
    assert!(a.ends(&latest("blog", 0), "succeeded").await["fence"].as_i64() > abandoned["fence"].as_i64());
    a.ends(&latest("wiki", 0), "succeeded").await;
    assert_eq!(
        sink.takes("disk_full", 2).await.iter().map(|alert| text(&alert["status"])).collect::<Vec<_>>(),
        ["firing", "resolved"]
    );
    let runs = until("the window is run again", async || {
        Some(a.runs("meter").await).filter(|runs| runs.len() > 1 && runs[1]["status"] == "succeeded")
    })
    .await;
    assert_eq!((&runs[0]["status"], &runs[0]["window_start"]), (&json!("abandoned"), &runs[1]["window_start"]));
    let replay = a.request(reqwest::Method::POST, "/v1/apps/shop/publish").header("Idempotency-Key", "first");
    let body = json!({ "revision": "v1", "sequence": 1, "params": { "run": "echo one; echo é" } });
    assert_eq!(Reply::of(replay.json(&body)).await.is(202)["id"], latest("shop", 3)["id"]);
    a.publish("docs", json!({})).await.refused(409, "app_frozen");
    a.publish("rival", json!({ "slug": "store" })).await.refused(409, "slug_taken");

    let functions = async |pattern: &str| world.count(&format!("pg_proc WHERE proname LIKE '{pattern}'")).await;
    assert_eq!(functions("is_present_%").await, 2);
    until("the old functions are dropped", async || functions("%_f9e98b38").await == 0).await;
    assert_eq!((functions("is_present_%").await, functions("mine_%").await), (1, 1));
}

#[actix::test]
async fn functions_stay_while_a_replica_may_run_them_and_come_back_if_they_are_dropped() {
    let world = World::new();
    let a = world.replica(world::COMMAND).await;
    let own = world.sql("SELECT functions FROM replicas").await.remove(0);
    let drop = format!("SELECT drop_versions{own}('_00000000', '{{{own}}}')");
    let functions =
        format!("pg_proc WHERE pronamespace = '{}'::regnamespace AND proname LIKE '%{own}'", world.namespace);
    for version in [format!("'{own}'"), "NULL".into()] {
        world.sql(&format!("UPDATE replicas SET functions = {version}; {drop}")).await;
        assert!(world.count(&functions).await > 50);
    }
    world.sql(&format!("UPDATE replicas SET functions = 'another'; {drop}")).await;
    until("it works again", async || a.publish("shop", json!({})).await.status == 202).await;
    assert!(a.log().contains("installing the functions again"));
}

#[actix::test]
async fn fences_keep_rising_after_a_restore_and_are_exact_in_javascript() {
    let world = World::new();
    let a = world.replica(&format!("{}max_builds = 1", world::COMMAND)).await;
    let mut fences = Vec::new();
    for _ in 0..3 {
        // One starts with its claim, and the other from the queue.
        let (first, second) =
            (a.run("shop", "gate").await, a.publish("shop", json!({ "if_busy": "queue" })).await.is(202));
        world.sql("SELECT setval('fences', 1)").await;
        world.open(&first);
        fences.extend(
            [a.ends(&first, "succeeded").await, a.ends(&second, "succeeded").await]
                .map(|ended| ended["fence"].as_i64().unwrap()),
        );
        world.sql("TRUNCATE apps, slugs, deployments CASCADE; SELECT setval('fences', 1)").await;
    }
    assert!(fences.is_sorted_by(|a, b| a < b) && fences[5] < 1 << 53, "{fences:?}");
}

#[actix::test]
async fn advancing_the_fences_never_sets_them_back_and_holds_no_lock_until_the_commit() {
    let world = World::new();
    let _a = world.replica("").await;
    let name = "SELECT proname FROM pg_proc WHERE proname LIKE 'advance_fences%' AND pronamespace = current_schema()::regnamespace";
    let advance = format!("SELECT {}()", world.sql(name).await[0]);
    let (first, rival) = (world.connect().await, world.connect().await);
    first.batch_execute(&format!("BEGIN; {advance}")).await.unwrap();
    rival.batch_execute(&format!("SET lock_timeout = '5s'; SELECT setval('fences', 1); {advance}")).await.unwrap();

    // The rival sets a later time after the first has read the sequence.
    let lock = "SELECT pg_advisory_xact_lock(hashtextextended('soloist fences ' || current_schema(), 0))";
    rival.batch_execute(&format!("BEGIN; {lock}; SELECT setval('fences', 1)")).await.unwrap();
    let process: i32 = first.query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);
    let waiting = format!("pg_locks WHERE pid = {process} AND NOT granted");
    let overtake = async {
        until("the first waits", async || world.count(&waiting).await == 1).await;
        rival.batch_execute("SELECT setval('fences', 8000000000000000); COMMIT").await.unwrap();
    };
    tokio::join!(first.batch_execute(&advance), overtake).0.unwrap();
    assert_eq!(world.count("fences WHERE last_value > 8000000000000000").await, 1);
}

#[actix::test]
async fn the_functions_of_format_1_cannot_start_a_deployment_that_its_caller_runs() {
    let postgres = Postgres::start();
    let mut world = World::on(postgres.url());
    world.namespace = "soloist".into();
    restore(&world);
    world.sql("TRUNCATE apps, slugs, leases, deployments CASCADE").await;
    let mut a = world.replica("").await;
    let request = || json!({ "if_busy": "queue", "lease": { "token": uuid::Uuid::new_v4() } });
    let (holder, queued) = (a.publish("shop", request()).await.is(202), a.publish("shop", request()).await.is(202));
    a.kill();
    world.sql(&format!("SELECT cancel_f9e98b38('{}', 'ann', true)", text(&holder["id"]))).await;
    let start = "SELECT start_builds_f9e98b38(gen_random_uuid(), gen_random_uuid(), 'build', 300, 8)";
    assert!(
        world
            .connect()
            .await
            .batch_execute(start)
            .await
            .unwrap_err()
            .as_db_error()
            .unwrap()
            .message()
            .contains("leases_pkey")
    );
    assert_eq!(world.sql("SELECT id FROM deployments WHERE status = 'queued'").await, [text(&queued["id"])]);
}
