//! One test's namespace, folder and deploy script.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use tempfile::TempDir;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{Replica, Value, own_address, text, until};

/// Records each start, and any overlap with another build of the app, and then runs the param `run`.
const DEPLOY: &str = r#"#!/bin/bash
exec 9>"lock-$SOLOIST_APP"
flock -n 9 || echo "$SOLOIST_APP $SOLOIST_DEPLOYMENT" >>overlaps
echo "$SOLOIST_APP $SOLOIST_DEPLOYMENT $SOLOIST_FENCE $$" >>builds
gate() { until [ -e "open-$SOLOIST_DEPLOYMENT" ] || [ ! -e builds ]; do sleep 0.02; done; }
eval "$SOLOIST_PARAM_RUN"
"#;

pub const COMMAND: &str = "[publish]\ncommand = ['./deploy.sh']\ngrace = '500ms'\n";
/// Short enough to wait out.
pub const SHORT_LEASE: &str =
    "[publish]\ncommand = ['./deploy.sh']\ngrace = '500ms'\nheartbeat = '300ms'\nlease = '3s'\n";

pub struct World {
    pub namespace: String,
    pub database_url: String,
    pub folder: TempDir,
}

/// A build as the deploy script recorded it.
#[derive(Debug)]
pub struct Started {
    pub app: String,
    pub id: String,
    pub fence: i64,
    pub group: i32,
}

impl Started {
    pub fn is_alive(&self) -> bool {
        nix::sys::signal::killpg(nix::unistd::Pid::from_raw(self.group), None).is_ok()
    }
}

impl World {
    pub fn new() -> Self {
        Self::on(std::env::var("DATABASE_URL").expect("run the tests with scripts/test, or set DATABASE_URL"))
    }

    pub fn on(database_url: String) -> Self {
        let world = Self {
            namespace: format!("test_{}", uuid::Uuid::new_v4().simple()),
            database_url,
            folder: tempfile::tempdir().unwrap(),
        };
        world.script("deploy.sh", DEPLOY);
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Written by another process: a file that this one had open could be busy in a sibling test's fork.
    pub fn script(&self, name: &str, text: &str) {
        fs::write(self.path("script"), text).unwrap();
        super::servers::run(std::process::Command::new("cp").arg(self.path("script")).arg(self.path(name)));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// A replica with a `data_dir` of its own, as on a machine of its own. It is not started yet.
    pub fn prepare(&self, config: &str) -> Replica {
        let address = own_address();
        let name = format!("replica-{}", address.port());
        let mut table: toml::Table = config.parse().unwrap();
        let defaults = [
            ("listen", address.to_string()),
            ("database_url", self.database_url.clone()),
            ("namespace", self.namespace.clone()),
            ("data_dir", name.clone()),
            ("replica_name", name.clone()),
            ("drain_delay", "0s".into()),
        ];
        for (key, value) in defaults {
            table.entry(key).or_insert(value.into());
        }
        table.retain(|_, value| value.as_str() != Some("absent"));
        let file = self.path(&format!("{name}.toml"));
        fs::write(&file, table.to_string()).unwrap();
        Replica::new(file, address)
    }

    pub async fn replica(&self, config: &str) -> Replica {
        let mut replica = self.prepare(config);
        replica.start().await;
        replica
    }

    /// It first runs the program in `UPGRADE_FROM`, which `scripts/test-upgrade` sets, and the present one after a restart.
    pub async fn replica_to_upgrade(&self, config: &str) -> Replica {
        let mut replica = self.prepare(config);
        let present = replica.program.clone();
        replica.program = std::env::var_os("UPGRADE_FROM").map_or(present.clone(), PathBuf::from);
        replica.start().await;
        replica.program = present;
        replica
    }

    /// Started at the same moment.
    pub async fn replicas<const N: usize>(&self, config: &str) -> [Replica; N] {
        let mut replicas = [(); N].map(|()| self.prepare(config));
        futures_util::future::join_all(replicas.iter_mut().map(Replica::start)).await;
        replicas
    }

    pub async fn connect(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.database_url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("SET search_path = {}", self.namespace)).await.unwrap();
        client
    }

    /// The first column of each row.
    pub async fn sql(&self, statements: &str) -> Vec<String> {
        let messages = self.connect().await.simple_query(statements).await.unwrap();
        let first = |message| {
            if let SimpleQueryMessage::Row(row) = message { Some(row.get(0).unwrap_or("").to_owned()) } else { None }
        };
        messages.into_iter().filter_map(first).collect()
    }

    /// The full name of one of the replicas' SQL functions.
    pub async fn function(&self, name: &str) -> String {
        format!("{name}{}", self.sql("SELECT functions FROM replicas").await[0])
    }

    pub async fn count(&self, from: &str) -> usize {
        self.sql(&format!("SELECT count(*) FROM {from}")).await[0].parse().unwrap()
    }

    /// Also checks that no two builds of an app have overlapped.
    pub fn builds(&self) -> Vec<Started> {
        assert_eq!(self.lines("overlaps"), [""; 0], "builds overlapped");
        let parse = |line: &String| match line.split(' ').collect::<Vec<_>>()[..] {
            [app, id, fence, group] => {
                Started { app: app.into(), id: id.into(), fence: fence.parse().unwrap(), group: group.parse().unwrap() }
            }
            _ => panic!("{line}"),
        };
        self.lines("builds").iter().map(parse).collect()
    }

    pub async fn started(&self, deployment: &Value) -> Started {
        until("the build starts", async || self.builds().into_iter().find(|build| build.id == deployment["id"])).await
    }

    /// Lets a build pass its `gate`.
    pub fn open(&self, deployment: &Value) {
        fs::write(self.path(&format!("open-{}", text(&deployment["id"]))), "").unwrap();
    }
}
