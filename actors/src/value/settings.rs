//! What a coordinator is started with. The defaults are meant for production.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::{AlertName, Error, Period, Rest, Result, quote};

const YEAR: Period = Period::days(366);

/// The settings of one replica. Start from [`Settings::new`].
#[derive(Clone)]
pub struct Settings {
    pub database_url: String,
    /// libpq's variables, such as `PGSSLMODE`, and `HOME`. They give what `database_url` leaves out.
    /// By default they are the process's own.
    pub database_environment: BTreeMap<String, String>,
    pub redis_url: Option<String>,
    /// The PostgreSQL schema and the Redis prefix. Replicas cooperate within one namespace.
    pub namespace: String,
    /// Must differ for each start of a coordinator.
    pub replica: Uuid,
    /// Shown beside `replica`; usually the host name.
    pub replica_name: String,
    /// How long finished deployments, their logs, events, alerts and job runs are kept.
    pub retention: Period,
    /// How long a stop waits for local builds and job runs before it ends them.
    pub drain: Period,
    /// How long they then get to end.
    pub stop_grace: Period,
    /// Requests in flight, past which more are refused. Four times as many may wait or follow.
    pub max_requests: u32,
    /// Where people reach the web page. Messages to sinks then link to it.
    pub public_url: Option<url::Url>,
    /// The names of the callers that you identify yourself. No token can be made under one of them.
    pub caller_names: Vec<String>,
    /// Masked in all output that is stored.
    pub secrets: Vec<String>,
    pub publish: PublishSettings,
    pub alerts: AlertSettings,
    /// The lease of a job run.
    pub jobs: LeaseTerms,
    #[doc(hidden)]
    pub _rest: Rest,
}

/// How often a lease is renewed, and after how much silence it ends.
#[derive(Clone, Copy, Debug)]
pub struct LeaseTerms {
    pub heartbeat: Period,
    pub lease: Period,
}

#[derive(Clone, Debug)]
pub struct PublishSettings {
    pub terms: LeaseTerms,
    /// Builds that this replica runs at once. With 0 it only accepts them for others.
    pub max_builds: u32,
    /// Builds of one tenant that all replicas together run at once.
    pub max_builds_per_tenant: Option<std::num::NonZeroU32>,
    pub stall_after: Period,
    pub timeout: Option<Period>,
    /// Bytes of log kept for each deployment.
    pub max_log_bytes: usize,
    #[doc(hidden)]
    pub _rest: Rest,
}

#[derive(Clone, Debug)]
pub struct AlertSettings {
    pub window: Period,
    /// Windows by alert name. `low_credits` has 24 h unless it is listed.
    pub windows: BTreeMap<AlertName, Period>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Settings {
    pub fn new(database_url: impl Into<String>) -> Self {
        Self {
            database_url: database_url.into(),
            database_environment: std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .filter(|(name, _)| name.starts_with("PG") || name == "HOME")
                .collect(),
            redis_url: None,
            namespace: "soloist".into(),
            replica: Uuid::now_v7(),
            replica_name: "embedded".into(),
            retention: Period::days(30),
            drain: Period::secs(300),
            stop_grace: Period::secs(15),
            max_requests: 4096,
            public_url: None,
            caller_names: Vec::new(),
            secrets: Vec::new(),
            publish: PublishSettings {
                terms: LeaseTerms { heartbeat: Period::secs(30), lease: Period::secs(300) },
                max_builds: 8,
                max_builds_per_tenant: None,
                stall_after: Period::secs(1800),
                timeout: None,
                max_log_bytes: 10_000_000,
                _rest: Rest,
            },
            alerts: AlertSettings { window: Period::secs(900), windows: BTreeMap::new(), _rest: Rest },
            jobs: LeaseTerms { heartbeat: Period::secs(10), lease: Period::secs(45) },
            _rest: Rest,
        }
    }

    /// Refuses the first bad value, naming its key.
    pub fn validate(&self) -> Result<()> {
        let name = &self.namespace;
        let plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"_-".contains(&b));
        if !plain || !(1..=63).contains(&name.len()) || name.starts_with("pg_") {
            return Err(Error::invalid(format!(
                "namespace is {}. Use 1 to 63 lower-case letters, digits, '_' or '-', not starting with pg_.",
                quote(name)
            )));
        }
        // An idempotency key must find its deployment for a day.
        self.retention.within("retention", Period::days(1), Period::days(3660))?;
        self.drain.within("drain", Period::secs(0), Period::days(1))?;
        if !(1..=50_000).contains(&self.max_requests) {
            return Err(Error::invalid("max_requests is out of range. Choose from 1 to 50000."));
        }
        self.jobs.validate("job_")?;
        self.publish.validate()?;
        check_window("alerts.window", self.alerts.window)?;
        for (name, window) in &self.alerts.windows {
            check_window(&format!("alerts.windows.{name}"), *window)?;
        }
        Ok(())
    }
}

impl PublishSettings {
    fn validate(&self) -> Result<()> {
        self.terms.validate("publish.")?;
        self.stall_after.within("publish.stall_after", Period::secs(1), YEAR)?;
        if let Some(timeout) = self.timeout {
            timeout.within("publish.timeout", Period::secs(1), YEAR)?;
        }
        if self.max_builds > 100_000 {
            return Err(Error::invalid("publish.max_builds is too high. Choose from 0 to 100000."));
        }
        if !(300_000..=100_000_000).contains(&self.max_log_bytes) {
            return Err(Error::invalid("publish.max_log_bytes is out of range. Choose from 300000 to 100000000."));
        }
        Ok(())
    }
}

impl LeaseTerms {
    fn validate(&self, prefix: &str) -> Result<()> {
        self.heartbeat.within(&format!("{prefix}heartbeat"), Period::millis(100), Period::secs(3600))?;
        let what = format!("{prefix}lease, which must last three heartbeats,");
        self.lease.within(&what, Period(self.heartbeat.0 * 3), Period::days(1)).map(drop)
    }
}

pub(crate) fn check_window(what: &str, window: Period) -> Result<Period> {
    window.within(what, Period::secs(1), Period::days(366))
}
