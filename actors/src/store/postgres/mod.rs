//! Calls to PostgreSQL. Each is one function, one transaction and one round trip, with a time limit.
//!
//! A call that times out is cancelled, and its outcome is unknown. Only a few calls at a time wait
//! for a lock, so a locked row takes no connections from the rest. Nothing is kept on a connection,
//! so a pooler in transaction mode can stand in between. Prepared statements would gain up to 11%, but some poolers
//! would then run another client's statement.

mod call;
mod clock;
mod failure;
mod options;
mod param;
mod pool;
mod schema;
mod target;
mod tls;

use std::{
    fmt::Write,
    mem::DropGuard,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use deadpool_postgres::PoolError;
use futures_util::future::{join3, poll_fn};
use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_postgres::{
    AsyncMessage, Client, Row,
    types::{ToSql, Type},
};

pub(crate) use self::{
    call::{Arguments, Rows, call},
    clock::Clock,
    param::Param,
    schema::functions,
};
use self::{
    failure::Failure,
    pool::{Borrowed, Pool},
    schema::Schema,
    target::Target,
};
use super::{Availability, StoreError, Stored};
use crate::{
    runtime::Threads,
    value::{Result, Settings, causes},
};

const POOL_SIZE: usize = 12;
const CHECKOUT_LIMIT: Duration = Duration::from_secs(3);
const CALL_LIMIT: Duration = Duration::from_secs(4);
const SLOW_CALL_LIMIT: Duration = Duration::from_secs(60);
/// Long enough for a rival's commit, and too short for other callers to notice.
const BRIEF_LOCK_WAIT: &str = "20ms";
const LONG_LOCK_WAIT: &str = "1s";
/// How many of the pool's connections may wait long for a lock, and how long a call may keep trying.
const LOCK_WAITERS: usize = 4;
const LOCKED_LIMIT: Duration = Duration::from_secs(2);
const LISTENER_CHECK_EVERY: Duration = Duration::from_secs(5);

/// What a call does about a row that stays locked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfLocked {
    Wait,
    /// Give [`StoreError::Locked`] at once, since others wait for this call.
    Fail,
}

#[derive(Clone)]
pub(crate) struct Db {
    server: Arc<Server>,
    reserved: bool,
    /// Only then does a failed login or a missing grant mean wrong settings. Later it is an outage, as while a
    /// password is rotated, and callers must keep what they could not store.
    sets_up: bool,
    if_locked: IfLocked,
    limit: Duration,
}

struct Server {
    target: Arc<Target>,
    schema: Schema,
    installed: AtomicBool,
    was_installed: AtomicBool,
    installing: Mutex<()>,
    /// Whether a session has had another default than read committed.
    must_set_isolation: AtomicBool,
    pool: Pool,
    reserved: Pool,
    lock_waiters: Semaphore,
    availability: Availability,
    clock: Clock,
}

impl Db {
    pub fn new(settings: &Settings, functions: &[&[&str]], threads: &Threads) -> Result<Self> {
        let target = Arc::new(Target::new(settings)?);
        let server = Server {
            schema: Schema::new(&settings.namespace, functions),
            installed: AtomicBool::new(false),
            was_installed: AtomicBool::new(false),
            installing: Mutex::new(()),
            must_set_isolation: AtomicBool::new(false),
            pool: Pool::new(target.clone(), threads.actors.runtime.clone(), POOL_SIZE),
            reserved: Pool::new(target.clone(), threads.heartbeat.runtime.clone(), 1),
            lock_waiters: Semaphore::new(LOCK_WAITERS),
            availability: Availability::new("postgres"),
            clock: Clock::default(),
            target,
        };
        Ok(Self {
            server: Arc::new(server),
            reserved: false,
            sets_up: false,
            if_locked: IfLocked::Wait,
            limit: CALL_LIMIT,
        })
    }

    /// The heartbeat's own connection.
    pub fn reserved(&self) -> Self {
        Self { reserved: true, ..self.clone() }
    }

    /// For bulk work.
    pub fn patient(&self) -> Self {
        Self { limit: SLOW_CALL_LIMIT, ..self.clone() }
    }

    fn for_setup(&self) -> Self {
        Self { sets_up: true, ..self.patient() }
    }

    pub fn if_locked(&self, if_locked: IfLocked) -> Self {
        Self { if_locked, ..self.clone() }
    }

    pub fn namespace(&self) -> &str {
        &self.server.schema.namespace
    }

    /// The end of the names of this build's functions.
    pub fn version(&self) -> &str {
        &self.server.schema.suffix
    }

    pub fn availability(&self) -> &Availability {
        &self.server.availability
    }

    pub fn clock(&self) -> &Clock {
        &self.server.clock
    }

    /// Connects and migrates, unless that is done. `Refused` means that the settings are wrong.
    pub async fn prepare(&self) -> Stored<()> {
        let _turn = self.server.installing.lock().await;
        if !self.server.installed.load(SeqCst) {
            let script = self.server.schema.script(self.server.was_installed.load(SeqCst));
            self.for_setup().on_connection(async |client| client.batch_execute(&script).await).await?;
            self.server.installed.store(true, SeqCst);
            self.server.was_installed.store(true, SeqCst);
        }
        Ok(())
    }

    /// The server's version, or what makes it unfit.
    pub async fn inspect(&self) -> Result<String, String> {
        let namespace = self.namespace();
        let read =
            async |client: &Client| client.query_typed_one(include_str!("inspect.sql"), &[namespace.typed()]).await;
        let row = self
            .for_setup()
            .on_connection(read)
            .await
            .map_err(|error| format!("{error}. Check database_url, and that PostgreSQL is running."))?;
        let needs = [
            ("recent", "It is too old. Use PostgreSQL 14 or later."),
            ("unicode", "The database is not in UTF8. Create one with ENCODING 'UTF8'."),
            ("durable", "A crash could lose claims. Turn fsync and synchronous_commit on."),
            (
                "may_create",
                "The role may not create the namespace's tables. Grant it CREATE on the database or the schema.",
            ),
        ];
        match needs.iter().find(|(need, _)| !row.try_get(need).unwrap_or(false)) {
            Some((_, advice)) => Err((*advice).to_owned()),
            None => Ok(format!("PostgreSQL {}", row.try_get("version").unwrap_or(""))),
        }
    }

    /// Use it through [`call!`].
    pub async fn call(&self, function: &str, arguments: Arguments<'_>) -> Stored<Rows> {
        match self.attempt(function, arguments, if self.reserved { LONG_LOCK_WAIT } else { BRIEF_LOCK_WAIT }).await {
            Err(StoreError::Locked) if self.if_locked == IfLocked::Wait => {
                Box::pin(self.wait_for_lock(function, arguments)).await
            }
            result => result,
        }
    }

    async fn wait_for_lock(&self, function: &str, arguments: Arguments<'_>) -> Stored<Rows> {
        let (waiters, until) = (&self.server.lock_waiters, Instant::now() + LOCKED_LIMIT);
        while Instant::now() < until {
            // When calls queue for a turn, each is brief, so that those whose lock is free by now get through.
            let wait = if waiters.available_permits() > 1 { LONG_LOCK_WAIT } else { BRIEF_LOCK_WAIT };
            let Ok(_turn) = timeout_at(until, waiters.acquire()).await else { break };
            match self.attempt(function, arguments, wait).await {
                Err(StoreError::Locked) => {}
                result => return result,
            }
        }
        Err(StoreError::Contended)
    }

    async fn attempt(&self, function: &str, arguments: Arguments<'_>, lock_wait: &str) -> Stored<Rows> {
        if !self.server.installed.load(SeqCst) {
            let prepared = timeout(self.limit, Box::pin(self.prepare())).await;
            prepared
                .map_err(|_| self.availability().timed_out())?
                .map_err(|error| StoreError::NotSent(error.to_string()))?;
        }
        let Schema { namespace, suffix, .. } = &self.server.schema;
        let mut sql = format!(r#"SELECT * FROM "{namespace}".{function}{suffix}("#);
        for (number, (name, _)) in (1..).zip(arguments) {
            let _ = write!(sql, "{}p_{name}=>${number}", if number > 1 { "," } else { "" });
        }
        // A condition that names no column is checked before the function runs, in the same transaction.
        // It is too late there to change the isolation level, so asking for one fails unless it is in force.
        let _ = write!(
            sql,
            ") WHERE (SELECT pg_catalog.set_config('lock_timeout', '{lock_wait}', true) \
             || pg_catalog.set_config('transaction_isolation', 'read committed', true) IS NOT NULL)"
        );
        let params: Vec<_> = arguments.iter().map(|(_, value)| value.typed()).collect();
        let result = self.on_connection(async |client| self.read_committed(client, &sql, &params).await).await;
        if let Err(StoreError::Refused(error)) = &result {
            tracing::error!(function, error, "the database refused a call");
        }
        result.map(Rows)
    }

    /// Functions rely on seeing what was committed while they waited for a lock, whatever the server's default is.
    /// A pooler may refuse a start-up option and does not keep a `SET`, so the level is set for each transaction.
    async fn read_committed(
        &self,
        client: &Client,
        sql: &str,
        params: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        if !self.server.must_set_isolation.load(SeqCst) {
            match client.query_typed(sql, params).await {
                Err(error) if failure::is_at_other_isolation(&error) => {
                    self.server.must_set_isolation.store(true, SeqCst)
                }
                result => return result,
            }
        }
        // All three are sent at the first poll, in this order. So it is still one round trip, and a call that is
        // dropped leaves no transaction open. After an error, COMMIT rolls back.
        let begin = client.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED");
        let all = join3(begin, client.query_typed(sql, params), client.batch_execute("COMMIT"));
        match Box::pin(all).await {
            (_, Ok(rows), committed) => committed.map(|()| rows),
            (begun, Err(error), _) => begun.and(Err(error)),
        }
    }

    /// Passes on the namespace's notifications until the connection ends or freezes.
    pub async fn listen(&self, heard: impl Fn(&str)) -> Result<!, Box<dyn std::error::Error>> {
        let (client, mut connection) = timeout(CHECKOUT_LIMIT, self.server.target.connect()).await??;
        let receive = async {
            loop {
                let message = poll_fn(|cx| connection.poll_message(cx)).await.ok_or("the connection ended")?;
                if let AsyncMessage::Notification(notification) = message? {
                    heard(notification.payload());
                }
            }
        };
        let check = async {
            loop {
                timeout(CALL_LIMIT, client.batch_execute(&format!(r#"LISTEN "{}""#, self.namespace()))).await??;
                sleep(LISTENER_CHECK_EVERY).await;
            }
        };
        tokio::select! {
            ended = receive => ended,
            ended = check => ended,
        }
    }

    async fn on_connection<T>(&self, run: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>) -> Stored<T> {
        let (pool, borrowed) = self.borrow().await?;
        let deadline = Instant::now() + self.limit;
        // For a call that times out, and for one whose caller has gone.
        let busy = DropGuard::new(borrowed, |borrowed| pool.take_back_busy(borrowed, deadline));
        let Ok(result) = timeout_at(deadline, run(&busy.client)).await else {
            // The heartbeat waits for no row, so its timeout counts even while reads are answered.
            return Err(if self.reserved {
                self.availability().fell_silent()
            } else {
                self.availability().timed_out()
            });
        };
        let borrowed = DropGuard::dismiss(busy);
        self.availability().answered();
        result.map_err(|error| self.failed(&error, borrowed))
    }

    async fn borrow(&self) -> Stored<(&Pool, Borrowed)> {
        let Server { pool, reserved, target, availability, .. } = &*self.server;
        let connect = async {
            // The server may allow no new connection, and leases matter most.
            if self.reserved
                && let Ok(borrowed) = reserved.borrow().await
            {
                return Ok((reserved, borrowed));
            }
            pool.borrow().await.map(|borrowed| (pool, borrowed))
        };
        let limit = CHECKOUT_LIMIT + if self.limit == SLOW_CALL_LIMIT { target.search_time() } else { Duration::ZERO };
        match timeout(limit, connect).await {
            Ok(Ok(borrowed)) => Ok(borrowed),
            Ok(Err(PoolError::Backend(error))) => {
                let cause = causes(&error);
                availability.failed(&cause);
                Err(if self.sets_up && failure::refuses_login(&error) {
                    StoreError::Refused(cause)
                } else {
                    StoreError::NotSent(cause)
                })
            }
            Ok(Err(error)) => Err(StoreError::NotSent(error.to_string())),
            // Every connection is at work, which is no outage.
            Err(_) if !self.reserved && pool.is_busy() && availability.outage().is_none() => {
                Err(StoreError::Overloaded)
            }
            Err(_) => Err(StoreError::NotSent(availability.timed_out().to_string())),
        }
    }

    fn failed(&self, error: &tokio_postgres::Error, borrowed: Borrowed) -> StoreError {
        let (cause, availability) = (failure::cause(error), self.availability());
        match failure::classify(error) {
            Failure::Locked => return StoreError::Locked,
            Failure::Conflict => return StoreError::Contended,
            Failure::Refused => return StoreError::Refused(cause),
            // Nothing is installed, since new tables would be in the way of those that a restore brings.
            Failure::Missing => {
                availability.failed(&cause);
                if self.sets_up {
                    return StoreError::Refused(cause);
                }
            }
            Failure::NoFunction => {
                tracing::warn!(cause, "installing the functions again");
                self.server.installed.store(false, SeqCst);
            }
            Failure::NoSpace => availability.ran_out_of_space(&cause),
            Failure::Exhausted => availability.failed(&cause),
            Failure::ReadOnly => {
                borrowed.close();
                self.server.pool.close_idle();
                availability.failed(&cause);
            }
            Failure::Broken => {
                borrowed.close();
                availability.failed(&cause);
                return StoreError::Unknown(cause);
            }
        }
        StoreError::NotSent(cause)
    }
}
