//! Load benches on real servers, over loopback. `cargo bench -- NAME…` runs parts; docs/performance.md lists them.

mod baseline;
mod client;
mod compare;
mod etcd_grpc;
mod feed;
mod handle;
mod incidents;
mod latencies;
mod lock;
mod others;
mod paired;
mod peers;
mod prometheus;
mod reads;
mod receiver;
mod scale;
mod site;
#[path = "../../tests/soloist/support/mod.rs"]
#[expect(dead_code, reason = "the benches use a part of the tests' harness")]
mod support;
mod tenants;

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Load {
    /// Each request durably claims a new app.
    Accept,
    /// Every request hits one held app.
    Storm,
    /// Claim, run a build that does nothing, record the finish.
    Cycle,
    /// Alerts with 1,000 known keys.
    Duplicates,
    /// New alerts, counted at the receiver.
    Delivered,
    /// Accept, on one connection.
    Single,
    /// Prometheus's new alerts, counted at the receiver.
    Firings,
    /// Prometheus's repeats of firing alerts.
    Repeats,
    /// Prometheus's repeats of resolved alerts.
    Resolves,
}

impl Load {
    const ALL: [Self; 9] = [
        Self::Accept,
        Self::Storm,
        Self::Cycle,
        Self::Duplicates,
        Self::Delivered,
        Self::Single,
        Self::Firings,
        Self::Repeats,
        Self::Resolves,
    ];

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn connections(self) -> usize {
        match self {
            Self::Single => 1,
            Self::Firings | Self::Repeats | Self::Resolves => 4,
            _ => 64,
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn length() -> Duration {
    Duration::from_secs(setting("BENCH_SECONDS", 8))
}

/// The median, with the least and the most.
fn spread(values: &[f64]) -> (f64, String) {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
    let digits = if sorted[0] < 10.0 { 3 } else { 0 };
    (median, format!("{median:.digits$} ({:.digits$}–{:.digits$})", sorted[0], sorted[sorted.len() - 1]))
}

fn allow_many_connections() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536), hard).unwrap();
}

#[actix::main]
async fn main() {
    allow_many_connections();
    let asked: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let named = |name: &str| asked.iter().any(|asked| asked == name);
    let wanted = |name: &str| asked.is_empty() || named(name);
    for load in Load::ALL.into_iter().filter(|load| wanted(&load.name()) || named("rates")) {
        match std::env::var("BENCH_AGAINST") {
            Ok(programs) => paired::run(load, &programs).await,
            Err(_) => compare::run(load).await,
        }
    }
    if wanted("others") {
        others::run().await;
    }
    if wanted("handle") {
        handle::rates().await;
    }
    if wanted("reconcile") {
        handle::reconcile().await;
    }
    if wanted("latencies") {
        latencies::run().await;
    }
    if wanted("lock") && std::env::var_os("PEERS").is_some() {
        lock::run().await;
    }
    // The long ones run only by name.
    if named("replicas") {
        scale::replicas().await;
    }
    if named("feed") {
        feed::run().await;
    }
    if named("incidents") {
        incidents::run().await;
    }
    if named("tenants") {
        tenants::run().await;
    }
    if named("keys") {
        scale::million_keys().await;
    }
    if named("scale") {
        scale::large_database().await;
    }
    if named("soak") {
        scale::soak().await;
    }
}
