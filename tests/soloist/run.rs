//! `soloist run`.

use std::{fs::File, process::Command};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use uuid::Uuid;

use crate::{
    access::{secret, tokens},
    support::{
        replica::{Output, PROGRAM},
        world::{COMMAND, SHORT_LEASE},
        *,
    },
};

/// The server has no command of its own.
const LEASE_ONLY: &str = "[publish]\nlease = '3s'\n";

/// Runs the world's deploy script with `script` as its param.
fn command(server: &Replica, options: &str, script: &str) -> Command {
    let mut command = server.cli_command(&["run", "shop", "--grace=500ms", "--param", &format!("run={script}")]);
    command.args(options.split_whitespace()).args(["--", "./deploy.sh"]);
    command
}

/// Starts a caller, and gives its deployment.
async fn spawn(world: &World, server: &Replica, mut command: Command) -> (Process, Value) {
    let revision = Uuid::new_v4().to_string();
    let mut arguments = Vec::from_iter(command.get_args().map(|argument| argument.to_str().unwrap().to_owned()));
    arguments.insert(1, format!("--revision={revision}"));
    command = server.cli_command(&Vec::from_iter(arguments.iter().map(String::as_str)));
    let output = File::options().create(true).append(true).open(world.path("output")).unwrap();
    let process = Process::spawn(command.stdout(output.try_clone().unwrap()).stderr(output));
    let find = async || {
        let history = server.get("/v1/apps/shop/deployments").await.json;
        history["items"].as_array()?.iter().find(|deployment| deployment["revision"] == revision).cloned()
    };
    (process, until("it is accepted", find).await)
}

#[actix::test]
async fn a_run_is_an_ordinary_deployment_and_exits_with_its_commands_status() {
    let world = World::new();
    let mut a = world.replica(&(LEASE_ONLY.to_owned() + &tokens())).await;
    a.token = Some(secret("publish"));
    let script =
        "echo $SOLOIST_REVISION $SOLOIST_SLUG; echo warning >&2; echo https://shop.example.com >$SOLOIST_URL_FILE";
    let first = Output::of(command(&a, "-r v1 --sequence 4", script)).await.exits(0);
    assert_eq!(first.out, "v1 shop\n");
    assert!(
        first.err.contains("Created a new app")
            && first.err.ends_with("Published shop at v1: https://shop.example.com\n")
    );
    let live = a.app("shop").await["live"].clone();
    assert_eq!(
        [&live["runner"], &live["by"], &live["fence"]],
        [&json!("caller"), &json!("publish"), &json!(world.builds()[0].fence)]
    );
    let log = a.read(&live, "/log").await.text;
    assert!(log.contains("v1 shop\n") && log.contains("warning\n"));
    assert!(!Output::of(command(&a, "-r v2", "exit 42")).await.exits(42).err.contains("new app"));
    Output::of(command(&a, "--sequence 3", "")).await.exits(1);
    a.cli(&["run", "shop", "--", "./missing"]).await.exits(127);
    let kinds = ["accepted", "started", "succeeded", "accepted", "started", "failed", "accepted", "started", "failed"];
    assert_eq!(each(&a.events("").await, "type"), kinds.map(|kind| format!("deployment.{kind}")));
    a.publish("shop", json!({})).await.refused(409, "not_configured");
    assert_eq!((world.builds().len(), world.count("leases").await), (2, 0));
}

#[actix::test]
async fn of_racing_runs_one_runs_and_only_the_same_request_shares_its_result() {
    let world = World::new();
    let replicas = world.replicas::<2>(COMMAND).await;
    let a = &replicas[0];
    let equal = join_all([0, 1, 0].map(|at| Output::of(command(&replicas[at], "-r v1", "gate; echo done"))));
    let others = async {
        let holder = until("one runs", async || {
            Some(a.get("/v1/apps/shop").await.json["running"].clone()).filter(Value::is_object)
        })
        .await;
        let lost = Output::of(command(a, "-r v2", "gate; echo done")).await.exits(75).err;
        assert!(
            lost.lines().count() == 1 && lost.matches("--queue").count() == 1 && !lost.contains("Another request"),
            "{lost}"
        );
        a.cli(&["run", "shop", "-r", "v1", "-p", "run=gate; echo done", "--", "true"]).await.exits(75);
        a.cli(&["publish", "shop", "-r", "v1", "-p", "run=gate; echo done"]).await.exits(75);
        until("the others follow", async || {
            let counts = join_all(replicas.iter().map(|replica| replica.get("/metrics"))).await;
            let lost = counts
                .iter()
                .flat_map(|reply| reply.text.lines())
                .filter_map(|line| line.strip_prefix("soloist_publishes_total{outcome=\"in_progress\"} "));
            lost.map(|count| count.parse::<u32>().unwrap()).sum::<u32>() == 5
        })
        .await;
        world.open(&holder);
    };
    for output in tokio::join!(equal, others).0 {
        assert_eq!(output.exits(0).out, "done\n");
    }
    for _ in 0..2 {
        Output::of(command(a, "-r v3 --idempotency-key job-7", "")).await.exits(0);
    }
    assert_eq!(world.builds().len(), 2);
}

#[actix::test]
async fn a_queued_run_starts_on_its_own_machine_and_a_superseded_or_withdrawn_one_never_does() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let holder = a.run("shop", "gate").await;
    let (mut older, superseded) = spawn(&world, &b, command(&b, "--queue", "")).await;
    let (mut leaver, withdrawn) = spawn(&world, &b, command(&b, "--queue", "")).await;
    assert_eq!(older.exit().await.code(), Some(75));
    leaver.signal(Signal::SIGINT);
    assert_eq!(leaver.exit().await.code(), Some(130));
    a.ends(&superseded, "superseded").await;
    a.ends(&withdrawn, "cancelled").await;
    assert_eq!(a.status(&holder).await, "building");

    let (mut last, queued) = spawn(&world, &b, command(&b, "--queue", "echo here")).await;
    a.put("/v1/apps/shop/freeze", json!({})).await.is(200);
    world.open(&holder);
    a.ends(&holder, "succeeded").await;
    assert_eq!(a.read(&queued, "?wait=5s").await.is(200)["status"], "queued");
    a.delete("/v1/apps/shop/freeze").await.is(200);
    assert!(last.exit().await.success() && world.lines("output").contains(&"here".into()));
    assert!(a.ends(&queued, "succeeded").await["replica"].is_null());
    assert_eq!((world.builds().len(), world.count("leases").await), (2, 0));
}

#[actix::test]
async fn a_waiter_that_is_killed_or_frozen_does_not_inherit_the_app_for_its_long_lease() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let holder = a.run("shop", "gate").await;
        let (mut waiter, queued) = spawn(&world, &a, command(&a, "--queue --lease 1h", "")).await;
        pause(200).await;
        waiter.signal(signal);
        world.open(&holder);
        assert!(a.ends(&queued, "abandoned").await["started_at"].is_null());
        let next = a.run("shop", "gate").await;
        waiter.signal(Signal::SIGCONT);
        assert_eq!(waiter.exit().await.code(), (signal == Signal::SIGSTOP).then_some(75));
        world.open(&next);
        a.ends(&next, "succeeded").await;
    }
    assert_eq!(world.builds().len(), 4);
}

#[actix::test]
async fn a_command_is_dead_before_its_app_is_freed_whatever_happens_to_its_caller() {
    let world = World::new();
    let a = world.replica(SHORT_LEASE).await;
    let link = Proxy::before(&a.url()).await;
    for fate in ["kill", "freeze", "cut", "stall"] {
        let options = format!("--url {}", link.through(&a.url()));
        let (mut caller, deployment) = spawn(&world, &a, command(&a, &options, "trap '' TERM; sleep 600")).await;
        let build = world.started(&deployment).await;
        let successor = a.publish("shop", json!({ "if_busy": "queue" })).await.is(202);
        match fate {
            "kill" => caller.kill(),
            "freeze" => caller.signal(Signal::SIGSTOP),
            _ => link.set(if fate == "cut" { Fault::Cut } else { Fault::Stall }),
        }
        until("status gives a hint", async || {
            a.cli(&["status", "shop"]).await.out.contains("The caller that runs the build has not")
        })
        .await;
        a.ends(&deployment, "abandoned").await;
        assert!(!build.is_alive(), "{fate}");
        a.ends(&successor, "succeeded").await;
        caller.signal(Signal::SIGCONT);
        assert!(!caller.exit().await.success());
        link.set(Fault::None);
    }
    assert_eq!(world.builds().len(), 8);
}

#[actix::test]
async fn a_restart_disturbs_neither_a_run_nor_its_waiter_and_the_log_and_result_arrive_afterwards() {
    let world = World::new();
    let mut a = world.replica(LEASE_ONLY).await;
    let (mut caller, running) =
        spawn(&world, &a, command(&a, "--lease 1m", "seq 3; gate; seq 4 200000; touch ended")).await;
    let (mut waiter, queued) = spawn(&world, &a, command(&a, "--lease 1m --queue", "")).await;
    until("the log is live", async || a.read(&running, "/log").await.text == "1\n2\n3\n").await;
    a.kill();
    world.open(&running);
    until("the command has ended", async || world.path("ended").exists()).await;
    pause(4000).await;
    a.start().await;
    assert!(caller.exit().await.success() && waiter.exit().await.success());
    a.ends(&queued, "succeeded").await;
    a.ends(&running, "succeeded").await;
    assert!(a.read(&running, "/log").await.text.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=200_000));
}

#[actix::test]
async fn a_lost_reply_to_any_request_changes_nothing() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let link = Proxy::before(&a.url()).await;
    for (round, request) in ["/publish", "/start", "/append", "/finish"].into_iter().enumerate() {
        let holder = a.run("shop", "gate").await;
        link.set(Fault::DropReplyTo(request));
        let (mut caller, deployment) =
            spawn(&world, &a, command(&a, &format!("--queue --url {}", link.through(&a.url())), "seq 2")).await;
        world.open(&holder);
        assert!(caller.exit().await.success() && link.fault() == Fault::None, "{request}");
        a.ends(&deployment, "succeeded").await;
        assert_eq!((a.read(&deployment, "/log").await.text.as_str(), world.builds().len()), ("1\n2\n", 2 * round + 2));
    }
}

#[actix::test]
async fn a_connection_that_dies_unnoticed_does_not_cost_a_waiter_its_turn() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let (link, holder) = (Proxy::before(&a.url()).await, a.run("shop", "gate").await);
    link.set(Fault::Delay("/start", 60));
    let options = format!("--queue --lease 5m --url {}", link.through(&a.url()));
    let (_caller, deployment) = spawn(&world, &a, command(&a, &options, "")).await;
    until("its request is stuck", async || link.fault() == Fault::None).await;
    world.open(&holder);
    a.ends(&deployment, "succeeded").await;
}

#[actix::test]
async fn a_signal_a_cancel_or_the_timeout_stops_the_command_and_frees_the_app_at_once() {
    let world = World::new();
    let a = world.replica("[publish]\ntimeout = '5s'").await;
    for (how, status) in [
        ("INT", "cancelled"),
        ("TERM", "cancelled"),
        ("cancel", "cancelled"),
        ("force", "cancelled"),
        ("timeout", "failed"),
    ] {
        let (mut caller, deployment) =
            spawn(&world, &a, command(&a, "", "trap 'echo cleaned up; exit 9' TERM; echo begun; sleep 600 & wait"))
                .await;
        until("it runs", async || a.read(&deployment, "/log").await.text == "begun\n").await;
        match how {
            "INT" | "TERM" => caller.signal(format!("SIG{how}").parse().unwrap()),
            "cancel" | "force" => drop(a.cancel(&deployment, how == "force").await),
            _ => {}
        }
        assert_eq!(caller.exit().await.code(), Some(9), "{how}");
        let ended = a.read(&deployment, "").await.is(200);
        assert_eq!((text(&ended["status"]), ended["cancelled_by"].is_string()), (status, how != "timeout"));
        assert!(
            a.read(&deployment, "/log").await.text.ends_with("cleaned up\n")
                && !world.started(&deployment).await.is_alive()
        );
    }
}

#[actix::test]
async fn a_stopped_script_takes_no_further_step_and_has_not_succeeded_whatever_it_exits_with() {
    let world = World::new();
    let a = world.replica("").await;
    // The step itself says that it has begun: one that starts after the signal counts as clean-up, and gets the grace.
    let step = "sh -c 'echo begun; exec sleep 600' </dev/null; echo switch";
    for script in [
        format!("set -e; trap 'exit 0' TERM; {step}"),
        format!("seq 3 | while read -r host; do {step}; done"),
        format!("(seq 3; sleep 600) | while read -r host; do {step}; done"),
        format!("while read -r host; do {step}; done < <(seq 3; sleep 600)"),
        "(trap 'sleep 3; exit' TERM; sleep 600 & seq 9; wait) | while read -r n; do \
             if [ $n = 1 ]; then echo begun; sleep 1; else sleep 1; echo switch; fi; done"
            .into(),
    ] {
        let run = a.cli_command(&["run", "shop", "--grace=10m", "--", "bash", "-c", &script]);
        let (mut caller, deployment) = spawn(&world, &a, run).await;
        until("it runs", async || a.read(&deployment, "/log").await.text == "begun\n").await;
        caller.signal(Signal::SIGTERM);
        assert_eq!(caller.exit().await.code(), Some(143), "{script}");
        a.ends(&deployment, "cancelled").await;
        assert!(!a.read(&deployment, "/log").await.text.lines().any(|line| line == "switch"), "{script}");
    }
}

#[actix::test]
async fn a_clean_up_outlives_the_loop_that_it_feeds_and_a_waiter_its_first_watchdog() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let holder = a.run("shop", "gate").await;
    let script = "(trap 'for n in 1 2 3 4 5; do echo $n; sleep 0.2; done; touch cleaned; exit' TERM; \
                  sh -c 'touch armed; exec sleep 600' & wait) \
                  | while read -r line; do sleep 0.3; done";
    let run = a.cli_command(&["run", "shop", "--queue", "--grace=10m", "--", "bash", "-c", script]);
    let (mut caller, deployment) = spawn(&world, &a, run).await;
    let children = format!("/proc/{0}/task/{0}/children", caller.0.id());
    let watchdog = std::fs::read_to_string(&children).unwrap().trim().parse().unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(watchdog), Signal::SIGKILL).unwrap();
    until("it is gone", async || std::fs::read_to_string(&children).unwrap().is_empty()).await;
    world.open(&holder);
    until("it runs", async || world.path("armed").exists()).await;
    caller.signal(Signal::SIGTERM);
    caller.exit().await;
    a.ends(&deployment, "cancelled").await;
    assert!(world.path("cleaned").exists());
}

#[actix::test]
async fn a_run_inside_a_run_of_the_same_app_is_refused() {
    let world = World::new();
    let a = world.replica("").await;
    let nested = async |app| a.cli(&["run", "shop", "--", PROGRAM, "run", app, "--queue", "--", "true"]).await;
    assert!(nested("shop").await.exits(1).err.contains("holds shop already"));
    nested("other").await.exits(0);
}

#[actix::test]
async fn secrets_of_the_caller_never_leave_its_machine() {
    let world = World::new();
    let a = world.replica("").await;
    let script = "echo $NPM_TOKEN $db_password $OTHER $PLAIN; echo ::add-mask::$LATE; echo $LATE; \
                  echo https://example.com/?t=$NPM_TOKEN >$SOLOIST_URL_FILE";
    let variables = [
        ("NPM_TOKEN", "npm_a1b2c3"),
        ("db_password", "hunter22"),
        ("OTHER", "named-one"),
        ("PLAIN", "plain"),
        ("LATE", "made-later"),
    ];
    for (options, log) in [("--mask OTHER", "*** *** *** plain\n::add-mask::***\n***\n"), ("--no-log", "")] {
        let mut command = command(&a, options, script);
        command.envs(variables);
        assert!(Output::of(command).await.exits(0).out.starts_with("npm_a1b2c3 hunter22 named-one plain\n"));
        let live = a.app("shop").await["live"].clone();
        assert_eq!(
            (a.read(&live, "/log").await.text.as_str(), text(&live["url"])),
            (log, "https://example.com/?t=***")
        );
    }
}

#[actix::test]
async fn a_release_of_a_caller_is_rolled_back_only_by_a_caller() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for revision in ["v1", "v2"] {
        Output::of(command(&a, &format!("-r {revision}"), &format!("echo params of {revision}"))).await.exits(0);
    }
    let refusal = a.cli(&["rollback", "shop"]).await.exits(1).err;
    let advice = refusal.split_once("Run: soloist ").unwrap().1.replace("COMMAND", "./deploy.sh");
    let back = a.cli(&Vec::from_iter(advice.split_whitespace())).await.exits(0);
    assert!(back.err.starts_with("Rolling shop back to v1,") && back.out == "params of v1\n", "{back:?}");
    let forth = a.cli(&["run", "shop", "--rollback", "--", "sh", "-c", "echo $SOLOIST_REVISION"]).await.exits(0);
    assert_eq!((forth.out.as_str(), world.builds().len()), ("v2\n", 3));
}
