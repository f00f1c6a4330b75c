//! Deploy scripts as people write them: daemons, `tee`, workers in other sessions, Windows line endings.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::{
    world::{COMMAND, SHORT_LEASE},
    *,
};

/// It writes for as long as the test's folder is there, and counts its writes.
const SERVER: &str = "#!/bin/sh\necho $$ >\"pid-$1\"\nwhile [ -e builds ]; do echo tick; echo tick >&2; echo >>\"ticks-$1\"; sleep 0.02; done";

#[actix::test]
async fn a_daemon_on_the_last_line_lives_on_and_may_write_also_after_a_restart() {
    let world = World::new();
    world.script("server", SERVER);
    let mut a = world.replica(COMMAND).await;
    let apps: Vec<String> = (0..12).map(|n| format!("app-{n}")).collect();
    for (app, before) in apps.iter().zip(["", "", "exec > >(tee -a log) 2>&1;"].iter().cycle()) {
        let deployment = a.run(app, &format!("{before} echo last; setsid ./server {app} &")).await;
        a.ends(&deployment, "succeeded").await;
        let log = a.read(&deployment, "/log").await.text;
        assert!(log.starts_with("last\n") && !log.contains("Soloist"), "{log}");
    }
    a.stop().await;
    for app in apps {
        let ticks = || world.lines(&format!("ticks-{app}")).len();
        let before = ticks();
        until("it writes on", async || ticks() > before + 3).await;
    }
}

#[actix::test]
async fn a_process_that_is_left_behind_is_named_with_the_way_to_keep_it() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let deployment = a.run("shop", "nohup sleep 600 >/dev/null &").await;
    a.ends(&deployment, "succeeded").await;
    let log = a.read(&deployment, "/log").await.text;
    assert!(log.contains("left running: sleep") && log.contains("setsid"), "{log}");
}

#[actix::test]
async fn the_last_lines_come_through_any_filter() {
    let world = World::new();
    let a = world.replica(&COMMAND.replace("500ms", "10s")).await;
    for (filter, beside) in [("tee -a log", ""), ("sleep 1; cat", ""), ("sed s/x/x/ | tee log", "sleep 600 &")] {
        for _ in 0..3 {
            let deployment =
                a.run("shop", &format!("exec > >({filter}) 2>&1; {beside} seq 2000; echo the cause; exit 1")).await;
            a.ends(&deployment, "failed").await;
            assert!(a.read(&deployment, "/log").await.text.contains("2000\nthe cause\n"), "{filter}");
        }
    }
    let handler = "trap 'sleep 0.5; echo cleaned up; exit 1' TERM; touch armed; gate";
    let deployment = a.run("shop", &format!("exec > >(tee -a log) 2>&1; {handler}")).await;
    until("it is armed", async || world.path("armed").exists()).await;
    a.cancel(&deployment, false).await;
    a.ends(&deployment, "cancelled").await;
    assert!(a.read(&deployment, "/log").await.text.ends_with("cleaned up\n"));
}

#[actix::test]
async fn a_cancel_a_timeout_and_a_lost_lease_stop_a_worker_in_another_session() {
    let world = World::new();
    let b = world.replica("").await;
    for (cause, status) in [
        ("cancel", "cancelled"),
        ("timeout", "failed"),
        ("watchdog", "failed"),
        ("freeze", "abandoned"),
        ("kill", "abandoned"),
    ] {
        let mut a =
            world.replica(&format!("{SHORT_LEASE}timeout = '{}'", if cause == "timeout" { "3s" } else { "1h" })).await;
        let worker = format!("(setsid sh -c 'trap \"\" TERM; echo $$ >{cause}; exec sleep 600' >/dev/null 2>&1 &)");
        let deployment = a.run("shop", &format!("echo $PPID >parent; {worker}; gate")).await;
        let worker = until("it runs", async || world.lines(cause).pop()).await;
        match cause {
            "cancel" => drop(b.cancel(&deployment, false).await),
            "watchdog" => kill(Pid::from_raw(world.lines("parent")[0].parse().unwrap()), Signal::SIGKILL).unwrap(),
            "freeze" => a.signal(Signal::SIGSTOP),
            "kill" => a.kill(),
            _ => {}
        }
        b.ends(&deployment, status).await;
        assert!(!is_running(&worker), "{cause}");
    }
}

#[actix::test]
async fn a_script_that_is_saved_wrongly_is_named_by_check_and_by_the_build() {
    let world = World::new();
    for (command, script, cause) in [
        ("'./bad.sh'", "#!/bin/sh\r\necho hello\r\n", "CRLF"),
        ("'./bad.sh'", "#!/usr/bin/env bash\r\necho hello\r\n", "CRLF"),
        ("'bash', '-e', 'bad.sh'", "set -e\r\necho hello\r\n", "CRLF"),
        ("'./bad.sh'", "\u{feff}#!/bin/bash\nexit 1\n", "BOM"),
        ("'./bad.sh'", "#!/bin/no-such-shell\n", "/bin/no-such-shell"),
        ("'./bad.sh'", "#!/usr/bin/env nodee\n", "needs nodee"),
        ("'./bad.sh'", "#!/usr/bin/env -S nodee --fast\n", "needs nodee"),
    ] {
        world.script("bad.sh", script);
        let a = world.replica(&format!("[publish]\ncommand = [{command}]")).await;
        assert!(a.check().await.exits(1).out.contains(cause), "{script}");
        let ended = a.ends(&a.run("shop", "").await, "failed").await;
        assert!(text(&ended["error"]).contains(cause), "{ended}");
    }
}

#[actix::test]
async fn a_slow_filter_is_waited_for_while_it_works() {
    let world = World::new();
    let a = world.replica(&COMMAND.replace("500ms", "2s")).await;
    let by_line = r#"while read -r l; do sleep 0.05; echo "x $l"; done"#;
    let all_at_once = r#"for l in $(cat); do sleep 0.05; echo "x $l"; done"#;
    let closes_input = r#"all=$(cat); sleep 0.6; exec <&-; for l in $all; do sleep 0.03; echo "x $l"; done"#;
    let mut runs = Vec::new();
    for (n, (filter, daemon)) in
        [(by_line, ""), (all_at_once, ""), (closes_input, ""), (by_line, "setsid sleep 20 &")].iter().enumerate()
    {
        let run = format!("exec > >({filter}) 2>&1; {daemon} seq 130; echo CAUSE; exit 3");
        runs.push((a.run(&format!("app-{n}"), &run).await, daemon.is_empty()));
    }
    for (deployment, is_last) in runs {
        a.ends(&deployment, "failed").await;
        let log = a.read(&deployment, "/log").await.text;
        assert!(log.split_once("x 130\nx CAUSE\n").is_some_and(|(_, rest)| rest.is_empty() == is_last), "{log}");
    }
}

#[actix::test]
async fn a_filter_that_is_stuck_or_stopped_leaves_a_log_that_says_it_is_cut_short() {
    let world = World::new();
    let a = world.replica(&format!("{}timeout = '5s'", COMMAND.replace("500ms", "2s"))).await;
    for filter in ["sleep 600; cat", "trap '' TERM; while read -r l; do sleep 0.1; echo $l; done"] {
        let deployment = a.run("shop", &format!("exec > >({filter}) 2>&1; seq 9000; exit 3")).await;
        assert!(text(&a.ends(&deployment, "failed").await["error"]).contains("status 3"));
        let log = a.read(&deployment, "/log").await.text;
        assert!(log.contains("The log is cut short") && !log.contains("setsid"), "{log}");
    }
}

#[actix::test]
async fn a_filter_that_a_daemon_keeps_from_flushing_is_named_with_a_step_that_works() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for (redirect, expected) in [("", "Redirect the daemon's output"), (">server.log 2>&1", "x CAUSE\n")] {
        let run = format!(r#"exec > >(awk '{{print "x " $0}}') 2>&1; setsid sleep 10 {redirect} & echo CAUSE; exit 3"#);
        let ended = a.ends(&a.run("shop", &run).await, "failed").await;
        let log = a.read(&ended, "/log").await.text;
        assert!(log.contains(expected) && log.contains("missing") == redirect.is_empty(), "{log}");
    }
}

#[actix::test]
async fn a_daemon_of_a_finished_build_does_not_keep_a_killed_replicas_apps_held() {
    let world = World::new();
    world.script("server", SERVER);
    let mut a = world.replica(&format!("{COMMAND}lease = '10m'")).await;
    a.ends(&a.run("blog", "setsid ./server blog >/dev/null 2>&1 &").await, "succeeded").await;
    let daemon = until("it runs", async || world.lines("pid-blog").pop()).await;
    let deployment = a.run("shop", "gate").await;
    world.started(&deployment).await;
    a.kill();
    a.start().await;
    a.ends(&deployment, "abandoned").await;
    assert!(is_running(&daemon));
}
