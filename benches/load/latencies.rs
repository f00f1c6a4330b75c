//! How long everything else takes: logs, hand-offs, the command line, starting, and doing nothing.

use std::time::{Duration, Instant, SystemTime};

use eventsource_stream::Eventsource;
use futures_util::{StreamExt, future::join_all};
use nix::sys::signal::Signal;
use reqwest::Method;

use crate::{
    client::Sample,
    site::Site,
    support::{world::COMMAND, *},
};

pub fn report(name: &str, latencies: Vec<Duration>) {
    let mut sample = Sample { latencies, ..Sample::default() };
    println!(
        "  {name:<44}p50 {:>8.2}  p99 {:>8.2}  of {}",
        sample.millis(0.5),
        sample.millis(0.99),
        sample.latencies.len()
    );
}

pub async fn each(name: &str, count: usize, mut measure: impl AsyncFnMut() -> Duration) {
    let mut latencies = Vec::new();
    for _ in 0..count {
        latencies.push(measure().await);
    }
    report(name, latencies);
}

pub async fn timed<T>(work: impl Future<Output = T>) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

/// A time that a build printed as `$EPOCHREALTIME`.
fn printed(text: &str) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs_f64(text.trim().parse().unwrap())
}

pub async fn run() {
    println!("\nlatencies, ms");
    let site = Site::start("").await;
    let (world, config) =
        (&site.world, site.redis.setting() + COMMAND + "[[jobs]]\nname = 'tick'\nevery = '1h'\ncommand = ['true']");
    let [a, mut b] = world.replicas(&config).await;
    idle(&a).await;
    for followers in [1, 1000] {
        log_lines(world, &a, &b, followers).await;
    }
    for (name, line) in [
        ("100-byte", "x".repeat(99)),
        ("2-byte", "y".into()),
        ("coloured", format!("\\033[32mok\\033[0m {}", "x".repeat(60))),
    ] {
        let print = format!("yes \"$(printf '{line}')\" | head -c 100000000");
        let took = async |run: String| timed(async { a.ends(&a.run("loud", &run).await, "succeeded").await }).await;
        let slowdown = async || took(print.clone()).await.saturating_sub(took(format!("{print} >/dev/null")).await);
        each(&format!("100 MB of {name} lines slow a build by"), 3, slowdown).await;
    }
    each("a holder's exit to its successor's start", 50, async || {
        let holder = a.run("next", "gate; echo $EPOCHREALTIME").await;
        let successor =
            b.publish("next", json!({ "if_busy": "queue", "params": { "run": "echo $EPOCHREALTIME" } })).await.is(202);
        world.open(&holder);
        b.ends(&successor, "succeeded").await;
        printed(&b.read(&successor, "/log").await.text)
            .duration_since(printed(&b.read(&holder, "/log").await.text))
            .unwrap()
    })
    .await;
    let mut full = world.replica(&format!("{COMMAND}max_builds = 0")).await;
    each("a publish on a full replica, to its start", 50, async || {
        let (asked, deployment) = (SystemTime::now(), full.run("spare", "echo $EPOCHREALTIME").await);
        b.ends(&deployment, "succeeded").await;
        printed(&b.read(&deployment, "/log").await.text).duration_since(asked).unwrap()
    })
    .await;
    full.stop().await;
    each("a cancel on another replica, to its end", 50, async || {
        let deployment = a.run("endless", "exec sleep 600").await;
        world.started(&deployment).await;
        timed(async { (b.cancel(&deployment, false).await, b.ends(&deployment, "cancelled").await) }).await
    })
    .await;
    each("soloist status APP", 100, async || timed(async { b.cli(&["status", "next"]).await.exits(0) }).await).await;
    each("soloist publish, of an empty build", 100, async || {
        timed(async { b.cli(&["publish", "next"]).await.exits(0) }).await
    })
    .await;
    each("start to ready", 10, async || {
        b.stop().await;
        timed(async { (b.start().await, b.get("/readyz").await.is(200)) }).await
    })
    .await;
    recovery().await;
}

async fn idle(replica: &Replica) {
    let busy = || {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", replica.process.as_ref().unwrap().0.id())).unwrap();
        let nanos = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("schedstat")).unwrap());
        nanos.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
    };
    let before = busy();
    pause(8000).await;
    println!("  an idle replica takes {:.2}% of a core", (busy() - before) / 8e7);
}

async fn log_lines(world: &World, builder: &Replica, other: &Replica, followers: usize) {
    let deployment =
        builder.run("chatty", "gate; for n in $(seq 200); do echo $EPOCHREALTIME; sleep 0.025; done").await;
    let path = format!("/v1/deployments/{}/events", text(&deployment["id"]));
    let streams = join_all((0..followers).map(|_| other.request(Method::GET, &path).send())).await;
    world.open(&deployment);
    let follow = |stream: reqwest::Result<reqwest::Response>| {
        let lines = stream
            .unwrap()
            .bytes_stream()
            .eventsource()
            .map(Result::unwrap)
            .filter(|event| std::future::ready(event.event == "log"));
        actix::spawn(lines.map(|event| printed(&event.data).elapsed().unwrap()).collect::<Vec<_>>())
    };
    let latencies: Vec<_> =
        join_all(streams.into_iter().map(follow)).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(latencies.len(), 200 * followers);
    report(&format!("a log line to {followers} on another replica"), latencies);
}

/// With default settings.
async fn recovery() {
    let (mut site, remote, sink) = (Site::start("").await, Orchestrator::start(), Far::with(|_| Answer::never()));
    let job = "[[jobs]]\nname = 'long'\nevery = '300d'\ncommand = ['sleep', '600']\n";
    let proxy = Proxy::before(&site.world.database_url).await;
    let config = format!(
        "{}{}{}{}{job}",
        proxy.database(&site.world.database_url),
        site.redis.setting(),
        remote.setting(),
        sink.sink("ops")
    );
    let mut a = site.world.replica(&config).await;
    until("the job runs", async || a.runs("long").await.len() == 1).await;
    let deployment = a.publish("shop", json!({})).await.is(202);
    a.raise("x", "").await.is(202);
    until("it is sending", async || sink.calls().len() == 1).await;
    let b = site.world.replica(&config).await;
    a.kill();
    sink.answer(|_| Answer::ok());
    let (adopted, delivered, rerun) = tokio::join!(
        timed(until("it is adopted", async || b.read(&deployment, "").await.json["replica"] != deployment["replica"])),
        timed(sink.takes("x", 1)),
        timed(until("it is run again", async || b.runs("long").await.len() == 2)),
    );
    report("SIGKILL to the adoption of an HTTP build", vec![adopted]);
    report("SIGKILL to the takeover of a delivery", vec![delivered]);
    report("SIGKILL to the rerun of a job", vec![rerun]);
    proxy.set(Fault::Stall);
    site.redis.process.signal(Signal::SIGSTOP);
    report("an alert with both stores just frozen", vec![timed(async { b.raise("y", "").await.is(202) }).await]);
}
