//! Soloist on a PostgreSQL and a Redis of its own, and the loads as it takes them.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use crate::{
    Load,
    client::{Traffic, new_key, request},
    compare::Figures,
    prometheus,
    receiver::Receiver,
    support::*,
};

pub struct Site {
    pub world: World,
    pub receiver: Receiver,
    pub redis: Redis,
    postgres: Postgres,
    /// In place of this build.
    pub program: Option<PathBuf>,
}

pub fn publish(app: &str) -> String {
    request("POST", &format!("/v1/apps/{app}/publish"), "")
}

pub fn raise(subject: &str) -> String {
    request("POST", "/v1/alerts", &format!(r#"{{"name":"low_credits","subject":"{subject}"}}"#))
}

pub async fn metric(replica: &Replica, name: &str) -> f64 {
    let metrics = replica.get("/metrics").await.text;
    metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

pub async fn finishes(replicas: &[&Replica]) -> f64 {
    futures_util::future::join_all(
        replicas.iter().map(|replica| metric(replica, "soloist_builds_total{outcome=\"succeeded\"}")),
    )
    .await
    .iter()
    .sum()
}

/// A field of /proc/PID/FILE, in MiB.
pub fn memory(process: u32, file: &str, field: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap_or(0.0)
        / 1024.0
}

pub fn resident(process: &Process) -> f64 {
    memory(process.0.id(), "status", "VmRSS:")
}

impl Site {
    pub async fn start(settings: &str) -> Self {
        let postgres = Postgres::start_with(settings, &[]);
        Self {
            world: World::on(postgres.url()),
            receiver: Receiver::start(),
            redis: Redis::start().await,
            postgres,
            program: None,
        }
    }

    async fn replica(&self, max_builds: u32) -> Replica {
        let mut replica = self.world.prepare(&self.config(max_builds));
        replica.program = self.program.clone().unwrap_or_else(|| replica.program.clone());
        replica.start().await;
        replica
    }

    pub fn config(&self, max_builds: u32) -> String {
        let url = format!("url = 'http://{}'", self.receiver.address);
        let secret = "secret = 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw'";
        format!(
            "{}[publish]\n{url}\nmax_builds = {max_builds}\n[[sinks]]\nname = 'ops'\nkind = 'webhook'\n{url}\n{secret}\n",
            self.redis.setting()
        )
    }

    /// A replica whose every slot is taken, so that further publishes are past `max_builds`.
    pub async fn full_replica(&self, builds: u32) -> Replica {
        let replica = self.replica(builds).await;
        Traffic::new(202, "", || publish(&format!("slow-{}", new_key())))
            .times(replica.address, 8, builds.into())
            .await;
        until("it is full", async || metric(&replica, "soloist_leases ").await == f64::from(builds)).await;
        replica
    }

    pub async fn replica_for(&self, load: Load) -> Replica {
        if load == Load::Cycle { self.replica(10_000).await } else { self.full_replica(8).await }
    }

    /// All of PostgreSQL's processes, with shared pages counted once.
    pub fn postgres_memory(&self) -> f64 {
        self.postgres_processes().into_iter().map(|id| memory(id, "smaps_rollup", "Pss:")).sum()
    }

    pub fn postgres_processes(&self) -> Vec<u32> {
        let main = self.postgres.process_id();
        let children = std::fs::read_to_string(format!("/proc/{main}/task/{main}/children")).unwrap_or_default();
        children.split_whitespace().map(|id| id.parse().unwrap()).chain([main]).collect()
    }

    /// The load's requests, after the writes that they build on. None for Prometheus's loads.
    pub async fn traffic(&self, load: Load, replica: &Replica) -> Option<Traffic> {
        let held = format!("slow-{}", new_key());
        Some(match load {
            Load::Accept | Load::Single => Traffic::new(202, "\"queued\"", || publish(&new_key())),
            Load::Cycle => Traffic::new(202, "\"fence\"", || publish(&new_key())),
            Load::Storm => {
                // Another replica takes the claim, so these know nothing of it.
                let mut other = self.replica(0).await;
                other.publish(&held, json!({})).await.is(202);
                other.stop().await;
                Traffic::new(409, "publish_in_progress", move || publish(&held))
            }
            Load::Duplicates => {
                for key in 0..1000 {
                    replica.raise("low_credits", &format!("{held}-{key}")).await.is(202);
                }
                Traffic::new(200, "duplicate", move || raise(&format!("{held}-{}", fastrand::u32(..1000))))
            }
            Load::Delivered => Traffic::new(202, "accepted", || raise(&new_key())),
            Load::Firings | Load::Repeats | Load::Resolves => return None,
        })
    }

    /// How many builds or deliveries have ended.
    pub async fn done(&self, load: Load, replicas: &[&Replica]) -> f64 {
        if load == Load::Cycle { finishes(replicas).await } else { self.receiver.alerts() }
    }

    /// A rate, or for one connection the median latency.
    pub async fn measure(&self, load: Load, replicas: &[&Replica], length: Duration) -> f64 {
        let servers: Vec<SocketAddr> = replicas.iter().map(|replica| replica.address).collect();
        let Some(traffic) = self.traffic(load, replicas[0]).await else {
            return prometheus::rate(load, &servers, &self.receiver).await;
        };
        let (before, began) = (self.done(load, replicas).await, std::time::Instant::now());
        let mut sample = traffic.drive(&servers, load.connections(), length).await;
        match load {
            Load::Single => sample.millis(0.5),
            Load::Cycle | Load::Delivered => (self.done(load, replicas).await - before) / began.elapsed().as_secs_f64(),
            _ => sample.rate(),
        }
    }
}

pub async fn run(load: Load) -> Figures {
    let site = Site::start("").await;
    let replica = site.replica_for(load).await;
    let process = replica.process.as_ref().unwrap();
    let idle = resident(process);
    let value = site.measure(load, &[&replica], crate::length()).await;
    Figures { value, memory: Some((idle, resident(process))), postgres_memory: Some(site.postgres_memory()) }
}

/// The limit that HTTP alone sets: a route that asks no actor and no store.
pub async fn empty_route(load: Load) -> f64 {
    let site = Site::start("").await;
    let replica = site.replica_for(load).await;
    let traffic = Traffic::new(200, "", || request("GET", "/healthz", ""));
    traffic.drive(&[replica.address], load.connections(), crate::length()).await.rate()
}
