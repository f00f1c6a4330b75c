//! What PostgreSQL alone can do: pgbench writes an app with a unique slug and a deployment, with no HTTP.

use std::process::Command;

use crate::support::{Postgres, World, servers};

const TABLES: &str = r#"
    CREATE TABLE public.apps (id text COLLATE "C" PRIMARY KEY, slug text COLLATE "C" NOT NULL UNIQUE, holder uuid);
    CREATE TABLE public.deployments (id uuid PRIMARY KEY, app text NOT NULL, status text NOT NULL, created_at timestamptz NOT NULL)"#;

/// Claims a second.
pub async fn run(claims: u32, clients: u32) -> f64 {
    let postgres = Postgres::start();
    let world = World::on(postgres.url());
    world.sql(TABLES).await;
    let statement = format!(
        "WITH won AS (
            INSERT INTO apps SELECT key, key, gen_random_uuid()
            FROM (SELECT 'k' || to_hex((random() * 9e18)::bigint) AS key FROM generate_series(1, {claims})) keys
            ON CONFLICT (id) DO UPDATE SET holder = excluded.holder WHERE apps.holder IS NULL RETURNING id, holder)
        INSERT INTO deployments SELECT holder, id, 'queued', now() FROM won;"
    );
    std::fs::write(world.path("claim.sql"), statement).unwrap();
    let mut pgbench = Command::new(servers::postgres_program("pgbench"));
    pgbench.args([
        "--no-vacuum",
        "--protocol=prepared",
        &format!("--client={clients}"),
        &format!("--time={}", crate::length().as_secs()),
    ]);
    let report = servers::run(pgbench.arg("--file").arg(world.path("claim.sql")).arg(postgres.url()));
    let rate: f64 =
        report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).unwrap();
    rate * f64::from(claims)
}
