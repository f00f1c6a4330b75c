//! The command line against real replicas.

use std::process::Command;

use crate::support::{
    replica::{Output, PROGRAM},
    world::COMMAND,
    *,
};

async fn running(replica: &Replica) -> Value {
    until("it is running", async || {
        Some(replica.get("/v1/apps/shop").await.json["running"].clone()).filter(Value::is_object)
    })
    .await
}

#[actix::test]
async fn losers_with_the_same_request_follow_and_another_revision_exits_75() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let v1 = ["publish", "shop", "--revision", "v1", "--param", "run=echo building; gate"];
    let bystander = async {
        let winner = running(&a).await;
        let other = b.cli(&["publish", "shop", "--revision", "v2"]).await.exits(75);
        assert!(
            other.err.contains(text(&winner["id"]))
                && other.err.contains("revision v1, by local")
                && other.out.is_empty()
        );
        let problem: Value = serde_json::from_str(&b.cli(&["publish", "shop", "--json"]).await.exits(75).out).unwrap();
        assert_eq!(problem["same_request"], false);
        let lost = async |replica: &Replica| {
            let metrics = replica.get("/metrics").await.text;
            metrics
                .lines()
                .find_map(|line| {
                    line.strip_prefix("soloist_publishes_total{outcome=\"in_progress\"} ")?.parse::<u32>().ok()
                })
                .unwrap()
        };
        until("all have asked", async || lost(&a).await + lost(&b).await == 4).await;
        world.open(&winner);
    };
    let (one, two, three, ()) = tokio::join!(a.cli(&v1), b.cli(&v1), b.cli(&v1), bystander);
    let outputs = [one, two, three].map(|output| output.exits(0));
    assert!(outputs.iter().all(|output| output.out == "building\nPublished shop at v1.\n"));
    assert_eq!(
        (outputs.iter().filter(|output| output.err.contains("already being published")).count(), world.builds().len()),
        (2, 1)
    );
}

#[actix::test]
async fn each_command_reports_the_result() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    assert!(
        a.cli(&["publish", "shop", "-p", "run=echo oops; exit 4"])
            .await
            .exits(1)
            .out
            .contains("oops\nThe publish of shop failed. ./deploy.sh exited with status 4")
    );
    let v1 = a.cli(&["publish", "shop", "-r", "v1", "-p", "run=seq 3", "--sequence", "2", "--json"]).await.json();
    assert!(a.cli(&["publish", "shop", "--sequence", "1"]).await.exits(1).err.contains("Sequence 1 is below 2"));
    assert_eq!(a.cli(&["logs", "shop"]).await.out, "1\n2\n3\n");
    assert_eq!(a.cli(&["logs", "-f", "--tail", "1", text(&v1["id"])]).await.exits(0).out, "3\n");
    a.cli(&["publish", "shop", "-r", "v2"]).await.exits(0);
    assert_eq!(a.cli(&["rollback", "shop", "--json"]).await.json()["rollback_of"], v1["id"]);
    assert_eq!(a.cli(&["history", "shop"]).await.out.lines().count(), 5);
    a.cli(&["freeze", "shop", "--reason", "the holidays"]).await.exits(0);
    assert!(a.cli(&["status"]).await.out.contains("shop  shop  v1    -        -       by local: the holidays"));
    assert!(a.cli(&["publish", "shop"]).await.exits(1).err.contains("the holidays"));
    a.cli(&["unfreeze", "shop"]).await.exits(0);
    for force in [&[][..], &["--force"]] {
        a.cli(&["publish", "shop", "--no-wait", "-p", "run=gate"]).await.exits(0);
        assert!(a.cli(&["status", "shop"]).await.out.contains("building"));
        assert!(a.cli(&[&["cancel", "shop"], force].concat()).await.exits(0).out.contains("cancelled by local"));
    }
    a.cli(&["delete", "shop"]).await.exits(0);
    a.cli(&["status", "shop"]).await.exits(1);
    a.cli(&["publish", "shop", "--slug", "a_b"]).await.exits(2);
    assert!(a.cli(&["completions", "bash"]).await.exits(0).out.contains("--revision"));
    assert_eq!(a.cli(&["ready"]).await.exits(0).out, "ready\n");

    assert!(a.cli(&["alert", "raise", "disk_full", "-s", "db", "--severity", "p1"]).await.out.starts_with("accepted"));
    assert_eq!(a.cli(&["alert", "raise", "disk_full", "-s", "db", "--severity", "P1"]).await.out, "duplicate\n");
    assert_eq!(a.cli(&["alert", "resolve", "disk_full", "-s", "db"]).await.out, "resolved\n");
    assert_eq!(a.cli(&["alert", "list", "disk_full"]).await.out.lines().count(), 3);
    assert_eq!(a.cli(&["alert", "test", "log"]).await.exits(0).out, "delivered: written to the log\n");
}

#[actix::test]
async fn a_queued_publish_follows_its_own_deployment_or_says_that_it_was_superseded() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let holder = a.run("shop", "gate").await;
    let queued = async |revision: &str| {
        until("it is queued", async || a.app("shop").await["queued"]["revision"] == revision).await
    };
    let newer = async {
        queued("v2").await;
        a.cli(&["publish", "shop", "--queue", "-r", "v3"]).await
    };
    let release = async {
        queued("v3").await;
        world.open(&holder);
    };
    let (v2, v3, ()) = tokio::join!(a.cli(&["publish", "shop", "--queue", "-r", "v2"]), newer, release);
    assert!(v2.exits(75).out.contains("superseded by deployment"));
    assert_eq!(v3.exits(0).out, "Published shop at v3.\n");
}

#[actix::test]
async fn a_publish_rides_out_a_lost_reply_and_a_restart() {
    let (world, remote) = (World::new(), Orchestrator::start());
    let mut a = world.replica(&remote.setting()).await;
    let proxy = Proxy::before(&a.url()).await;
    proxy.set(Fault::DropReplyTo("/publish"));
    let mut command = Command::new(PROGRAM);
    command
        .stderr(std::process::Stdio::null())
        .args(["publish", "shop", "--url", &proxy.through(&a.url())])
        .stdout(std::fs::File::create(world.path("out")).unwrap());
    let mut client = Process::spawn(&mut command);
    let deployment = running(&a).await;
    remote.print(&deployment, "before").await;
    until("it follows", async || world.lines("out") == ["before"]).await;
    a.kill();
    remote.print(&deployment, "after").await;
    remote.end(&deployment).await;
    a.start().await;
    assert!(client.exit().await.success());
    assert_eq!(
        (world.lines("out").join("|"), remote.builds().len()),
        ("before|after|Published shop: https://example.com".into(), 1)
    );
}

#[actix::test]
async fn with_no_server_the_cli_says_what_to_do() {
    let mut command = Command::new(PROGRAM);
    command.args(["status", "--url", &format!("http://{}", own_address())]);
    assert!(Output::of(command).await.exits(75).err.contains("soloist serve"));
}

#[actix::test]
async fn a_queued_publish_follows_a_successor_with_the_very_same_request() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let (holder, v1) = (a.run("shop", "gate").await, ["publish", "shop", "--queue", "-r", "v1"]);
    let release = async {
        until("one is superseded", async || world.count("deployments WHERE status = 'superseded'").await == 1).await;
        world.open(&holder);
    };
    let (one, two, ()) = tokio::join!(a.cli(&v1), a.cli(&v1), release);
    assert_eq!([one.exits(0).out, two.exits(0).out], ["Published shop at v1.\n"; 2]);
}
