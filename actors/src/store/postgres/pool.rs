//! A pool that lends only idle connections, and makes do with fewer when the server allows no more.

use std::{sync::Arc, time::Duration};

use deadpool::managed::QueueMode;
use deadpool_postgres::{Connect, Manager, ManagerConfig, Object, PoolError};
use futures_util::future::BoxFuture;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinHandle,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_postgres::{Client, Config};
use tokio_util::task::AbortOnDropHandle;

use super::{failure::is_at_max_connections, target::Target};

/// How long the pool stays one smaller after the server has refused a connection.
const SHRUNK_FOR: Duration = Duration::from_secs(5);
const CANCEL_LIMIT: Duration = Duration::from_secs(1);
/// A cancel is a signal, and one that comes late would hit the next statement.
const AFTER_CANCEL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    permits: Arc<Semaphore>,
    target: Arc<Target>,
    runtime: Handle,
}

/// A connection and its place in the pool.
pub(super) struct Borrowed {
    pub client: Object,
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(target: Arc<Target>, runtime: Handle, size: usize) -> Self {
        let connector = Connector { target: target.clone(), runtime: runtime.clone() };
        let manager = Manager::from_connect(Config::new(), connector, ManagerConfig::default());
        let builder = deadpool_postgres::Pool::builder(manager).max_size(size).queue_mode(QueueMode::Lifo);
        let connections = builder.build().expect("a pool without timeouts needs no runtime");
        Self { connections, permits: Arc::new(Semaphore::new(size)), target, runtime }
    }

    pub async fn borrow(&self) -> Result<Borrowed, PoolError> {
        loop {
            let permit = self.permits.clone().acquire_owned().await.map_err(|_| PoolError::Closed)?;
            match self.connections.get().await {
                Err(PoolError::Backend(error))
                    if is_at_max_connections(&error) && self.connections.status().size > 0 =>
                {
                    self.runtime.spawn(async move {
                        sleep(SHRUNK_FOR).await;
                        drop(permit);
                    });
                }
                result => return result.map(|client| Borrowed { client, _permit: permit }),
            }
        }
    }

    /// Whether a caller has to wait for a connection that is at work.
    pub fn is_busy(&self) -> bool {
        self.permits.available_permits() == 0 && self.connections.status().size > 0
    }

    /// Takes back a connection whose statement may still run, and lends it again only once that has ended.
    /// The statement is cancelled at `deadline`. The connection is kept if it can be, since the server may allow no new one.
    pub fn take_back_busy(&self, borrowed: Borrowed, deadline: Instant) {
        let this = self.clone();
        self.runtime.spawn(async move {
            let client = &borrowed.client;
            let cancel = async {
                client.cancel_token().cancel_query(this.target.tls.clone()).await?;
                client.check_connection().await?;
                sleep(AFTER_CANCEL).await;
                Ok::<_, tokio_postgres::Error>(())
            };
            // The check is answered after the statement that is ahead of it.
            if !matches!(timeout_at(deadline, client.check_connection()).await, Ok(Ok(())))
                && !matches!(timeout(CANCEL_LIMIT, cancel).await, Ok(Ok(())))
            {
                borrowed.close();
                this.close_idle();
            }
        });
    }

    /// For when they all lead to a server that is frozen or demoted.
    pub fn close_idle(&self) {
        self.connections.retain(|_, _| false);
    }
}

impl Borrowed {
    pub fn close(self) {
        drop(Object::take(self.client));
    }
}

/// Makes connections on one runtime, whichever thread asks: a connection dies with its runtime.
struct Connector {
    target: Arc<Target>,
    runtime: Handle,
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), tokio_postgres::Error>> {
        let target = self.target.clone();
        let connecting = AbortOnDropHandle::new(self.runtime.spawn(async move {
            let (client, connection) = target.connect().await?;
            Ok((client, tokio::spawn(async move { drop(connection.await) })))
        }));
        Box::pin(async move {
            match connecting.await {
                Ok(connected) => connected,
                // The runtime has halted. The caller's time limit ends the wait.
                Err(_) => std::future::pending().await,
            }
        })
    }
}
