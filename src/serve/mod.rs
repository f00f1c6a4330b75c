//! `soloist serve`: start-up from top to bottom, and shutdown in reverse.

mod private_postgres;
mod replica_lock;

use std::{io::IsTerminal, net::TcpListener, path::Path};

use anyhow::{Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use soloist_actors::Coordinator;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use uuid::Uuid;

pub use self::private_postgres::PrivatePostgres;
use self::replica_lock::ReplicaLock;
use crate::{
    config::{Config, LogFormat},
    http,
};

pub async fn serve(file: Option<&Path>) -> Result<()> {
    let config = Config::load(file)?;
    start_logging(config.log_format)?;
    allow_many_connections();
    let mut signals = Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    let (replica, data_dir) = (Uuid::now_v7(), config.data_dir());
    let private = config.database_url.is_none().then(|| PrivatePostgres::locate(&data_dir)).transpose()?;
    let builder = config.assemble(replica, &private.as_ref().map(PrivatePostgres::url).unwrap_or_default())?;
    let listener = listen(&config)?;
    let private = match private {
        Some(private) => Some(private.start().await?),
        None => None,
    };

    let run = async {
        let lock = ReplicaLock::take(&data_dir, config.namespace.trim(), replica);
        let coordinator = builder.start().await.inspect_err(|_| lock.release())?;
        tracing::info!(%replica, "listening on http://{}", listener.local_addr()?);
        let server = http::server(listener, coordinator.clone(), &config)?;
        let (handle, server) = (server.handle(), actix::spawn(server));
        tokio::select! {
            () = signals.next() => {}
            never = lock.free_dead_replicas(&coordinator) => never,
        }
        // Otherwise the file stays, and the next start frees what is left.
        if drain(&coordinator, &config, &mut signals).await {
            lock.release();
        }
        handle.stop(true).await;
        Ok(server.await??)
    };
    let result: Result<()> = run.await;
    if let Some(private) = private {
        private.stop().await;
    }
    result.inspect(|()| tracing::info!("stopped"))
}

async fn drain(coordinator: &Coordinator, config: &Config, signals: &mut Signals) -> bool {
    tracing::info!("stopping: waiting for local builds and job runs; a second signal ends them");
    coordinator.drain();
    let unhurried = async {
        tokio::time::sleep(config.drain_delay().0).await;
        coordinator.stop().await
    };
    tokio::select! {
        is_clean = unhurried => is_clean,
        () = signals.next() => {
            coordinator.interrupt();
            coordinator.stop().await
        }
    }
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

fn listen(config: &Config) -> Result<TcpListener> {
    let bind = || {
        let socket =
            if config.listen.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        http::limit_stalled_readers(&socket)?;
        socket.bind(config.listen)?;
        socket.listen(4096)?.into_std()
    };
    bind().map_err(|error| {
        anyhow!("Cannot listen on {}: {error}. Stop what uses it, or set another `listen`.", config.listen)
    })
}

/// The usual soft limit of 1,024 files is too low for many followers.
fn allow_many_connections() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536).max(soft), hard);
    }
}

fn start_logging(format: LogFormat) -> Result<()> {
    let filter = match std::env::var("SOLOIST_LOG") {
        Ok(text) if !text.trim().is_empty() => {
            text.parse().map_err(|error| anyhow!("SOLOIST_LOG: {error}. Write it as info or warn,soloist=debug."))?
        }
        // rmcp reports each agent that leaves during a wait as an error, and the pool each connection that an outage closed.
        _ => Targets::new().with_default(LevelFilter::WARN).with_targets([
            ("soloist", LevelFilter::INFO),
            ("rmcp::service", LevelFilter::OFF),
            ("deadpool", LevelFilter::ERROR),
        ]),
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).with_target(false).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
    Ok(())
}
