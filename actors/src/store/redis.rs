//! The claim on a window that replicas share in Redis. Alerts and jobs both use it.
//!
//! A claim is brief at first, and holds for the whole window once the work is on record. Every key
//! has an expiry. An error is never a refusal, and no call takes longer than [`STORE_LIMIT`].

use std::{sync::Arc, time::Duration};

use deadpool_redis::{
    Connection, Manager, Pool,
    redis::{self, AsyncConnectionConfig, Cmd, Value},
};
use tokio::{runtime::Handle, time::timeout};
use uuid::Uuid;

use super::{Availability, Batch, Batcher, IfLocked, StoreError, Stored};
use crate::value::{Error, Result, Settings};

/// How long a caller in a hurry waits for a store.
pub(crate) const STORE_LIMIT: Duration = Duration::from_millis(1500);
/// How long a claim lasts without renewal.
pub(crate) const BRIEF_CLAIM: Duration = Duration::from_secs(3);
const HELD: &str = "held";
/// Sets the expiry of a key that still bears the token. An expiry of 0 deletes it.
const IF_OURS: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WindowState {
    /// It is the caller's to take.
    Free,
    /// A rival is at work and may yet fail.
    Pending,
    /// The window's work is done.
    Held,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holding {
    Always,
    /// After a claim. If the key is gone, a resolve came in between, and must not be undone.
    UnlessForgotten,
}

#[derive(Clone)]
pub(crate) struct Redis {
    prefix: String,
    server: Option<(Batcher<Commands>, Arc<Availability>)>,
}

impl Redis {
    pub fn new(settings: &Settings, runtime: &Handle) -> Result<Self> {
        let connect = |url: &String| {
            let config = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
            let pool = Manager::new_with_config(url.trim(), config)
                .ok()
                .and_then(|m| Pool::builder(m).max_size(2).build().ok());
            let pool = pool.ok_or_else(|| {
                Error::invalid("redis_url is not a Redis URL. Write it as redis://[USER:PASSWORD@]HOST:PORT, or rediss:// for TLS.")
            })?;
            let availability = Arc::new(Availability::new("redis"));
            Result::<_>::Ok((
                Batcher::start(Commands { pool, availability: availability.clone() }, runtime),
                availability,
            ))
        };
        Ok(Self { prefix: settings.namespace.clone(), server: settings.redis_url.as_ref().map(connect).transpose()? })
    }

    /// None when no Redis is configured.
    pub fn availability(&self) -> Option<&Availability> {
        self.server.as_ref().map(|(_, availability)| &**availability)
    }

    /// Set if absent, with expiry, in one operation. Tells whether the key was absent.
    pub async fn try_claim(&self, key: &str, token: Uuid) -> Stored<bool> {
        let set = self.within_limit(|| self.set(key, token.as_bytes(), BRIEF_CLAIM).arg("NX").take()).await?;
        Ok(set != Value::Nil)
    }

    /// Like [`try_claim`](Self::try_claim), and tells what stands in the way.
    pub async fn claim(&self, key: &str, token: Uuid) -> Stored<WindowState> {
        if self.try_claim(key, token).await? {
            return Ok(WindowState::Free);
        }
        Ok(match self.within_limit(|| redis::cmd("GET").arg(self.key(key)).take()).await? {
            Value::BulkString(value) if value == token.as_bytes() => WindowState::Free,
            Value::BulkString(value) if value == HELD.as_bytes() => WindowState::Held,
            _ => WindowState::Pending,
        })
    }

    pub async fn renew(&self, key: &str, token: Uuid) {
        self.expire_ours(key, token, BRIEF_CLAIM).await;
    }

    pub async fn release(&self, key: &str, token: Uuid) {
        self.expire_ours(key, token, Duration::ZERO).await;
    }

    /// Holds the key for the rest of its window, whoever had it. Nobody waits for this: the brief
    /// claim covers the meantime, and this replica's later commands come after it.
    pub fn hold(&self, key: &str, rest: Duration, holding: Holding) {
        let condition = (holding == Holding::UnlessForgotten).then_some("XX");
        if let Some((commands, _)) = self.unless_silent() {
            drop(commands.call(self.set(key, HELD.as_bytes(), rest).arg(condition).take()));
        }
    }

    pub async fn forget(&self, keys: impl Iterator<Item = String>) {
        let _ = self
            .within_limit(|| redis::cmd("DEL").arg(keys.map(|key| self.key(&key)).collect::<Vec<_>>()).take())
            .await;
    }

    /// Finds out whether Redis takes writes, also while it is being skipped.
    pub async fn probe(&self) {
        if let Some((commands, availability)) = &self.server
            && commands.call(self.set("probe", b"", BRIEF_CLAIM)).await.is_ok()
        {
            availability.took_write(true);
        }
    }

    async fn expire_ours(&self, key: &str, token: Uuid, expiry: Duration) {
        let millis = expiry.as_millis() as u64;
        let _ = self
            .within_limit(|| {
                redis::cmd("EVAL").arg(IF_OURS).arg(1).arg(self.key(key)).arg(&token.as_bytes()[..]).arg(millis).take()
            })
            .await;
    }

    fn key(&self, key: &str) -> String {
        [&self.prefix, ":", key].concat()
    }

    fn set(&self, key: &str, value: &[u8], expiry: Duration) -> Cmd {
        redis::cmd("SET").arg(self.key(key)).arg(value).arg("PX").arg((expiry.as_millis() as u64).max(1)).take()
    }

    fn unless_silent(&self) -> Option<&(Batcher<Commands>, Arc<Availability>)> {
        self.server.as_ref().filter(|(_, availability)| !availability.is_silent())
    }

    async fn within_limit(&self, command: impl FnOnce() -> Cmd) -> Stored<Value> {
        let Some((commands, availability)) = self.unless_silent() else {
            return Err(StoreError::NotSent(String::new()));
        };
        timeout(STORE_LIMIT, commands.call(command())).await.unwrap_or_else(|_| Err(availability.fell_silent()))
    }
}

struct Commands {
    pool: Pool,
    availability: Arc<Availability>,
}

impl Batch for Commands {
    type Item = Cmd;
    type Reply = Value;

    async fn run(&self, commands: &[Cmd], _: IfLocked) -> Stored<Vec<Value>> {
        let mut pipeline = redis::Pipeline::with_capacity(commands.len());
        for command in commands {
            pipeline.add_command(command.clone());
        }
        let mut used = None;
        let send = async {
            let connection = used.insert(self.pool.get().await.map_err(|error| error.to_string())?);
            pipeline.query_async::<Vec<Value>>(connection).await.map_err(|error| error.to_string())
        };
        let error = match timeout(STORE_LIMIT, send).await {
            Ok(Ok(values)) => return Ok(values),
            Ok(Err(cause)) => {
                self.availability.failed(&cause);
                StoreError::Unknown(cause)
            }
            Err(_) => self.availability.fell_silent(),
        };
        // After a failover the connection can lead to a read-only replica.
        drop(used.map(Connection::take));
        Err(error)
    }
}
