//! Finds the primary among the hosts of `database_url`, and logs in.

use std::{mem::DropGuard, net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use postgres_openssl::TlsStream;
use tokio::{net::lookup_host, time::timeout};
use tokio_postgres::{
    Client, Config, Connection, Socket,
    config::{ChannelBinding, SslMode, SslNegotiation, TargetSessionAttrs},
};

use super::{
    failure::{is_at_max_connections, refuses_login},
    options::{FORM, Options},
    tls::Tls,
};
use crate::value::{Error, Result, Settings};

/// For a whole login, when there is another address to try.
const LOGIN_LIMIT: Duration = Duration::from_secs(2);

type Connected = Result<(Client, Connection<Socket, TlsStream<Socket>>), tokio_postgres::Error>;

#[derive(Clone, PartialEq)]
struct Host {
    /// A name, an IP address, or the folder of a socket.
    name: String,
    address: Option<IpAddr>,
    port: u16,
}

/// Where and how to connect.
pub(super) struct Target {
    pub tls: Tls,
    options: Arc<Options>,
    /// All but the host.
    config: Config,
    hosts: Vec<Host>,
    /// These are tried last, the latest to fail at the very end, so a frozen host delays only one login.
    failed: Mutex<Vec<Host>>,
}

impl Target {
    pub fn new(settings: &Settings) -> Result<Self> {
        let options = Arc::new(Options::parse(&settings.database_url, &settings.database_environment)?);
        let tls = Tls::new(options.clone()).map_err(|error| Error::invalid(format!("database_url: {error}")))?;
        Ok(Self { config: config(&options)?, hosts: hosts(&options)?, failed: Mutex::default(), options, tls })
    }

    /// How long it can take to pass over the hosts that do not answer.
    pub fn search_time(&self) -> Duration {
        LOGIN_LIMIT * self.hosts.len() as u32
    }

    /// The last address has no time limit, unless another was full: the caller sets one.
    pub async fn connect(&self) -> Connected {
        let mut hosts = join_all(self.hosts.iter().map(Host::resolve)).await.concat();
        if self.options.get("load_balance_hosts") == Some("random") {
            fastrand::shuffle(&mut hosts);
        }
        {
            let mut failed = self.failed.lock();
            failed.retain(|host| hosts.contains(host));
            hosts.sort_by_key(|host| failed.iter().position(|failed| failed == host));
        }
        let (last, others) = hosts.split_last().expect("there is at least one host");
        // A host that is full may be the primary. Its error comes before any other, since it tells the pool to make do
        // with the connections that it has, where another would begin an outage.
        let mut full = None;
        for host in others {
            match timeout(LOGIN_LIMIT, self.log_in(host)).await {
                Ok(Err(error)) if is_at_max_connections(&error) => full = Some(error),
                Ok(Err(error)) if refuses_login(&error) => return Err(full.unwrap_or(error)),
                Ok(Ok(connected)) => return Ok(connected),
                Ok(Err(_)) | Err(_) => {}
            }
        }
        let Some(full) = full else { return self.log_in(last).await };
        timeout(LOGIN_LIMIT, self.log_in(last)).await.ok().and_then(Result::ok).ok_or(full)
    }

    async fn log_in(&self, host: &Host) -> Connected {
        let forget = || self.failed.lock().retain(|failed| failed != host);
        // A login that is dropped for taking too long has failed too.
        let failure = DropGuard::new((), |()| {
            forget();
            self.failed.lock().push(host.clone());
        });
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        if let Some(password) =
            self.options.password(if host.is_socket() { "localhost" } else { &host.name }, host.port)
        {
            config.password(password);
        }
        let attempts = if host.is_socket() { &[SslMode::Disable] } else { self.tls.attempts() };
        let mut result = config.ssl_mode(attempts[0]).connect(self.tls.clone()).await;
        if let (Err(error), Some(mode)) = (&result, attempts.get(1))
            && (refuses_login(error) || error.to_string().contains("TLS"))
            && let Ok(connected) = config.ssl_mode(*mode).connect(self.tls.clone()).await
        {
            result = Ok(connected);
        }
        if result.is_ok() {
            DropGuard::dismiss(failure);
            forget();
        }
        result
    }
}

impl Host {
    fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }

    /// One for each of its addresses. A name that does not resolve stays, and its login gives the error.
    async fn resolve(&self) -> Vec<Self> {
        let mut found = Vec::new();
        if self.address.is_none()
            && !self.is_socket()
            && let Ok(Ok(addresses)) = timeout(LOGIN_LIMIT, lookup_host((self.name.as_str(), self.port))).await
        {
            found.extend(addresses.map(|address| Self { address: Some(address.ip()), ..self.clone() }));
        }
        if found.is_empty() { vec![self.clone()] } else { found }
    }
}

fn hosts(options: &Options) -> Result<Vec<Host>> {
    let (addresses, ports) = (options.list("hostaddr"), options.list("port"));
    let names = if options.get("host").is_some() { options.list("host") } else { addresses.clone() };
    let bad = |what: &str| Error::invalid(format!("database_url {what}. {FORM}"));
    if names.is_empty() || names.contains(&"") {
        return Err(bad("names no host"));
    }
    if ![0, names.len()].contains(&addresses.len()) || ![0, 1, names.len()].contains(&ports.len()) {
        return Err(bad("needs one port, and any hostaddr, for each host"));
    }
    let host = |(at, name): (usize, &&str)| {
        let port = ports.get(at).or(ports.first()).filter(|port| !port.is_empty());
        let address = addresses.get(at).filter(|address| !address.is_empty());
        Ok(Host {
            name: (*name).to_owned(),
            address: address
                .map(|text| text.parse())
                .transpose()
                .map_err(|_| bad("has a hostaddr that is no IP address"))?,
            port: port.map_or(Ok(5432), |port| port.parse()).map_err(|_| bad("has a port that is no number"))?,
        })
    };
    names.iter().enumerate().map(host).collect()
}

fn config(options: &Options) -> Result<Config> {
    // For libpq, 0 or less means the default.
    let positive =
        |key: &str| Ok::<_, Error>(options.number::<i32>(key)?.filter(|number| *number > 0).map(i32::unsigned_abs));
    let seconds =
        |key: &str, default: u32| positive(key).map(|given| Duration::from_secs(given.unwrap_or(default).into()));
    let mut config = Config::new();
    config
        .application_name(
            options.get("application_name").or(options.get("fallback_application_name")).unwrap_or("soloist"),
        )
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .keepalives(options.get("keepalives") != Some("0"))
        .keepalives_idle(seconds("keepalives_idle", 15)?)
        .keepalives_interval(seconds("keepalives_interval", 5)?)
        .tcp_user_timeout(Duration::from_millis(positive("tcp_user_timeout")?.unwrap_or(30_000).into()))
        .channel_binding(match options.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            Some("require") => ChannelBinding::Require,
            _ => ChannelBinding::Prefer,
        });
    // Here 0 or less means no limit. That of the call still holds.
    if options.number::<i32>("connect_timeout")?.is_none_or(|given| given > 0) {
        config.connect_timeout(seconds("connect_timeout", 2)?);
    }
    if let Some(count) = positive("keepalives_count")?.or(positive("keepalives_retries")?) {
        config.keepalives_retries(count);
    }
    if options.get("sslnegotiation") == Some("direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    if let Some(user) = options.get("user") {
        config.user(user);
    }
    if let Some(dbname) = options.get("dbname") {
        config.dbname(dbname);
    }
    if let Some(settings) = options.get("options") {
        config.options(settings);
    }
    Ok(config)
}
