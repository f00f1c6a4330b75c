//! What psql and curl connect to, Soloist connects to, with the same checks.

use std::{fs, process::Command};

use crate::support::{servers::run, *};

fn shell(world: &World, script: &str) {
    run(Command::new("sh").args(["-ec", script]).current_dir(world.folder.path()));
}

/// `v1` is signed by `ca` as in PostgreSQL's manual, and `own` by itself. Both have the host only as their common name.
fn certificates(world: &World, host: &str) {
    let new = "openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let sign = "openssl x509 -req -days 2 -CA ca.crt -CAkey ca.key -CAcreateserial";
    shell(world, &format!(
        "{new} -x509 -subj /CN=ca -keyout ca.key -out ca.crt; {new} -x509 -subj /CN={host} -keyout own.key -out own.crt
         {new} -subj /CN={host} -keyout v1.key | {sign} -out v1.crt; {new} -subj /CN=soloist -keyout client.key | {sign} -out client.crt"
    ));
}

fn postgres(world: &World, name: &str, rules: &str) -> Postgres {
    fs::write(world.path("hba.conf"), rules).unwrap();
    let files = format!("ssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'\nssl_ca_file = '../ca.crt'");
    let copied = [format!("{name}.crt"), format!("{name}.key"), "ca.crt".into(), "hba.conf".into()]
        .map(|name| world.path(&name));
    Postgres::start_with(&format!("ssl = on\n{files}\nhba_file = 'hba.conf'"), &copied)
}

/// Expects Soloist and psql both to connect, or both to fail.
async fn agree(world: &World, url: &str, variables: &[(&str, &str)], connects: bool) {
    let home = [("HOME", world.folder.path().to_str().unwrap())];
    let mut psql = Command::new(servers::postgres_program("psql"));
    psql.args([url, "-wc", "SELECT"]).envs(home).envs(variables.iter().copied()).current_dir(world.folder.path());
    let mut a = world.prepare(&format!("database_url = '{url}'"));
    a.set(&[&home, variables].concat());
    let mut check = a.command("check");
    check.current_dir(world.folder.path());
    let checked = replica::Output::of(check).await;
    assert_eq!(
        (psql.output().unwrap().status.success(), checked.code == 0),
        (connects, connects),
        "{url} {variables:?}: {checked:?}"
    );
}

#[actix::test]
async fn the_certificates_of_postgresqls_manual_pass_as_they_do_in_psql() {
    let (world, host) = (World::new(), own_address().ip().to_string());
    certificates(&world, &host);
    for (name, root, other) in [("v1", "ca.crt", "own.crt"), ("own", "own.crt", "ca.crt")] {
        let postgres = postgres(&world, name, "hostssl all all all trust");
        let (url, port) = (postgres.url(), postgres.address.port());
        let misnamed = format!("postgres://soloist@wrong.example:{port}/postgres?hostaddr={host}&");
        for (url, connects) in [
            (url.clone(), true),
            (format!("{url}?sslmode=allow"), true),
            (format!("{url}?sslmode=verify-full&sslrootcert={root}"), true),
            (format!("{url}?sslmode=verify-full&sslrootcert={other}"), false),
            (format!("{url}?sslmode=require&sslrootcert={other}"), false),
            (format!("{misnamed}sslmode=verify-ca&sslrootcert={root}"), true),
            (format!("{misnamed}sslmode=verify-full&sslrootcert={root}"), false),
        ] {
            agree(&world, &url, &[], connects).await;
        }
        agree(&world, &url, &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", other)], false).await;
    }
}

#[actix::test]
async fn libpqs_variables_and_files_count() {
    let world = World::new();
    certificates(&world, "localhost");
    agree(&world, &world.database_url, &[("PGSSLMODE", "require")], false).await;
    agree(&world, &format!("{}?sslmode=disable", world.database_url), &[("PGSSLMODE", "require")], true).await;
    let postgres = postgres(&world, "v1", "hostssl all soloist all cert\nhostnossl all plain all scram-sha-256");
    let (url, plain) = (postgres.url(), postgres.url().replace("soloist@", "plain@"));
    agree(&world, &url, &[], false).await;
    agree(&world, &url, &[("PGSSLCERT", "client.crt"), ("PGSSLKEY", "client.key")], true).await;
    let psql = servers::postgres_program("psql");
    shell(
        &world,
        &format!(
            "{} '{url}?sslcert=client.crt&sslkey=client.key' -c \"CREATE USER plain SUPERUSER PASSWORD 'a:b'\"",
            psql.display()
        ),
    );
    agree(&world, &plain, &[], false).await;
    agree(&world, &plain, &[("PGPASSWORD", "a:b")], true).await;
    shell(&world, r"printf '%s\n' 'other:*:*:*:wrong' '*:*:postgres:plain:a\:b' >.pgpass; chmod 600 .pgpass");
    agree(&world, &plain, &[], true).await;
}

#[actix::test]
async fn a_sink_and_redis_take_the_same_certificates() {
    let (world, sink) = (World::new(), Far::start());
    certificates(&world, "localhost");
    for (name, root, other) in [("v1", "ca.crt", "own.crt"), ("own", "own.crt", "ca.crt")] {
        // The name in the certificate leads to 127.0.0.1 only.
        let free = || std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (front, store) = (free(), free());
        let listen = format!(
            "OPENSSL-LISTEN:{},bind=127.0.0.1,fork,reuseaddr,verify=0,cert={name}.crt,key={name}.key",
            front.port()
        );
        let mut socat = Command::new("socat");
        socat.args([listen, sink.url.replace("http://", "TCP:")]).current_dir(world.folder.path());
        let mut redis = Command::new("redis-server");
        let tls = format!(
            "--port 0 --bind 127.0.0.1 --tls-port {} --tls-auth-clients no --tls-cert-file {name}.crt --tls-key-file {name}.key",
            store.port()
        );
        redis.args(tls.split(' ')).current_dir(world.folder.path());
        let _servers = (Process::listening(&mut socat, front).await, Process::listening(&mut redis, store).await);
        for (root, end, reaches_sink, reaches_redis) in
            [(root, "", true, true), (other, "", false, false), (other, "/#insecure", false, true)]
        {
            let sinks = sink.sink("ops").replace(&sink.url, &format!("https://localhost:{}", front.port()));
            let mut a = world.prepare(&format!("redis_url = 'rediss://localhost:{}{end}'\n{sinks}", store.port()));
            a.set(&[("SSL_CERT_FILE", world.path(root).to_str().unwrap())]);
            a.start().await;
            let (answer, checked) = (a.post("/v1/sinks/ops/test", json!({})).await.is(200), a.check().await);
            assert_eq!(
                (answer["delivered"] == true, checked.code == 0),
                (reaches_sink, reaches_redis),
                "{answer} {checked:?}"
            );
        }
    }
}
