//! The threads of one coordinator. They end when its last handle is dropped.

use std::sync::Arc;

use actix::{Arbiter, ArbiterHandle, System};
use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};
use tokio_util::sync::CancellationToken;

use super::Forwarder;
use crate::value::{Code, Error, Result};

/// A thread that can host actors.
#[derive(Clone)]
pub(crate) struct Thread {
    pub arbiter: ArbiterHandle,
    pub runtime: Handle,
}

pub(crate) struct Threads {
    /// Actors, batches and connections. On a caller's thread they are faster, but there a costly request would look like
    /// a silent store, and alerts would repeat.
    pub actors: Thread,
    pub to_actors: Arc<Forwarder>,
    /// Apart from the rest, so that no load makes a renewal late.
    pub heartbeat: Thread,
    /// Orchestrators, sinks and jobs: code that the user supplies. On a single thread, one blocking call would stall all.
    pub work: Handle,
}

impl Threads {
    pub async fn start(halt: &CancellationToken) -> Result<Self> {
        let work = Builder::new_multi_thread().thread_name("soloist-work").enable_all().build().map_err(failed)?;
        let handle = work.handle().clone();
        let actors = Thread::start("soloist-actors", halt.clone(), move || work.shutdown_background()).await?;
        Ok(Self {
            to_actors: Forwarder::new(actors.arbiter.clone()),
            actors,
            heartbeat: Thread::start("soloist-beat", halt.clone(), || ()).await?,
            work: handle,
        })
    }
}

impl Thread {
    async fn start(name: &str, halt: CancellationToken, then: impl FnOnce() + Send + 'static) -> Result<Self> {
        let (sender, started) = oneshot::channel();
        let body = move || {
            System::new().block_on(async move {
                let _ = sender.send(Self { arbiter: Arbiter::current(), runtime: Handle::current() });
                halt.cancelled().await;
            });
            then();
        };
        std::thread::Builder::new().name(name.into()).spawn(body).map_err(failed)?;
        started.await.map_err(failed)
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("Could not start a thread: {error}. Raise the process's limits."))
}
