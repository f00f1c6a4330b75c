//! The config file and the environment variables that override it.

mod access;
mod assemble;
mod environment;
mod secrets;
mod sections;
mod values;

use std::{
    io::ErrorKind,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use soloist_actors::Period;

pub use self::{
    access::Token,
    environment::read_secret_file,
    values::{Address, LogFormat, Secret},
};
use self::{
    sections::{Alerts, Job, Publish, Reconcile, Sink},
    values::choice,
};

pub const DEFAULT_FILE: &str = "soloist.toml";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "values::socket_address")]
    pub listen: SocketAddr,
    public_url: Option<Address>,
    pub database_url: Option<Secret>,
    #[serde(deserialize_with = "values::unless_empty")]
    pub redis_url: Option<Secret>,
    pub namespace: String,
    data_dir: Option<PathBuf>,
    standalone: bool,
    replica_name: Option<String>,
    #[serde(deserialize_with = "choice")]
    pub log_format: LogFormat,
    retention: Option<Period>,
    drain: Option<Period>,
    drain_delay: Option<Period>,
    max_requests: Option<u32>,
    job_heartbeat: Option<Period>,
    job_lease: Option<Period>,
    pub publish: Option<Publish>,
    alerts: Alerts,
    sinks: Vec<Sink>,
    reconcile: Option<Reconcile>,
    jobs: Vec<Job>,
    pub tokens: Vec<Token>,
    pub cors_origins: Vec<crate::http::Origin>,
    /// The config file's folder. Commands run in it, and relative paths start from it.
    #[serde(skip)]
    folder: PathBuf,
    /// `SOLOIST_*` variables that fit no key.
    #[serde(skip)]
    pub ignored: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7654).into(),
            public_url: None,
            database_url: None,
            redis_url: None,
            namespace: "soloist".into(),
            data_dir: None,
            standalone: false,
            replica_name: None,
            log_format: LogFormat::Text,
            retention: None,
            drain: None,
            drain_delay: None,
            max_requests: None,
            job_heartbeat: None,
            job_lease: None,
            publish: None,
            alerts: Alerts::default(),
            sinks: Vec::new(),
            reconcile: None,
            jobs: Vec::new(),
            tokens: Vec::new(),
            cors_origins: Vec::new(),
            folder: PathBuf::new(),
            ignored: Vec::new(),
        }
    }
}

impl Config {
    /// Only the default file may be missing.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let path = std::path::absolute(file.unwrap_or(Path::new(DEFAULT_FILE)))?;
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && file.is_none() => String::new(),
            read => read.map_err(|error| {
                anyhow!("Cannot read {}: {error}. Name a UTF-8 text file; `soloist init` writes one.", path.display())
            })?,
        };
        let variables = environment::variables()?.into_iter();
        let mut config =
            Self::parse(&text, variables).with_context(|| format!("In {} or the environment", path.display()))?;
        config.folder = path.parent().unwrap_or(&path).to_owned();
        Ok(config)
    }

    fn parse(text: &str, variables: impl Iterator<Item = (String, String)>) -> Result<Self> {
        // The parser's own report quotes the line, which can hold a secret.
        let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let line =
                text.bytes().take(error.span().unwrap_or_default().start).filter(|byte| *byte == b'\n').count() + 1;
            anyhow!(
                "line {line} is not valid TOML: {}. Write key = \"value\", with straight quotes.",
                error.message().trim()
            )
        })?;
        let ignored = environment::apply(&mut table, variables)?;
        let mut config: Self = serde_path_to_error::deserialize(table)
            .map_err(|error| anyhow!("{}: {}", error.path(), crate::wording::plain(error.inner().message())))?;
        config.ignored = ignored;
        access::check(&config.tokens)?;
        if !config.cors_origins.is_empty() && config.tokens.is_empty() {
            bail!("cors_origins needs tokens, or those pages could read everything. Add a [[tokens]] entry.");
        }
        if let Some(Address(url)) = &config.public_url
            && (!url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some())
        {
            bail!("public_url is sent to sinks in links. Write it as https://HOST/PATH, with no login, ? or #.");
        }
        config.drain_delay().within("drain_delay", Period::secs(0), Period::secs(600))?;
        if !config.listen.ip().is_loopback() {
            if config.tokens.is_empty() {
                bail!(
                    "listen is {}, which others can reach, and there are no tokens. Add a [[tokens]] entry, or listen on 127.0.0.1.",
                    config.listen
                );
            }
            if config.database_url.is_none() && !config.standalone {
                bail!(
                    "listen is {} and there is no database_url: replicas with a private database each would all win every \
                     claim. Set database_url or, if this is the only replica, standalone = true.",
                    config.listen
                );
            }
        }
        Ok(config)
    }

    /// Root's home is closed to the user that PostgreSQL runs as, so root's default lies elsewhere.
    pub fn data_dir(&self) -> PathBuf {
        let own = || {
            dirs::data_dir().filter(|_| !nix::unistd::geteuid().is_root()).unwrap_or("/var/lib".into()).join("soloist")
        };
        let in_home = |dir: &Path| Some(dirs::home_dir()?.join(dir.strip_prefix("~").ok()?));
        self.data_dir.as_ref().map_or_else(own, |dir| in_home(dir).unwrap_or_else(|| self.folder.join(dir)))
    }

    /// How long a stopping replica still answers, so that a load balancer notices first.
    pub fn drain_delay(&self) -> Period {
        self.drain_delay.unwrap_or(Period::secs(if self.database_url.is_some() { 5 } else { 0 }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Config> {
        Config::parse(text, variables.iter().map(|(name, value)| (name.to_string(), value.to_string())))
    }

    #[test]
    fn the_environment_overrides_keys_sections_and_named_entries() {
        let text = "\u{feff}namespace = 'a'\r\n[[tokens]]\r\nname = 'ci-bot'\r\nrole = ' Publish '\r\n";
        let variables = [
            ("SOLOIST_NAMESPACE", "b"),
            ("SOLOIST_PUBLISH_MAX_BUILDS", "3"),
            ("SOLOIST_PUBLISH_COMMAND", r#"["./x", "y"]"#),
            ("SOLOIST_TOKENS_CI_BOT_SECRET", "1234567890123456\n"),
            ("SOLOIST_SERVICE_HOST", "set by a container platform"),
        ];
        let config = parse(text, &variables).unwrap();
        assert_eq!(config.namespace, "b");
        assert_eq!(config.publish.unwrap().max_builds, Some(3));
        assert_eq!(
            (config.tokens[0].secret.expose(), config.tokens[0].role),
            ("1234567890123456", soloist_actors::Role::Publish)
        );
    }

    #[test]
    fn an_error_never_quotes_a_secret() {
        for text in [
            "database_url = postgres://me:424242@db",
            "[[tokens]]\nsecret = 424242",
            "tokens = ['424242']",
            "[publish]\nurl = 'ftp://424242'",
        ] {
            let error = format!("{:#}", parse(text, &[]).err().unwrap());
            assert!(!error.contains("424242"), "{error}");
        }
    }
}
