//! The threads of one coordinator. They end when its last handle is dropped.

use actix::{Arbiter, ArbiterHandle, System};
use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};
use tokio_util::sync::CancellationToken;

use crate::{Code, Error, Result};

/// A thread that can host actors.
#[derive(Clone)]
pub(crate) struct Thread {
    pub arbiter: ArbiterHandle,
    pub runtime: Handle,
}

pub(crate) struct Threads {
    /// Actors, batches and connections.
    pub actors: Thread,
    /// Apart from the rest, so that no load makes a renewal late.
    pub heartbeat: Thread,
    /// Orchestrators, sinks and jobs: code that the user supplies.
    pub work: Handle,
}

impl Threads {
    /// The actors get a new thread, unless an arbiter is `given`.
    pub async fn start(halt: &CancellationToken, given: Option<ArbiterHandle>) -> Result<Self> {
        let work = Builder::new_multi_thread().thread_name("soloist-work").enable_all().build().map_err(failed)?;
        let handle = work.handle().clone();
        let heartbeat = Thread::start("soloist-beat", halt.clone(), move || work.shutdown_background()).await?;
        let actors = match given {
            Some(arbiter) => Thread::join(arbiter, halt.clone()).await?,
            None => Thread::start("soloist-actors", halt.clone(), || ()).await?,
        };
        Ok(Self { actors, heartbeat, work: handle })
    }
}

impl Thread {
    async fn start(name: &str, halt: CancellationToken, then: impl FnOnce() + Send + 'static) -> Result<Self> {
        let (sender, started) = oneshot::channel();
        let body = move || {
            System::new().block_on(Self::host(sender, halt));
            then();
        };
        std::thread::Builder::new().name(name.into()).spawn(body).map_err(failed)?;
        started.await.map_err(failed)
    }

    async fn join(arbiter: ArbiterHandle, halt: CancellationToken) -> Result<Self> {
        let (sender, started) = oneshot::channel();
        arbiter.spawn(async move {
            Self::host(sender, halt).await;
            Arbiter::current().stop();
        });
        started.await.map_err(|_| Error::invalid("The arbiter has stopped. Give a running one."))
    }

    async fn host(started: oneshot::Sender<Self>, halt: CancellationToken) {
        let _ = started.send(Self { arbiter: Arbiter::current(), runtime: Handle::current() });
        halt.cancelled().await;
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("Could not start a thread: {error}. Raise the process's limits."))
}
