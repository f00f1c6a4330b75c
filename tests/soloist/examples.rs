//! The examples, run as their users would run them.

use std::{
    collections::HashSet,
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use crate::support::{
    replica::{Output, PROGRAM},
    servers::run,
    *,
};

/// Copies an example into the test's folder, and gives its config.
fn example(world: &World, name: &str) -> String {
    run(Command::new("cp").arg("-R").arg(repository("examples").join(name).join(".")).arg(world.folder.path()));
    fs::read_to_string(world.path("soloist.toml")).unwrap()
}

fn path_with_soloist() -> String {
    format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

#[actix::test]
async fn the_site_is_released_with_one_switch_and_a_failure_leaves_it() {
    let world = World::new();
    let a = world.replica(&example(&world, "site")).await;
    for (revision, slug) in [("v1", "hello"), ("v2", "hello"), ("v3", "hello"), ("v4", "hi")] {
        let output = a.cli(&["publish", "hello", "-r", revision, "--slug", slug, "-p", "pause=0"]).await.exits(0);
        assert!(output.out.trim_end().ends_with(&format!("public/{slug}/index.html")));
        assert_eq!(world.lines(&format!("public/{slug}/revision.txt")), [revision]);
    }
    fs::remove_file(world.path("apps/hello/index.html")).unwrap();
    a.cli(&["publish", "hello"]).await.exits(1);
    assert!(world.path("public/hi/index.html.gz").exists() && !world.path("public/hello").exists());
    assert_eq!(fs::read_dir(world.path("releases/hello")).unwrap().count(), 3);
}

#[actix::test]
async fn the_example_orchestrator_builds_through_a_restart_and_cancels() {
    let (world, address) = (World::new(), own_address());
    let mut server = Command::new(repository("examples/orchestrator/orchestrator.py"));
    server
        .args([&address.to_string(), "./deploy.sh"])
        .env("ORCHESTRATOR_TOKEN", "secret")
        .current_dir(world.folder.path());
    let _server = Process::listening(&mut server, address).await;
    let [mut a, b] = world.replicas(&format!("[publish]\nurl = 'http://{address}'\ntoken = 'secret'")).await;
    let deployment = a.run("shop", "echo one; gate; echo two; echo https://shop >$SOLOIST_URL_FILE").await;
    world.started(&deployment).await;
    a.stop().await;
    world.open(&deployment);
    assert_eq!(b.ends(&deployment, "succeeded").await["url"], "https://shop");
    assert_eq!(b.read(&deployment, "/log").await.text, "one\ntwo\n");
    let endless = b.run("shop", "gate").await;
    world.started(&endless).await;
    b.cancel(&endless, false).await;
    b.ends(&endless, "cancelled").await;
    b.ends(&b.run("shop", "false").await, "failed").await;
    assert_eq!(world.builds().len(), 3);
}

#[actix::test]
async fn the_ci_recipe_lets_the_newest_commit_win() {
    let world = World::new();
    let a = world.replica(world::COMMAND).await;
    let git = |line: &str| {
        run(Command::new("git")
            .args(["-c", "user.name=ci", "-c", "user.email=ci@example.com"])
            .args(line.split(' '))
            .current_dir(world.folder.path()))
    };
    let job = async || {
        let mut command = Command::new(repository("examples/deploy/publish-from-ci.sh"));
        command
            .arg("shop")
            .env("SOLOIST_URL", a.url())
            .env("PATH", path_with_soloist())
            .current_dir(world.folder.path());
        Output::of(command).await
    };
    for line in ["init", "commit --allow-empty -m one", "commit --allow-empty -m two"] {
        git(line);
    }
    assert_eq!(job().await.exits(0).out, "Published.\n");
    let newest = git("rev-parse HEAD");
    git("checkout HEAD~");
    assert!(job().await.exits(0).out.starts_with("Not published"));
    assert_eq!(a.app("shop").await["live"]["revision"], newest);
    git(&format!("checkout {newest}"));
    let holder = a.run("shop", "gate").await;
    let displace = async {
        until("it is queued", async || a.app("shop").await["queued"].is_object()).await;
        let unordered = a.publish("shop", json!({ "if_busy": "queue" })).await.is(202);
        world.open(&holder);
        a.ends(&unordered, "succeeded").await;
    };
    tokio::join!(job(), displace).0.exits(75);
    let mistake =
        a.publish("shop", json!({ "sequence": 1_800_000_000, "revision": git("rev-parse HEAD~") })).await.is(202);
    a.ends(&mistake, "succeeded").await;
    assert!(job().await.exits(1).err.contains("reset-sequence"));
    a.put("/v1/apps/shop/sequence", json!({})).await.is(200);
    world.script("deploy.sh", "#!/bin/sh\nexit 1");
    job().await.exits(1);
}

#[actix::test]
async fn credits_are_charged_once_a_window_and_one_alert_goes_out_through_restarts() {
    let (world, mut redis, sink) = (World::new(), Redis::start().await, Far::start());
    let jobs =
        example(&world, "credits").replace("1m", "1s").replace(r#""env", "--chdir=../site", "./deploy.sh""#, "'true'");
    let config = format!("job_heartbeat = '300ms'\njob_lease = '2s'\n{}{jobs}{}", redis.setting(), sink.sink("ops"));
    let (schema, idle) = (
        world.lines("schema.sql").join("\n"),
        "INSERT INTO accounts VALUES ('idle', 0); INSERT INTO account_apps VALUES ('draft', 'idle')",
    );
    world.sql(&format!("CREATE SCHEMA {}; {schema}; {idle}", world.namespace)).await;
    let database = url::Url::parse(&world.database_url).unwrap();
    let mut replicas = [(); 2].map(|()| world.prepare(&config));
    for replica in &mut replicas {
        let variables = [
            ("PGHOST", database.host_str().unwrap().into()),
            ("PGPORT", database.port().unwrap().to_string()),
            ("PGUSER", "soloist".into()),
            ("PGDATABASE", "postgres".into()),
            ("PGOPTIONS", format!("-csearch_path={}", world.namespace)),
            ("CREDITS_SOLOIST_URL", replica.url()),
            ("PATH", path_with_soloist()),
        ];
        replica.environment = variables.map(|(name, value)| (name.into(), value)).into();
        replica.start().await;
    }
    replicas[0].cli(&["publish", "hello"]).await.exits(0);
    for step in 0..5 {
        let goal = world.count("charges").await + 2;
        until("the meter charges on", async || world.count("charges").await >= goal).await;
        match step {
            0 | 2 => replicas.iter_mut().for_each(Replica::kill),
            1 => redis.process.kill(),
            3 => replicas[0].stop().await,
            _ => drop(replicas[0].post("/v1/jobs/meter/run", json!({})).await),
        }
        for replica in replicas.iter_mut().filter(|replica| replica.process.is_none()) {
            replica.start().await;
        }
    }
    until("the check repeats itself", async || {
        replicas[1].alerts("low_credits").await.first().is_some_and(|alert| alert["suppressed"].as_u64() > Some(1))
    })
    .await;
    until("it is delivered", async || world.count("outbox").await == 0).await;
    let alerts = sink.taken("low_credits");
    assert_eq!(
        (alerts.iter().map(|alert| text(&alert["id"])).collect::<HashSet<_>>().len(), &alerts[0]["subject"]),
        (1, &json!("acme"))
    );
    let sound = "SELECT count(*) = 1 + extract(epoch FROM max(window_start) - min(window_start)) AND count(*) = count(DISTINCT window_start) \
                 AND 11 - sum(credits) = (SELECT credits FROM accounts WHERE id = 'acme') FROM charges";
    assert_eq!(world.sql(sound).await, ["t"]);
}

#[actix::test]
async fn b8_containers_are_republished_under_steady_requests_and_none_is_dropped() {
    let (world, address) = (World::new(), own_address());
    let (podman, mut a) = (containers::Podman::start(&world), world.prepare(&example(&world, "container")));
    let _proxy =
        Process::listening(Command::new(world.path("proxy.sh")).env("PROXY_LISTEN", address.to_string()), address)
            .await;
    a.environment = [("BASE_IMAGE", containers::BASE), ("HEALTH_SECONDS", "2"), ("DRAIN_SECONDS", "2")]
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    a.environment.extend(podman.environment.clone());
    a.start().await;
    a.cli(&["publish", "hello", "-r", "v1"]).await.exits(0);

    let (done, client) = (AtomicBool::new(false), http_client());
    let visit = async || {
        let mut pages = Vec::new();
        while !done.load(SeqCst) && pages.len() < 50_000 {
            let reply = Reply::of(client.get(format!("http://{address}/")).header("host", "hello.localhost")).await;
            assert_eq!(reply.status, 200);
            pages.push(reply.text);
            pause(5).await;
        }
        pages.dedup();
        assert_eq!(pages, ["Hello from v1\n", "Hello from v2\n", "Hello from v3\n"]);
    };
    let republish = async {
        for (revision, code) in [("v2", 0), ("broken", 1), ("v3", 0)] {
            a.cli(&["publish", "hello", "-r", revision]).await.exits(code);
        }
        done.store(true, SeqCst);
    };
    tokio::join!(visit(), visit(), republish);
    assert_eq!(run(podman.command().args(["ps", "--all", "--quiet"])).lines().count(), 1);
}

#[actix::test]
async fn the_platforms_backend_keeps_its_table_true_across_its_own_restart() {
    let (world, secret) = (World::new(), "platform-0123456789abcdef");
    let mut a = world.prepare(&example(&world, "platform"));
    a.set(&[("SOLOIST_TOKENS_PLATFORM_SECRET", secret)]);
    a.start().await;
    let url = a.url();
    let backend = |arguments: &str| {
        let mut command = Command::new(world.path("backend.py"));
        command
            .args(arguments.split(' '))
            .current_dir(world.folder.path())
            .env("SOLOIST_URL", &url)
            .env("SOLOIST_TOKEN", secret);
        command
    };
    let said = async |arguments: &str| Output::of(backend(arguments)).await.exits(0).out.trim().to_owned();
    let has =
        async |tenant: &str, rows: &str| until(rows, async || said(&format!("list {tenant}")).await == rows).await;
    let own_token = said("signup acme").await;
    said("publish acme shop v1 ann").await;
    let mut follower = Process::spawn(&mut backend("follow"));
    has("acme", "acme-shop v1 succeeded ann").await;
    said("publish zeta blog v1 zoe").await;
    said("publish acme old v1 ann").await;
    follower.kill();

    a.token = Some(own_token);
    a.cli(&["publish", "acme-shop", "-r", "v2"]).await.exits(0);
    a.token = Some(secret.into());
    until("it is deleted", async || a.delete("/v1/apps/acme-old").await.status == 204).await;
    let _follower = Process::spawn(&mut backend("follow"));
    has("acme", "acme-shop v1 succeeded ann\nacme-shop v2 succeeded -").await;
    has("zeta", "zeta-blog v1 succeeded zoe").await;
    a.token = Some(said("log-token zeta").await);
    assert_eq!(a.cli(&["logs", "zeta-blog"]).await.exits(0).out, "Building zeta-blog at v1 for zoe\n");
    a.cli(&["logs", "acme-shop"]).await.exits(1);
}
