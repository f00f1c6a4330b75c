//! PostgreSQL and Redis as they come: away, read-only, pooled, over TLS, or private.

use std::{fs, process::Command};

use nix::sys::signal::Signal;

use crate::support::{
    replica::Output,
    servers::{run, unprivileged},
    world::COMMAND,
    *,
};

#[actix::test]
async fn while_postgres_is_away_the_answer_is_503_and_no_restart_is_needed() {
    let world = World::new();
    let proxy = Proxy::before(&world.database_url).await;
    proxy.set(Fault::Cut);
    let a = world.replica(&(proxy.database(&world.database_url) + COMMAND)).await;
    for fault in [Fault::Cut, Fault::Stall] {
        proxy.set(fault);
        let (write, read) = tokio::join!(a.publish("shop", json!({})), a.get("/v1/apps"));
        for reply in [write, read] {
            assert!(reply.headers.contains_key("retry-after"));
            reply.refused(503, "unavailable");
        }
        assert_eq!((a.get("/readyz").await.status, a.get("/healthz").await.status), (503, 200));
        proxy.set(Fault::None);
        a.ready().await;
        a.ends(&a.run("blog", "").await, "succeeded").await;
    }
}

#[actix::test]
async fn lost_connections_a_read_only_spell_and_a_restart_cost_few_log_lines() {
    let postgres = Postgres::start();
    let world = World::on(postgres.url());
    let [a, b] = world.replicas(COMMAND).await;
    let survivor = a.run("shop", "gate; echo done").await;
    world.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'soloist'").await;
    let admin = world.connect().await;
    for statement in ["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"] {
        admin.batch_execute(statement).await.unwrap();
    }
    until("both notice", async || a.get("/readyz").await.status == 503 && b.get("/readyz").await.status == 503).await;
    for _ in 0..20 {
        b.publish("blog", json!({})).await.refused(503, "unavailable");
        pause(250).await;
    }
    admin.batch_execute("ALTER SYSTEM RESET default_transaction_read_only").await.unwrap();
    postgres.crash();
    postgres.start_again();
    tokio::join!(a.ready(), b.ready());
    world.open(&survivor);
    b.ends(&survivor, "succeeded").await;
    until("both listen again", async || world.count("pg_stat_activity WHERE query LIKE 'LISTEN%'").await == 2).await;
    assert!(a.log().lines().count() < 12 && b.log().lines().count() < 12, "{}{}", a.log(), b.log());
}

/// PgBouncer in transaction mode, which logs in as `user`.
async fn pgbouncer(world: &World, user: &str) -> (std::net::SocketAddr, impl Sized + use<>) {
    let (folder, address) = (tempfile::tempdir().unwrap(), own_address());
    let target = url::Url::parse(&world.database_url).unwrap();
    let settings = format!(
        "[databases]\npostgres = host={} port={} user={user}\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\nauth_type = any\n\
         pool_mode = transaction\ndefault_pool_size = 3\nunix_socket_dir =\n",
        target.host_str().unwrap(),
        target.port().unwrap(),
        address.ip(),
        address.port()
    );
    fs::write(folder.path().join("bouncer.ini"), settings).unwrap();
    let bouncer =
        Process::listening(unprivileged("/usr/sbin/pgbouncer", folder.path()).arg("bouncer.ini"), address).await;
    (address, (bouncer, folder))
}

#[actix::test]
async fn calls_run_at_read_committed_whatever_the_default_is_also_behind_pgbouncer() {
    for (level, pooled) in [("repeatable read", false), ("serializable", true)] {
        let (world, sink) = (World::new(), Far::start());
        let role = &world.namespace;
        world
            .sql(&format!(
                "CREATE ROLE {role} LOGIN SUPERUSER; ALTER ROLE {role} SET default_transaction_isolation = '{level}'"
            ))
            .await;
        let (address, _bouncer) = pgbouncer(&world, role).await;
        let direct = world.database_url.replace("soloist@", &format!("{role}@"));
        let url = if pooled { format!("postgres://{role}@{address}/postgres") } else { direct };
        let [a, b] = world.replicas(&format!("database_url = '{url}'\n{COMMAND}{}", sink.sink("ops"))).await;
        a.check().await.exits(0);
        world.sql("ALTER TABLE alerts ADD level text DEFAULT current_setting('transaction_isolation')").await;
        let subjects: Vec<_> = (0..20).map(|n| n.to_string()).collect();
        futures_util::future::join_all(subjects.iter().flat_map(|n| [a.raise("x", n), b.raise("x", n)])).await;
        sink.takes("x", 20).await;
        assert_eq!(world.sql("SELECT DISTINCT level FROM alerts").await, ["read committed"]);
        // A call that fails leaves its connection fit for the next.
        a.ends(&a.publish("shop", json!({ "slug": "one" })).await.is(202), "succeeded").await;
        a.publish("blog", json!({ "slug": "one" })).await.refused(409, "slug_taken");
        a.ends(&a.run("blog", "").await, "succeeded").await;
        assert!([a, b].iter().all(|replica| !replica.log().contains("WARN") && !replica.log().contains("ERROR")));
    }
}

#[actix::test]
async fn everything_works_behind_pgbouncer_in_transaction_mode() {
    let (world, sink) = (World::new(), Far::start());
    let (address, _bouncer) = pgbouncer(&world, "soloist").await;
    let job = "[[jobs]]\nname = 'tick'\nevery = '1s'\ncommand = ['true']\n";
    let replicas = world
        .replicas::<3>(&format!(
            "database_url = 'postgres://soloist@{address}/postgres'\n{COMMAND}{}{job}",
            sink.sink("ops")
        ))
        .await;
    for round in 0..10 {
        let app = format!("app-{round}");
        let publish =
            |replica| Replica::publish(replica, &app, json!({ "params": { "run": "echo hello; sleep 600" } }));
        let mut won = futures_util::future::join_all(replicas.iter().map(publish)).await;
        won.retain(|reply| reply.status != 409);
        let [winner] = <[Reply; 1]>::try_from(won).unwrap().map(|reply| reply.is(202));
        until("the log shows", async || replicas[0].read(&winner, "/log").await.text == "hello\n").await;
        replicas[1].cancel(&winner, false).await;
        replicas[2].ends(&winner, "cancelled").await;
        assert_eq!(replicas[round % 3].raise("disk_full", "").await.status, if round == 0 { 202 } else { 200 });
    }
    sink.takes("disk_full", 1).await;
    assert!(replicas[0].runs("tick").await.iter().any(|run| run["status"] == "succeeded"));
    assert!(replicas.iter().all(|replica| !replica.log().contains("WARN") && !replica.log().contains("ERROR")));
}

#[actix::test]
async fn both_stores_are_reached_over_tls_with_libpqs_modes() {
    let world = World::new();
    let (redis_address, path) = (own_address(), |name: &str| world.path(name).display().to_string());
    let openssl = |line: &str| run(Command::new("openssl").args(line.split(' ')).current_dir(world.folder.path()));
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    openssl(&format!("{new} -subj /CN=ca -keyout ca.key -out ca.crt"));
    openssl(&format!("{new} -subj /CN=other -keyout other.key -out other.crt"));
    let extensions = format!("-addext subjectAltName=IP:{} -addext basicConstraints=CA:FALSE", redis_address.ip());
    openssl(&format!(
        "{new} -subj /CN=server -CA ca.crt -CAkey ca.key {extensions} -keyout server.key -out server.crt"
    ));
    fs::write(world.path("hba.conf"), "hostssl all all all trust").unwrap();
    let settings = "ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\nhba_file = 'hba.conf'";
    let postgres =
        Postgres::start_with(settings, &["server.crt", "server.key", "hba.conf"].map(|name| world.path(name)));
    let tls = format!(
        "--port 0 --bind {} --tls-port {} --tls-auth-clients no --requirepass redis-password",
        redis_address.ip(),
        redis_address.port()
    );
    let mut redis = Command::new("redis-server");
    redis.args(tls.split(' ')).args([
        "--tls-cert-file",
        &path("server.crt"),
        "--tls-key-file",
        &path("server.key"),
        "--save",
        "",
    ]);
    let _redis = Process::listening(&mut redis, redis_address).await;

    let (right, misnamed) =
        (postgres.url(), format!("postgres://soloist@wrong.example:{}/postgres", postgres.address.port()));
    let (ca, other, at) = (path("ca.crt"), path("other.crt"), format!("hostaddr={}", postgres.address.ip()));
    for (url, connects) in [
        (right.clone(), true),
        (format!("{right}?sslmode=require&channel_binding=prefer"), true),
        (format!("{right}?sslmode=disable"), false),
        (format!("{right}?sslmode=verify-full"), false),
        (format!("{right}?sslmode=require&sslrootcert={other}"), false),
        (format!("{misnamed}?{at}&sslmode=verify-ca&sslrootcert={ca}"), true),
        (format!("{misnamed}?{at}&sslmode=verify-full&sslrootcert={ca}"), false),
    ] {
        let checked = Output::of(world.prepare(&format!("database_url = '{url}'")).command("check")).await;
        assert_eq!(checked.code == 0, connects, "{url}: {checked:?}");
    }
    let stores = format!(
        "database_url = '{right}?sslmode=verify-full&sslrootcert={ca}'\nredis_url = 'rediss://:redis-password@{redis_address}'\n"
    );
    let mut a = world.prepare(&(stores + COMMAND));
    assert!(
        Output::of(a.command("check")).await.exits(1).out.contains("FAIL  redis"),
        "an unknown authority is refused"
    );
    a.environment.push(("SSL_CERT_FILE".into(), ca));
    a.start().await;
    a.ends(&a.run("shop", "").await, "succeeded").await;
    assert_eq!(a.get("/readyz").await.is(200)["redis"]["up"], true);
}

#[actix::test]
async fn the_private_postgres_is_durable_and_stops_with_soloist() {
    let world = World::new();
    fs::set_permissions(world.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    for data_dir in ["data".to_owned(), format!("a long name, {}", "x".repeat(100))] {
        let config = format!("database_url = 'absent'\ndata_dir = '{data_dir}'\n{COMMAND}");
        let server =
            || world.lines(&format!("{data_dir}/postgres/postmaster.pid")).first().map(|id| id.parse::<i32>().unwrap());
        let mut a = world.replica(&config).await;
        let deployment = a.ends(&a.run("shop", "").await, "succeeded").await;
        assert!(Output::of(world.prepare(&config).command("serve")).await.exits(1).err.contains("Another soloist"));
        a.kill();
        a.start().await;
        assert_eq!(a.app("shop").await["live"], deployment);

        let first = server().unwrap();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(first), Signal::SIGQUIT).unwrap();
        until("it is restarted", async || {
            server().is_some_and(|id| id != first) && a.get("/v1/apps/shop").await.status == 200
        })
        .await;
        a.stop().await;
        assert_eq!(server(), None);
    }
}

#[actix::test]
async fn a_refused_login_stops_the_start_without_showing_the_password() {
    let mut world = World::new();
    let rules = world.path("rules");
    fs::write(&rules, "host all stranger all scram-sha-256\nhost all all all trust").unwrap();
    let postgres = Postgres::start_with("hba_file = 'rules'", &[rules]);
    world.database_url = postgres.url();
    for (login, cause) in [("stranger:hunter2@", "stranger"), ("stranger@", "password missing")] {
        let url = world.database_url.replace("soloist@", login);
        let output = Output::of(world.prepare(&format!("database_url = '{url}'")).command("serve")).await.exits(1);
        assert!(
            output.err.contains("database_url") && output.err.contains(cause) && !output.err.contains("hunter2"),
            "{output:?}"
        );
    }
}

#[actix::test]
async fn a_dump_restores_whole_also_where_lz4_is_unknown() {
    let (world, message) = (World::new(), "a long message ".repeat(5000) + "ends");
    let mut a = world.replica("").await;
    a.post("/v1/alerts", json!({ "name": "x", "message": message })).await.is(202);
    a.stop().await;
    assert_eq!(world.sql("SELECT pg_column_compression(message) FROM alerts").await, ["lz4"]);
    let program = |name| Command::new(servers::postgres_program(name));
    let dump = run(program("pg_dump").args(["--schema", &world.namespace, &world.database_url]));
    fs::write(world.path("dump.sql"), dump.replace("'lz4'", "'unknown'")).unwrap();
    world.sql(&format!("DROP SCHEMA {} CASCADE", world.namespace)).await;
    run(program("psql").arg("--file").arg(world.path("dump.sql")).arg(&world.database_url));
    a.start().await;
    assert_eq!(a.alerts("x").await[0]["message"], message);
}

#[actix::test]
async fn a_question_mark_in_the_password_and_no_connect_timeout_are_taken_as_in_psql() {
    let mut world = World::new();
    let rules = world.path("rules");
    fs::write(&rules, "host all guest all scram-sha-256\nhost all all all trust").unwrap();
    let postgres = Postgres::start_with("hba_file = 'rules'", &[rules]);
    world.database_url = postgres.url();
    world.sql("CREATE ROLE guest LOGIN SUPERUSER PASSWORD 'ab?SeCrEtTail'").await;
    for seconds in [-1, 0] {
        let url = world.database_url.replace("soloist@", "guest:ab?SeCrEtTail@");
        let config = format!("database_url = '{url}?sslmode=disable&connect_timeout={seconds}'");
        let output = world.prepare(&config).check().await.exits(0);
        assert!(!format!("{output:?}").contains("SeCrEtTail"), "{output:?}");
    }
}
