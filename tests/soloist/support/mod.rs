//! Real stores, real replica processes, and fakes for the far side only.

pub mod browser;
pub mod containers;
pub mod far;
pub mod orchestrator;
pub mod proxy;
pub mod replica;
pub mod servers;
pub mod world;

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

pub use serde_json::{Value, json};

pub use self::{
    far::{Answer, Far},
    orchestrator::Orchestrator,
    proxy::{Fault, Proxy},
    replica::{Replica, Reply},
    servers::{Postgres, Process, Redis},
    world::World,
};

/// An address on loopback that nothing else uses, so that a server can restart on it.
pub fn own_address() -> SocketAddr {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let (process, next) = (std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
    ([127, 1 + (process % 97) as u8, (process / 97) as u8, 1], 20_000 + next as u16).into()
}

/// What a wait is for: `true`, or `Some`.
pub trait Outcome {
    type Value;
    fn found(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn found(self) -> Option<T> {
        self
    }
}

pub async fn until<O: Outcome>(what: &str, mut check: impl AsyncFnMut() -> O) -> O::Value {
    let began = Instant::now();
    loop {
        if let Some(value) = check().await.found() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        pause(20).await;
    }
}

/// For tests in which the passing of time is itself the subject.
pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn items(page: &Value) -> &Vec<Value> {
    page["items"].as_array().unwrap_or_else(|| panic!("{page} is not a list"))
}

pub fn http_client() -> reqwest::Client {
    // OpenSSL would load the system's roots for each client.
    #[expect(deprecated, reason = "no handshake is made")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().tls_backend_rustls().tls_certs_only([]);
    builder.no_proxy().timeout(Duration::from_secs(90)).build().unwrap()
}

pub fn is_running(process: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// One field of each item.
pub fn each<'a>(all: &'a [Value], field: &str) -> Vec<&'a str> {
    all.iter().map(|item| text(&item[field])).collect()
}
