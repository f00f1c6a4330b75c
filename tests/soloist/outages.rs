//! Outages that are not a clean stop: a full disk, a pooler's error, no free connection, a frozen host.

use crate::support::{
    world::{COMMAND, SHORT_LEASE},
    *,
};

/// Makes each write to the table run `action` first, until the trigger `trouble` is dropped.
async fn before_writes(world: &World, table: &str, action: &str) {
    let function =
        format!("CREATE FUNCTION trouble() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; RETURN NEW; END $$");
    world
        .sql(&format!(
            "{function}; CREATE TRIGGER trouble BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION trouble()"
        ))
        .await;
}

#[actix::test]
async fn a_disk_that_is_full_is_one_outage_although_reads_and_some_writes_succeed() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&(COMMAND.to_owned() + &sink.sink("ops"))).await;
    before_writes(&world, "deployments", "RAISE disk_full USING MESSAGE = 'No space left on device'").await;
    until("it is told", async || {
        a.publish("shop", json!({})).await.refused(503, "unavailable");
        a.get("/v1/apps").await.is(200);
        pause(300).await;
        assert_eq!(a.get("/readyz").await.status, 503);
        !sink.taken("store_unreachable").is_empty()
    })
    .await;
    assert!(text(&sink.taken("store_unreachable")[0]["message"]).contains("No space left"));
    world.sql("DROP TRIGGER trouble ON deployments").await;
    assert_eq!(sink.takes("store_unreachable", 2).await[1]["status"], "resolved");
    a.get("/readyz").await.is(200);
    assert_eq!(a.log().matches("store is unavailable").count(), 1);
}

#[actix::test]
async fn a_poolers_fatal_error_is_an_outage_and_nothing_is_dropped() {
    let (world, sink) = (World::new(), Far::start());
    let proxy = Proxy::before(&world.database_url).await;
    let a = world.replica(&(proxy.database(&world.database_url) + COMMAND + &sink.sink("ops"))).await;
    let deployment = a.run("shop", "gate; echo kept; touch printed").await;
    world.started(&deployment).await;
    proxy.set(Fault::PoolerError);
    a.publish("blog", json!({})).await.refused(503, "unavailable");
    a.raise("x", "").await.is(202);
    world.open(&deployment);
    until("it has printed", async || world.path("printed").exists()).await;
    pause(1500).await;
    proxy.set(Fault::None);
    a.ready().await;
    a.ends(&deployment, "succeeded").await;
    assert_eq!(a.read(&deployment, "/log").await.text, "kept\n");
    until("the alert is on record", async || a.alerts("x").await.len() == 1).await;
}

/// Makes a role for this test alone, named as its namespace, and gives its URL.
async fn own_role(world: &World, attributes: &str) -> String {
    let role = &world.namespace;
    world.sql(&format!("CREATE ROLE {role} LOGIN {attributes}; CREATE SCHEMA {role} AUTHORIZATION {role}")).await;
    world.database_url.replace("soloist@", &format!("{role}@"))
}

#[actix::test]
async fn a_refused_login_a_revoked_grant_and_a_missing_schema_are_outages_and_nothing_is_dropped() {
    let (world, sink) = (World::new(), Far::start());
    let url = own_role(&world, "").await;
    let mut a = world.replica(&format!("database_url = '{url}'\n{COMMAND}{}", sink.sink("ops"))).await;
    let spells = [
        (
            "ALTER ROLE @ NOLOGIN; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '@'",
            "ALTER ROLE @ LOGIN",
        ),
        ("REVOKE ALL ON SCHEMA @ FROM @", "GRANT ALL ON SCHEMA @ TO @"),
        ("ALTER SCHEMA @ RENAME TO @_away", "ALTER SCHEMA @_away RENAME TO @"),
        // As a restore begins. The DROP fails if the replica has put anything into the empty schema.
        (
            "ALTER SCHEMA @ RENAME TO @_away; CREATE SCHEMA @ AUTHORIZATION @",
            "DROP SCHEMA @; ALTER SCHEMA @_away RENAME TO @",
        ),
        (
            "ALTER TABLE migrations RENAME TO m; ALTER TABLE leases RENAME TO l; ALTER TABLE incidents RENAME TO i",
            "ALTER TABLE m RENAME TO migrations; ALTER TABLE l RENAME TO leases; ALTER TABLE i RENAME TO incidents",
        ),
    ];
    // One statement at a time, so that no lock is held while another is waited for.
    let run = async |statements: &str| {
        for statement in statements.split("; ") {
            world.sql(&statement.replace('@', &world.namespace)).await;
        }
    };
    for (round, (begin, end)) in spells.into_iter().enumerate() {
        let name = format!("x{round}");
        let deployment = a.run(&name, &format!("gate; echo kept; touch {name}")).await;
        world.started(&deployment).await;
        run(begin).await;
        until("it is an outage", async || a.get("/readyz").await.status == 503).await;
        a.raise(&name, "").await.is(202);
        world.open(&deployment);
        until("it has printed", async || world.path(&name).exists()).await;
        pause(1500).await;
        run(end).await;
        a.ready().await;
        a.ends(&deployment, "succeeded").await;
        assert_eq!(a.read(&deployment, "/log").await.text, "kept\n", "{begin}");
        until("the alert is on record", async || a.alerts(&name).await.len() == 1).await;
    }
    a.stop().await;
    run("REVOKE ALL ON SCHEMA @ FROM @").await;
    assert!(replica::Output::of(a.command("serve")).await.exits(1).err.contains("PostgreSQL refused"));
}

#[actix::test]
async fn at_max_connections_a_write_that_times_out_costs_no_build_its_lease() {
    let postgres = Postgres::start_with("max_connections = 12\nsuperuser_reserved_connections = 0", &[]);
    let world = World::on(postgres.url());
    let a = world.replica(SHORT_LEASE).await;
    let deployment = a.run("shop", "gate").await;
    before_writes(&world, "workspaces", "PERFORM pg_sleep(20)").await;
    let take_every_free_connection = async {
        let mut taken = Vec::new();
        for _ in 0..6000 {
            if let Ok((client, connection)) = tokio_postgres::connect(&world.database_url, tokio_postgres::NoTls).await
            {
                tokio::spawn(connection);
                taken.push(client);
            }
            pause(10).await;
        }
    };
    let write = async {
        pause(500).await;
        a.put("/v1/workspaces/one", json!({ "sandbox_id": "s", "state": "running" })).await.refused(503, "unavailable");
        pause(4000).await;
        // More at once than the pool has connections for.
        futures_util::future::join_all((0..30).map(|_| a.list("/v1/apps"))).await;
        world.open(&deployment);
        a.ends(&deployment, "succeeded").await;
    };
    tokio::select! {
        () = take_every_free_connection => panic!("the build did not end"),
        () = write => {}
    }
}

#[actix::test]
async fn a_dropped_call_does_not_pass_its_busy_connection_on() {
    use soloist_actors::*;
    let world = World::new();
    let settings = Settings { namespace: world.namespace.clone(), ..Settings::new(&world.database_url) };
    let soloist = Coordinator::builder(settings).start().await.unwrap();
    let id = || "one".parse::<Name>().unwrap();
    soloist.send(PutWorkspace::new(id(), "s".parse().unwrap(), WorkspaceState::Running)).await.unwrap();
    let slow =
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(3); RETURN OLD; END $$";
    world
        .sql(&format!("{slow}; CREATE TRIGGER slow BEFORE DELETE ON workspaces FOR EACH ROW EXECUTE FUNCTION slow()"))
        .await;
    let sleeping = format!("pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%{}%'", world.namespace);
    tokio::select! {
        reply = soloist.send(DeleteWorkspace(id())) => panic!("{reply:?}"),
        () = until("it is at work", async || world.count(&sleeping).await == 1) => {}
    }
    soloist.send(GetWorkspace(id())).await.expect("this is answered before the delete has ended");
}

#[actix::test]
async fn the_second_host_is_reached_when_the_first_freezes() {
    let world = World::new();
    let first = Proxy::before(&world.database_url).await;
    let url = world.database_url.replace('@', &format!("@{},", first.address));
    let config = format!("database_url = '{url}?target_session_attrs=primary&gssencmode=disable'\n{COMMAND}");
    let a = world.replica(&config).await;
    a.ends(&a.run("shop", "").await, "succeeded").await;
    first.set(Fault::Stall);
    let deployment = until("it publishes again", async || {
        Some(a.publish("blog", json!({})).await).filter(|reply| reply.status == 202)
    })
    .await;
    a.ready().await;
    a.ends(&deployment.json, "succeeded").await;
    world.prepare(&config).check().await.exits(0);
}

#[actix::test]
async fn check_takes_fsync_off_only_from_neon() {
    for (settings, code) in [("fsync = off", 1), ("fsync = off\nneon.timeline_id = 'de200bd4'", 0)] {
        let postgres = Postgres::start_with(settings, &[]);
        World::on(postgres.url()).prepare("").check().await.exits(code);
    }
}

#[actix::test]
async fn a_start_right_after_a_kill_during_the_first_initdb_succeeds() {
    let world = World::new();
    std::fs::set_permissions(world.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    for millis in [30, 150, 300, 450] {
        let mut a = world.prepare("database_url = 'absent'");
        let killed = Process::spawn(a.command("serve").stderr(std::process::Stdio::null()));
        let data_dir = a.config.with_extension("");
        until("it has begun", async || data_dir.join("postgres.lock").exists()).await;
        pause(millis).await;
        drop(killed);
        a.start().await;
        a.get("/v1/apps").await.is(200);
        a.stop().await;
    }
}

#[actix::test]
async fn a_primary_that_is_full_is_no_outage_although_the_next_host_is_down() {
    let world = World::new();
    let url = own_role(&world, "CONNECTION LIMIT 4").await;
    let (server, database) = url.rsplit_once('/').unwrap();
    let a = world.replica(&format!("database_url = '{server},{}/{database}'", own_address())).await;
    for _ in 0..5 {
        futures_util::future::join_all((0..30).map(|_| a.list("/v1/apps"))).await;
    }
    assert!(!a.log().contains("store is unavailable"), "{}", a.log());
}
