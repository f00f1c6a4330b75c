//! The command orchestrator: what a build is given, how it ends, and what it leaves behind.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::{world::COMMAND, *};

#[actix::test]
async fn a_build_gets_its_variables_as_text_and_none_of_soloists_secrets() {
    let world = World::new();
    let secret = "an-admin-token-0123456789";
    let mut a = world.prepare(&format!(
        "{COMMAND}secrets = {{ REGISTRY_KEY = 'registry-key' }}\n[[tokens]]\nname = 'ci'\nrole = 'admin'"
    ));
    let environment = [
        ("SOLOIST_TOKENS_CI_SECRET", secret),
        ("COPY", secret),
        ("DATABASE_URL", &world.database_url),
        ("PLAIN", "kept"),
    ];
    (a.environment, a.token) =
        (environment.map(|(name, value)| (name.into(), value.into())).into(), Some(secret.into()));
    a.start().await;
    let params = json!({ "run": "env >seen; echo ' https://shop.example.com ' >$SOLOIST_URL_FILE", "odd": "$(touch pwned) `x`; \"'" });
    let deployment = a.publish("Shop", json!({ "revision": "-rf *", "params": params })).await.is(202);
    let ended = a.ends(&deployment, "succeeded").await;
    assert_eq!((&ended["url"], &ended["by"]), (&json!("https://shop.example.com"), &json!("ci")));
    let seen = world.lines("seen");
    let id = format!("SOLOIST_DEPLOYMENT={}", text(&deployment["id"]));
    let odd = format!("SOLOIST_PARAM_ODD={}", text(&params["odd"]));
    for line in [
        "SOLOIST_APP=Shop",
        "SOLOIST_SLUG=shop",
        "SOLOIST_REVISION=-rf *",
        &format!("SOLOIST_FENCE={}", ended["fence"]),
        "PLAIN=kept",
        "REGISTRY_KEY=registry-key",
        &id,
        &odd,
    ] {
        assert!(seen.contains(&line.to_owned()), "{line}");
    }
    assert!(
        !seen.iter().any(|line| line.contains(secret) || line.contains(&world.database_url))
            && !world.path("pwned").exists()
    );
}

#[actix::test]
async fn b5_b8_each_failure_has_its_own_error_and_leaves_the_live_release() {
    let world = World::new();
    let a = world.replica(&format!("{COMMAND}timeout = '4s'")).await;
    let live = a.ends(&a.run("shop", "").await, "succeeded").await;
    for (run, error) in [
        ("exit 3", "status 3"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("sleep 600", "timed out after 4s"),
        ("rm deploy.sh; false", "status 1"),
        ("", "could not be started"),
    ] {
        let attempt = a.run("shop", run).await;
        assert!(attempt["error"].is_null());
        assert_eq!(a.app("shop").await["live"], live);
        let ended = a.ends(&attempt, "failed").await;
        assert!(text(&ended["error"]).contains(error), "{ended}");
    }
    assert_eq!((&a.app("shop").await["live"], a.alerts("publish_failed").await.len()), (&live, 5));
}

#[actix::test]
async fn no_process_outlives_its_claim() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for run in [
        "sleep 600 & echo ok",
        "trap '' TERM; (sleep 600 &) ; echo ok",
        "timeout 600 sleep 600 & sleep 0.2; echo ok",
        "",
    ] {
        let deployment = a.run("shop", run).await;
        a.ends(&deployment, "succeeded").await;
        assert!(!world.started(&deployment).await.is_alive());
        let log = a.read(&deployment, "/log").await.text;
        assert!(
            if run.is_empty() {
                log.is_empty()
            } else {
                log.starts_with("ok\n\n[Soloist stopped") && log.contains("sleep")
            },
            "{log}"
        );
    }
}

#[actix::test]
async fn a_daemon_that_left_the_group_does_not_hold_the_build() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let deployment = a
        .run("shop", "setsid sh -c 'echo $$ >daemon; exec sleep 600' & until [ -s daemon ]; do sleep 0.01; done")
        .await;
    a.ends(&deployment, "succeeded").await;
    kill(Pid::from_raw(world.lines("daemon")[0].parse().unwrap()), Signal::SIGKILL).expect("the daemon lives on");
}

#[actix::test]
async fn a_build_whose_watchdog_is_killed_is_killed_too() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for _ in 0..10 {
        let deployment = a.run("shop", "sleep 600 & kill -KILL $PPID; wait").await;
        assert!(text(&a.ends(&deployment, "failed").await["error"]).contains("watchdog"));
    }
    a.ends(&a.run("shop", "").await, "succeeded").await;
    assert_eq!(world.builds().len(), 11);
}

#[actix::test]
async fn a_cancel_through_another_replica_frees_the_app_only_when_the_build_is_gone() {
    let world = World::new();
    let [a, b] = world.replicas(&COMMAND.replace("500ms", "2s")).await;
    let endless = a.run("shop", "trap 'echo terminated' TERM; touch armed; while :; do sleep 0.05; done").await;
    until("it is armed", async || world.path("armed").exists()).await;
    assert_eq!(b.cancel(&endless, false).await["status"], "building");
    b.publish("shop", json!({})).await.refused(409, "publish_in_progress");
    assert_eq!(b.ends(&endless, "cancelled").await["cancelled_by"], "local");
    assert!(!world.started(&endless).await.is_alive());
    assert!(b.read(&endless, "/log").await.text.contains("terminated"), "SIGTERM came before SIGKILL");

    let too_late = a.run("shop", "trap 'exit 0' TERM; rm armed; gate").await;
    until("it is armed", async || !world.path("armed").exists()).await;
    b.cancel(&too_late, false).await;
    b.ends(&too_late, "succeeded").await;
    assert_eq!(b.cancel(&too_late, true).await["status"], "succeeded", "a final state never changes");
    assert_eq!(world.count("alerts").await, 0, "a cancel is no failure");
}

#[actix::test]
async fn a_publish_without_an_orchestrator_says_what_to_configure() {
    let world = World::new();
    let problem = world.replica("").await.publish("shop", json!({})).await.refused(409, "not_configured");
    assert!(text(&problem["detail"]).contains("[publish]"));
}

#[actix::test]
async fn a_cancel_reaches_a_child_that_made_a_process_group_of_its_own() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let first = a.run("shop", "timeout 600 sh -c 'trap \"\" TERM; touch armed; sleep 600'; echo done").await;
    until("it is armed", async || world.path("armed").exists()).await;
    let next = a.publish("shop", json!({ "if_busy": "queue" })).await.is(202);
    a.cancel(&first, false).await;
    a.ends(&next, "succeeded").await;
    assert_eq!(world.builds().len(), 2);
}
