//! Calls to PostgreSQL. Each is one routine, one transaction and one round trip, with a time limit.
//!
//! A call that times out is cancelled and its connection is discarded; its outcome is unknown.
//! Nothing is kept on a connection, so a pooler in transaction mode can stand in between.

mod param;
mod schema;
mod target;

use std::{fmt::Write, sync::Arc, time::Duration};

use deadpool_postgres::{Connect, Manager, ManagerConfig, Object, Pool, PoolError};
use futures_util::future::{BoxFuture, poll_fn};
use serde::de::DeserializeOwned;
use tokio::{runtime::Handle, sync::OnceCell, task::JoinHandle, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Config, Row, types::Json};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::{param::Param, schema::routines};
use self::{schema::Schema, target::Target};
use crate::{
    Code, Error, Result, Settings,
    availability::{Availability, StoreError, Stored},
    causes,
    threads::Threads,
};

const POOL_SIZE: usize = 12;
const CHECKOUT_LIMIT: Duration = Duration::from_secs(3);
const CALL_LIMIT: Duration = Duration::from_secs(4);
const SLOW_CALL_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Db {
    server: Arc<Server>,
    reserved: bool,
    limit: Duration,
}

struct Server {
    target: Target,
    schema: Schema,
    migrated: OnceCell<()>,
    pool: Pool,
    reserved: Pool,
    runtime: Handle,
    availability: Availability,
}

impl Db {
    pub fn new(settings: &Settings, routines: &[&[&str]], threads: &Threads) -> Result<Self> {
        let target = Target::parse(&settings.database_url)?;
        let pool = |runtime: &Handle, size: usize| {
            let connector = Connector { target: target.clone(), runtime: runtime.clone() };
            let manager = Manager::from_connect(target.config.clone(), connector, ManagerConfig::default());
            let builder = Pool::builder(manager).max_size(size).queue_mode(deadpool::managed::QueueMode::Lifo);
            builder.build().map_err(|error| Error::new(Code::Internal, error.to_string()))
        };
        let server = Server {
            schema: Schema::new(&settings.namespace, routines),
            migrated: OnceCell::new(),
            pool: pool(&threads.actors.runtime, POOL_SIZE)?,
            reserved: pool(&threads.heartbeat.runtime, 1)?,
            runtime: threads.actors.runtime.clone(),
            availability: Availability::new("postgres"),
            target,
        };
        Ok(Self { server: Arc::new(server), reserved: false, limit: CALL_LIMIT })
    }

    /// The heartbeat's own connection.
    pub fn reserved(&self) -> Self {
        Self { reserved: true, ..self.clone() }
    }

    /// For bulk work.
    pub fn patient(&self) -> Self {
        Self { limit: SLOW_CALL_LIMIT, ..self.clone() }
    }

    pub fn namespace(&self) -> &str {
        &self.server.schema.namespace
    }

    pub fn availability(&self) -> &Availability {
        &self.server.availability
    }

    /// Connects and migrates, unless that is done. `Refused` means that the settings are wrong.
    pub async fn prepare(&self) -> Stored<()> {
        let migrate = async || {
            let script = self.server.schema.script();
            self.patient().on_connection(async |client| client.batch_execute(&script).await).await
        };
        self.server.migrated.get_or_try_init(migrate).await.copied()
    }

    /// The server's version, or what makes it unfit.
    pub async fn inspect(&self) -> Result<String, String> {
        let namespace = self.namespace();
        let read =
            async |client: &Client| client.query_typed_one(include_str!("inspect.sql"), &[namespace.typed()]).await;
        let row = self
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

    pub async fn call(&self, routine: &str, params: &[&dyn Param]) -> Stored<Vec<Row>> {
        if !self.server.migrated.initialized() {
            let prepared = timeout(self.limit, Box::pin(self.prepare())).await;
            prepared
                .map_err(|_| self.availability().timed_out())?
                .map_err(|error| StoreError::NotSent(error.to_string()))?;
        }
        let Schema { namespace, suffix, .. } = &self.server.schema;
        let mut sql = format!(r#"SELECT * FROM "{namespace}".{routine}{suffix}("#);
        for number in 1..=params.len() {
            let _ = write!(sql, "{}${number}", if number > 1 { "," } else { "" });
        }
        sql.push(')');
        let params: Vec<_> = params.iter().map(|param| param.typed()).collect();
        let result = self.on_connection(async |client| client.query_typed(&sql, &params).await).await;
        if let Err(StoreError::Refused(error)) = &result {
            tracing::error!(routine, error, "the database refused a call");
        }
        result
    }

    /// Calls a routine that gives one JSON value a row. Nulls are left out.
    pub async fn list<T: DeserializeOwned>(&self, routine: &str, params: &[&dyn Param]) -> Stored<Vec<T>> {
        self.call(routine, params).await?.iter().filter_map(|row| json(row).transpose()).collect()
    }

    pub async fn first<T: DeserializeOwned>(&self, routine: &str, params: &[&dyn Param]) -> Stored<Option<T>> {
        Ok(self.list(routine, params).await?.into_iter().next())
    }

    pub async fn one<T: DeserializeOwned>(&self, routine: &str, params: &[&dyn Param]) -> Stored<T> {
        self.first(routine, params).await?.ok_or_else(|| StoreError::Refused(format!("{routine} gave no row")))
    }

    /// Passes on the namespace's notifications until the connection ends.
    pub async fn listen(&self, heard: impl Fn(&str)) -> Result<(), Box<dyn std::error::Error>> {
        let Target { config, tls } = &self.server.target;
        let (client, mut connection) = timeout(CHECKOUT_LIMIT, config.connect(tls.clone())).await??;
        let receive = async {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    heard(notification.payload());
                }
            }
            Ok(())
        };
        let listen = format!(r#"LISTEN "{}""#, self.namespace());
        tokio::try_join!(receive, client.batch_execute(&listen))?;
        Ok(())
    }

    async fn on_connection<T>(&self, run: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>) -> Stored<T> {
        let pool = if self.reserved { &self.server.reserved } else { &self.server.pool };
        let client = match timeout(CHECKOUT_LIMIT, pool.get()).await {
            Ok(client) => client.map_err(|error| self.not_connected(&error))?,
            // Every connection is at work, which is no outage.
            Err(_) if pool.status().size == pool.status().max_size => return Err(StoreError::Overloaded),
            Err(_) => return Err(StoreError::NotSent(self.availability().timed_out().to_string())),
        };
        match timeout(self.limit, run(&client)).await {
            Ok(Ok(value)) => {
                self.availability().answered();
                Ok(value)
            }
            Ok(Err(error)) => Err(self.failed(&error, client)),
            Err(_) => {
                let (cancel, tls) = (client.cancel_token(), self.server.target.tls.clone());
                self.server.runtime.spawn(async move { timeout(CALL_LIMIT, cancel.cancel_query(tls)).await });
                self.discard(client);
                Err(self.availability().timed_out())
            }
        }
    }

    fn not_connected(&self, error: &PoolError) -> StoreError {
        let PoolError::Backend(error) = error else { return StoreError::NotSent(error.to_string()) };
        let cause = causes(error);
        self.availability().failed(&cause);
        // A wrong or missing password, a wrong database name, or a certificate that does not check out.
        let class = error.code().map(|code| &code.code()[..2]);
        if matches!(class, Some("28" | "3D")) || cause.contains("certificate") || cause.contains("password missing") {
            return StoreError::Refused(cause);
        }
        StoreError::NotSent(cause)
    }

    fn failed(&self, error: &tokio_postgres::Error, client: Object) -> StoreError {
        // The server's detail can quote a row, and so a caller's data.
        let cause = error.as_db_error().map_or_else(|| causes(error), |error| error.message().to_owned());
        match error.code().map(|code| code.code()) {
            Some("23505" | "40001" | "40P01" | "55P03") => StoreError::Contended,
            // Connection, read-only, resource, shutdown and I/O errors are outages; the rest are not.
            Some(code) if !matches!(&code[..2], "08" | "25" | "53" | "57" | "58") => StoreError::Refused(cause),
            code => {
                self.discard(client);
                self.availability().failed(&cause);
                let rolled_back = code.is_some_and(|code| matches!(&code[..2], "25" | "53"));
                if rolled_back { StoreError::NotSent(cause) } else { StoreError::Unknown(cause) }
            }
        }
    }

    /// The idle connections go too: they lead to the same dead or demoted server.
    fn discard(&self, client: Object) {
        drop(Object::take(client));
        for pool in [&self.server.pool, &self.server.reserved] {
            pool.retain(|_, _| false);
        }
    }
}

/// The JSON value in a row's first column.
pub(crate) fn json<T: DeserializeOwned>(row: &Row) -> Stored<Option<T>> {
    Ok(row.try_get::<_, Option<Json<T>>>(0)?.map(|json| json.0))
}

impl From<tokio_postgres::Error> for StoreError {
    /// For a row that does not decode. Its statement has committed, so this is no refusal.
    fn from(error: tokio_postgres::Error) -> Self {
        tracing::error!(error = causes(&error), "a row could not be read");
        Self::Unknown(causes(&error))
    }
}

/// Makes connections on one runtime, whichever thread asks: a connection dies with its runtime.
struct Connector {
    target: Target,
    runtime: Handle,
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), tokio_postgres::Error>> {
        let Target { config, tls } = self.target.clone();
        let connecting = AbortOnDropHandle::new(self.runtime.spawn(async move {
            let (client, connection) = config.connect(tls).await?;
            Ok((client, tokio::spawn(async move { drop(connection.await) })))
        }));
        Box::pin(async move {
            match connecting.await {
                Ok(connected) => connected,
                // The runtime has halted. The checkout's time limit ends the wait.
                Err(_) => std::future::pending().await,
            }
        })
    }
}
