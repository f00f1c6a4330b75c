//! Stopping, restarting and overloading a replica.

use nix::sys::signal::Signal;

use crate::support::{world::COMMAND, *};

#[actix::test]
async fn a_stopping_replica_fails_readiness_answers_drains_and_starts_nothing() {
    let world = World::new();
    let mut a = world.replica(&format!("drain_delay = '1s'\n{COMMAND}")).await;
    let draining = a.run("shop", "gate; echo done").await;
    world.started(&draining).await;
    a.signal(Signal::SIGTERM);
    until("readiness fails", async || a.get("/readyz").await.status == 503).await;
    let left = a.publish("blog", json!({})).await;
    assert_eq!(left.headers["connection"], "close");
    let left = left.is(202);
    assert_eq!(a.read(&left, "?wait=2s").await.is(200)["status"], "queued");
    let b = world.replica(COMMAND).await;
    assert_ne!(b.ends(&left, "succeeded").await["replica"], draining["replica"]);
    world.open(&draining);
    a.exited().await;
    b.ends(&draining, "succeeded").await;
    a.start().await;
    assert_ne!(a.run("shop", "").await["replica"], draining["replica"], "each start has an id of its own");
}

#[actix::test]
async fn a_build_that_outlasts_the_drain_or_a_second_signal_frees_its_app_at_once() {
    let world = World::new();
    let b = world.replica("").await;
    for (drain, signals) in [("500ms", 1), ("1h", 2)] {
        let mut a = world.replica(&format!("drain = '{drain}'\n{COMMAND}")).await;
        let deployment = a.run("shop", "trap '' TERM; gate").await;
        let build = world.started(&deployment).await;
        a.signal(Signal::SIGINT);
        if signals == 2 {
            until("it drains", async || a.log().contains("stopping")).await;
            a.signal(Signal::SIGINT);
        }
        a.exited().await;
        assert!(b.status(&deployment).await == "abandoned" && !build.is_alive());
    }
}

#[actix::test]
async fn a_stopping_replica_hands_its_remote_builds_over() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let [mut a, b] = world.replicas(&remote.setting()).await;
    let deployment = a.publish("shop", json!({})).await.is(202);
    remote.print(&deployment, "one").await;
    a.stop().await;
    assert_eq!(b.list("/v1/replicas").await.len(), 1);
    remote.end(&deployment).await;
    b.ends(&deployment, "succeeded").await;
    assert_eq!((remote.builds()[0].puts, b.read(&deployment, "/log").await.text), (1, "one\n".into()));
}

#[actix::test]
async fn a_restart_on_the_same_data_dir_frees_claims_once_the_builds_are_certainly_gone() {
    let world = World::new();
    let mut a = world.replica(COMMAND).await;
    let deployment =
        a.run("shop", "echo $PPID >watchdog; setsid sh -c 'echo $$ >survivor; exec sleep 600' & gate").await;
    let survivor = until("it runs", async || world.lines("survivor").pop()).await;
    // Either would end the build's processes, so both go at once.
    a.signal(Signal::SIGSTOP);
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(world.lines("watchdog")[0].parse().unwrap()), Signal::SIGKILL)
        .unwrap();
    a.kill();
    a.start().await;
    assert_eq!(a.read(&deployment, "?wait=2s").await.is(200)["status"], "building", "a process of the build lives on");
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(survivor.parse().unwrap()), Signal::SIGKILL).unwrap();
    a.ends(&deployment, "abandoned").await;
}

#[actix::test]
async fn a_copy_of_a_living_replicas_data_dir_frees_nothing() {
    let world = World::new();
    let a = world.replica(&format!("data_dir = 'original'\n{COMMAND}")).await;
    let deployment = a.run("shop", "gate").await;
    servers::run(std::process::Command::new("cp").arg("-a").args([world.path("original"), world.path("copy")]));
    let b = world.replica(&format!("data_dir = 'copy'\n{COMMAND}")).await;
    assert_eq!(b.read(&deployment, "?wait=2s").await.is(200)["status"], "building");
}

#[actix::test]
async fn overload_is_refused_with_retry_after_and_no_lease_suffers() {
    let world = World::new();
    let a = world.replica(&format!("max_requests = 40\n{COMMAND}heartbeat = '300ms'\nlease = '3s'")).await;
    let deployment = a.run("shop", "gate").await;
    world.started(&deployment).await;
    // Every pooled connection gets stuck for longer than a lease, and requests pile up behind them.
    let blocker = world.connect().await;
    blocker.batch_execute("BEGIN; LOCK apps").await.unwrap();
    let flood = async |n: usize| a.publish(&format!("flood-{n}"), json!({})).await;
    let replies = futures_util::future::join_all((0..200).map(flood)).await;
    assert!(replies.iter().all(|reply| reply.status == 503 && reply.headers.contains_key("retry-after")));
    assert!(replies.iter().filter(|reply| reply.json["code"] == "overloaded").count() >= 100);
    assert_eq!((world.count("leases WHERE expires_at > now()").await, a.get("/healthz").await.status), (1, 200));
    drop(blocker);
    world.open(&deployment);
    until("it has recovered", async || a.read(&deployment, "").await.json["status"] == "succeeded").await;
}
