//! Scheduling: one run for each window, no overlap, catching up, and reruns.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::support::*;

const SHORT: &str = "job_heartbeat = '300ms'\njob_lease = '3s'\n";

fn http_job(name: &str, every: &str, far: &Far) -> String {
    format!("[[jobs]]\nname = '{name}'\nevery = '{every}'\nurl = '{}'\n", far.url)
}

fn command_job(every: &str, script: &str) -> String {
    format!("[[jobs]]\nname = 'job'\nevery = '{every}'\ncommand = ['bash', '-c', '''{script}''']\n")
}

fn millis(time: &Value) -> i64 {
    text(time).parse::<Timestamp>().unwrap().as_millisecond()
}

fn windows(far: &Far) -> Vec<i64> {
    far.calls().iter().map(|call| millis(&call.json["window_start"])).collect()
}

async fn runs(far: &Far, count: usize) {
    let goal = far.calls().len() + count;
    until("the job runs on", async || far.calls().len() >= goal).await;
}

#[actix::test]
async fn a_short_job_runs_once_a_window_whatever_a_replicas_clock_says() {
    let (world, redis, far) = (World::new(), Redis::start().await, Far::start());
    let config = redis.setting() + &http_job("tick", "1s", &far) + "token = 'job-token'";
    let (_a, mut b) = (world.replica(&config).await, world.prepare(&config));
    b.shift_clock("+3600.7");
    b.start().await;
    let logged: Timestamp = b.log().split(' ').next().unwrap().parse().unwrap();
    assert!(logged.duration_since(Timestamp::now()).as_secs() > 3000, "B's clock is ahead");
    runs(&far, 6).await;
    let starts = windows(&far);
    assert!(
        starts.is_sorted_by(|a, b| a < b)
            && starts.iter().all(|start| start % 1000 == 0 && *start <= Timestamp::now().as_millisecond())
    );
    for call in far.calls() {
        assert_eq!(millis(&call.json["window_end"]) - millis(&call.json["window_start"]), 1000);
        assert_eq!(
            call.headers["idempotency-key"],
            format!("{}:tick:{}", world.namespace, text(&call.json["window_start"]))
        );
        assert_eq!((&*call.headers["authorization"], &call.json["job"]), ("Bearer job-token", &json!("tick")));
    }
}

#[actix::test]
async fn a_job_longer_than_its_window_and_its_lease_never_overlaps_and_skips() {
    let world = World::new();
    let job = command_job("1s", "flock -n lock sleep 4.2 || echo overlap >>overlaps; echo $SOLOIST_KEY");
    let [a, _b, _c] = world.replicas(&format!("{SHORT}{job}")).await;
    let runs = until("it has run twice", async || {
        // The window in which the job is registered may end before its first claim.
        let runs: Vec<_> = a.runs("job").await.into_iter().skip_while(|run| run["status"] == "skipped").collect();
        (runs.len() >= 5).then_some(runs)
    })
    .await;
    assert_eq!(
        runs.iter().take(4).map(|run| text(&run["status"])).collect::<Vec<_>>(),
        ["succeeded", "skipped"].repeat(2)
    );
    assert!(
        runs.windows(2).all(|pair| pair[0]["window_end"] == pair[1]["window_start"]),
        "every window is accounted for"
    );
    assert!(
        text(&runs[0]["output"]).contains(text(&runs[0]["window_start"]))
            && text(&runs[0]["replica_name"]).starts_with("replica-")
    );
    assert!(world.lines("overlaps").is_empty());
}

#[actix::test]
async fn a_job_that_only_one_replica_knows_runs_there() {
    let (world, far) = (World::new(), Far::start());
    let b = world.replica(&http_job("only-b", "1s", &far)).await;
    let mut a = world.replica(&command_job("1s", "true")).await;
    a.stop().await;
    a.start().await;
    runs(&far, 3).await;
    assert_eq!(a.list("/v1/jobs").await.len(), 2);
    let owner = b.get("/readyz").await.json["replica"].clone();
    assert!(a.runs("only-b").await.iter().all(|run| run["replica"] == owner || run["status"] == "skipped"));
}

#[actix::test]
async fn scheduling_outlives_redis_and_a_failing_job_is_told_once() {
    let (world, mut redis, far, sink) = (World::new(), Redis::start().await, Far::start(), Far::start());
    let [a, _b] = world.replicas(&(redis.setting() + &http_job("tick", "1s", &far) + &sink.sink("ops"))).await;
    runs(&far, 1).await;
    redis.process.kill();
    runs(&far, 2).await;
    let _redis = Redis::start_at(redis.address).await;
    far.answer(|_| Answer::new(500, "no such table"));
    runs(&far, 6).await;
    assert!(text(&sink.takes("job_in_trouble", 1).await[0]["message"]).contains("no such table"));
    assert_eq!(a.alerts("job_in_trouble").await[0]["suppressed"], 0);
    far.answer(|_| Answer::ok());
    assert_eq!(sink.takes("job_in_trouble", 2).await[1]["status"], "resolved");
    assert!(windows(&far).is_sorted_by(|a, b| a < b));
}

#[actix::test]
async fn after_150_missed_windows_a_reconciler_runs_once_and_a_meter_covers_each() {
    let (world, meter, sweep) = (World::new(), Far::start(), Far::start());
    let config = http_job("sweep", "300d", &sweep) + &http_job("meter", "1m", &meter) + "catch_up = true";
    let mut a = world.replica(&config).await;
    until("a new job starts at the present window", async || {
        world.count("job_runs WHERE status = 'succeeded'").await >= 2
    })
    .await;
    a.stop().await;
    let before = meter.calls().len();
    assert!(before <= 2);
    world.sql("UPDATE jobs SET done_until = done_until - every_ms * interval '1 ms' * (CASE WHEN catch_up THEN 150 ELSE 50 END)").await;
    let mut count = 0;
    meter.answer(move |_| {
        count += 1;
        Answer::new(if count == 70 { 500 } else { 200 }, "")
    });
    let _both = world.replicas::<2>(&config).await;
    until("it has caught up", async || world.count("jobs WHERE done_until > now()").await == 2).await;
    let mut starts = windows(&meter).split_off(before);
    assert_eq!(starts.remove(69), starts[69], "the failed window is retried before later ones");
    assert!(starts.len() >= 150 && starts.windows(2).all(|pair| pair[1] - pair[0] == 60_000));
    assert_eq!((sweep.calls().len(), world.count("job_runs WHERE status = 'skipped'").await), (2, 1));
}

#[actix::test]
async fn with_postgres_down_jobs_wait_and_a_meter_misses_nothing() {
    let (world, redis, far) = (World::new(), Redis::start().await, Far::start());
    let proxy = Proxy::before(&world.database_url).await;
    let config = format!(
        "{SHORT}{}{}{}catch_up = true",
        proxy.database(&world.database_url),
        redis.setting(),
        http_job("meter", "1s", &far)
    );
    let _both = world.replicas::<2>(&config).await;
    runs(&far, 1).await;
    proxy.set(Fault::Cut);
    pause(1000).await;
    let before = far.calls().len();
    pause(3000).await;
    assert_eq!(far.calls().len(), before);
    proxy.set(Fault::None);
    runs(&far, 6).await;
    let mut starts = windows(&far);
    starts.dedup();
    assert!(starts.windows(2).all(|pair| pair[1] - pair[0] == 1000));
}

#[actix::test]
async fn a_run_whose_replica_died_is_done_again_with_the_same_key() {
    for redis_is_up in [false, true] {
        let (world, mut redis) = (World::new(), Redis::start().await);
        if !redis_is_up {
            redis.process.kill();
        }
        let job = command_job(
            "300d",
            "flock -n lock -c 'echo $SOLOIST_KEY >>charges; [ $(wc -l <charges) = 2 ] || sleep 600'",
        );
        let config = format!("{SHORT}{}{job}", redis.setting());
        let mut a = world.replica(&config).await;
        until("it has charged", async || world.lines("charges").len() == 1).await;
        let b = world.replica(&config).await;
        a.kill();
        until("it is done again", async || {
            b.runs("job").await.iter().map(|run| text(&run["status"])).eq(["abandoned", "succeeded"])
        })
        .await;
        assert_eq!(
            (world.lines("charges").len(), world.lines("charges").into_iter().collect::<HashSet<_>>().len()),
            (2, 1)
        );
    }
}

#[actix::test]
async fn a_job_is_run_now_paused_and_resumed_through_the_cli() {
    let (world, far) = (World::new(), Far::start());
    let (_worker, a) = (
        world.replica(&(http_job("tick", "1s", &far) + &command_job("300d", "echo hello"))).await,
        world.replica("").await,
    );
    until("it has run", async || a.runs("job").await.first().is_some_and(|run| run["status"] == "succeeded")).await;
    a.cli(&["job", "run", "job"]).await.exits(0);
    let runs_now = until("it has run again", async || Some(a.runs("job").await).filter(|runs| runs.len() == 2)).await;
    assert!(runs_now[1]["manual"] == true && runs_now[1]["window_start"] == runs_now[0]["window_start"]);
    assert!(a.cli(&["job", "runs", "job"]).await.exits(0).out.contains("hello"));

    a.cli(&["job", "pause", "tick", "--reason", "a migration"]).await.exits(0);
    assert!(a.cli(&["job", "list"]).await.out.contains("by local: a migration"));
    let paused = a.runs("tick").await.len();
    pause(2500).await;
    assert_eq!(a.runs("tick").await.len(), paused);
    a.cli(&["job", "resume", "tick"]).await.exits(0);
    runs(&far, 2).await;
    assert!(a.cli(&["job", "run", "nothing"]).await.exits(1).err.contains("no job nothing"));
}

#[actix::test]
async fn an_overdue_job_is_told_once_and_a_timeout_ends_a_hung_run() {
    let (world, hung) = (World::new(), Far::with(|_| Answer::never()));
    let [a, _b] =
        world.replicas(&(http_job("stuck", "1s", &hung) + &command_job("300d", "sleep 600") + "timeout = '1s'")).await;
    until("it hangs", async || !hung.calls().is_empty()).await;
    world.sql("UPDATE jobs SET moved_at = moved_at - interval '3 minutes', done_until = done_until - interval '3 minutes' WHERE name = 'stuck'").await;
    until("it is told", async || a.alerts("job_in_trouble").await.len() == 1).await;
    pause(2500).await;
    let alerts = a.alerts("job_in_trouble").await;
    assert!(
        alerts.len() == 1 && alerts[0]["suppressed"] == 0 && text(&alerts[0]["message"]).contains("stuck is overdue")
    );
    until("the run times out", async || {
        a.runs("job").await[0]["error"].as_str().is_some_and(|error| error.contains("timed out"))
    })
    .await;
}

#[actix::test]
async fn a_meters_windows_neither_overlap_nor_part_when_its_interval_changes() {
    let (world, far) = (World::new(), Far::start());
    for every in ["1s", "3s", "2s"] {
        let mut a = world.replica(&(http_job("meter", every, &far) + "catch_up = true")).await;
        runs(&far, 2).await;
        a.stop().await;
    }
    assert!(far.calls().windows(2).all(|pair| pair[0].json["window_end"] == pair[1].json["window_start"]));
}

#[actix::test]
async fn a_new_interval_holds_at_once_and_reuses_no_key() {
    let (world, far) = (World::new(), Far::start());
    for every in ["300d", "1s", "4s"] {
        let goal = far.calls().len() + 1;
        let mut a = world.replica(&http_job("sweep", every, &far)).await;
        until("it runs", async || far.calls().len() >= goal).await;
        a.stop().await;
    }
    assert!(windows(&far).is_sorted_by(|a, b| a < b));
}

#[actix::test]
async fn of_two_claims_that_wait_for_one_window_one_wins() {
    let (world, far) = (World::new(), Far::start());
    let _both = world.replicas::<2>(&http_job("tick", "300d", &far)).await;
    until("it has run", async || world.count("jobs WHERE done_until > now()").await == 1).await;
    // The window is due again, and both claims are held up after they took their snapshots. A claim waits for no lock,
    // so a trigger holds them.
    let gate = format!("{}.gate", world.namespace);
    world
        .sql(&format!(
            "CREATE TABLE gate ();
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                WHILE NOT EXISTS (SELECT FROM {gate}) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NULL; END $$;
            CREATE TRIGGER hold BEFORE UPDATE OF running ON jobs EXECUTE FUNCTION hold();
            UPDATE jobs SET done_until = done_until - every_ms * interval '1 ms'"
        ))
        .await;
    let waiting =
        format!("pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%{}%begin_run%'", world.namespace);
    until("both claims wait", async || world.count(&waiting).await == 2).await;
    world.sql("INSERT INTO gate DEFAULT VALUES").await;
    until("it has run again", async || world.count("jobs WHERE done_until > now() AND running IS NULL").await == 1)
        .await;
    assert_eq!((world.count("job_runs").await, far.calls().len()), (2, 2));
}
