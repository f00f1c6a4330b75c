//! Turns the config into a coordinator's settings and drivers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use soloist_actors::{
    AlertName, Builder, Coordinator, EventPattern, LogSink, Period, Schedule, Settings, Severity, SinkFilter,
};
use uuid::Uuid;

use super::{
    Address, Config, Secret,
    sections::{Job, ProviderKind, Publish, Reconcile, Sink, SinkKind},
    values::{Arguments, Verbatim},
};
use crate::drivers::{
    CommandJob, CommandOrchestrator, HttpJob, HttpOrchestrator, Program,
    providers::{Docker, E2b},
    sinks::{Email, PagerDuty, Slack, Webhook},
};

const GRACE: Period = Period::secs(10);

impl Config {
    /// `private_url` stands in for a missing `database_url`.
    pub fn assemble(&self, replica: Uuid, private_url: &str) -> Result<Builder> {
        let mut builder = Coordinator::builder(self.settings(replica, private_url));
        if let Some(publish) = &self.publish {
            builder = self.add_orchestrator(builder, publish).context("publish")?;
        }
        for (at, sink) in self.sinks.iter().enumerate() {
            builder = add_sink(builder, sink).with_context(|| format!("sinks[{at}] ({})", sink.name))?;
        }
        for (at, job) in self.jobs.iter().enumerate() {
            builder = self.add_job(builder, job).with_context(|| format!("jobs[{at}] ({})", job.name))?;
        }
        if let Some(reconcile) = &self.reconcile {
            builder = add_provider(builder, reconcile).context("reconcile")?;
        }
        builder.validate()?;
        Ok(builder)
    }

    /// The settings alone, with no drivers.
    pub fn settings(&self, replica: Uuid, private_url: &str) -> Settings {
        let mut settings = Settings::new(self.database_url.as_ref().map_or(private_url, Secret::expose));
        let host = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        if self.database_url.is_none() {
            settings.database_environment.clear();
        }
        settings.replica = replica;
        settings.replica_name =
            self.replica_name.clone().unwrap_or_else(|| format!("{}:{}", host(), self.listen.port()));
        settings.redis_url = self.redis_url.as_ref().map(|url| url.expose().to_owned());
        settings.namespace = self.namespace.trim().to_owned();
        settings.public_url = self.public_url.clone().map(|address| address.0);
        settings.caller_names = self.tokens.iter().map(|token| token.name.to_string()).collect();
        settings.secrets = self.secrets();
        settings.alerts.windows = self.alerts.windows.clone();
        set(&mut settings.alerts.window, self.alerts.window);
        set(&mut settings.retention, self.retention);
        set(&mut settings.drain, self.drain);
        set(&mut settings.max_requests, self.max_requests);
        set_terms(&mut settings.jobs, self.job_heartbeat, self.job_lease);
        if let Some(publish) = &self.publish {
            let own = &mut settings.publish;
            set_terms(&mut own.terms, publish.heartbeat, publish.lease);
            set(&mut own.max_builds, publish.max_builds.or(publish.url.as_ref().map(|_| 10_000)));
            set(&mut own.stall_after, publish.stall_after);
            set(&mut own.max_log_bytes, publish.max_log_bytes);
            own.max_builds_per_tenant = publish.max_builds_per_tenant;
            own.timeout = publish.timeout;
            settings.stop_grace = settings.stop_grace.max(Period(publish.grace.unwrap_or(GRACE).0 + Period::secs(5).0));
        }
        settings
    }

    /// Every command that is configured, with the key that names it.
    pub fn programs(&self) -> Vec<(String, Program)> {
        let publish =
            self.publish.iter().map(|publish| ("publish.command".to_owned(), &publish.command, &publish.secrets));
        let jobs =
            self.jobs.iter().map(|job| (format!("the command of the job {}", job.name), &job.command, &job.secrets));
        let program = |(key, command, secrets): (_, &Option<_>, _)| {
            Some((key, self.program(command.as_ref()?, secrets, GRACE).ok()?))
        };
        publish.chain(jobs).filter_map(program).collect()
    }

    fn program(&self, command: &Arguments, secrets: &BTreeMap<String, Verbatim>, grace: Period) -> Result<Program> {
        let plain =
            |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(
            secrets.keys().all(plain),
            "secrets: name each one as an environment variable, with letters, digits and '_'."
        );
        let given = secrets.iter().map(|(name, value)| (name.clone(), value.0.clone()));
        let grace = grace.within("grace", Period::secs(0), Period::secs(600))?;
        Ok(Program::new(command.0.clone(), self.folder.clone(), grace.0, &self.own_secrets(), given))
    }

    fn add_orchestrator(&self, builder: Builder, publish: &Publish) -> Result<Builder> {
        match (&publish.command, &publish.url) {
            (Some(command), None) => {
                only_for(
                    "url",
                    &[("token", publish.token.is_some()), ("request_timeout", publish.request_timeout.is_some())],
                )?;
                Ok(builder.orchestrator(CommandOrchestrator(self.program(
                    command,
                    &publish.secrets,
                    publish.grace.unwrap_or(GRACE),
                )?)))
            }
            (None, Some(url)) => {
                only_for("command", &[("grace", publish.grace.is_some())])?;
                let limit = publish.request_timeout.unwrap_or(Period::secs(10));
                let limit = limit.within("request_timeout", Period::millis(100), Period::secs(600))?;
                Ok(builder.orchestrator(HttpOrchestrator::remote(url.clone(), publish.token.as_ref(), limit.0)?))
            }
            // Callers bring their own commands.
            (None, None) => {
                let keys = [
                    ("token", publish.token.is_some()),
                    ("request_timeout", publish.request_timeout.is_some()),
                    ("grace", publish.grace.is_some()),
                ];
                only_for("command or url", &keys).map(|()| builder)
            }
            (Some(_), Some(_)) => bail!("give either command or url, not both."),
        }
    }

    fn add_job(&self, builder: Builder, job: &Job) -> Result<Builder> {
        let schedule = Schedule { catch_up: job.catch_up, ..Schedule::new(job.name.clone(), job.every) };
        let timeout =
            job.timeout.map(|limit| limit.within("timeout", Period::secs(1), Period::days(366))).transpose()?;
        match (&job.command, &job.url) {
            (Some(command), None) => {
                only_for("url", &[("token", job.token.is_some())])?;
                Ok(builder.job(schedule, CommandJob { program: self.program(command, &job.secrets, GRACE)?, timeout }))
            }
            (None, Some(url)) => Ok(builder.job(schedule, HttpJob::new(url.clone(), job.token.as_ref(), timeout)?)),
            _ => bail!("give either command or url: not both, and not neither."),
        }
    }
}

fn add_sink(builder: Builder, sink: &Sink) -> Result<Builder> {
    let (name, kind, min_severity) = (sink.name.clone(), sink.kind, sink.min_severity.unwrap_or(Severity::P3));
    let (alerts, events, apps) = (sink.alerts.clone(), sink.events.clone(), sink.apps.clone());
    ensure!(
        events.is_empty() || kind != SinkKind::Pagerduty,
        "an event would page someone and never be resolved. Remove events."
    );
    ensure!(
        !events.is_empty() || alerts.as_ref().is_none_or(|names| !names.is_empty()),
        "it takes no alerts and no events. List some."
    );
    ensure!(apps.as_ref().is_none_or(|apps| !apps.is_empty()), "apps is empty. List some, or remove it to take all.");
    // A pattern that can match nothing would mute the sink without a word.
    for name in alerts.iter().flatten().map(AlertName::as_str) {
        ensure!(!name.contains(','), "alerts: put each name in quotes of its own, as in [\"low_*\", \"disk_full\"].");
        let is_event = name.contains('.') && !name.starts_with('*') && name.parse::<EventPattern>().is_ok();
        ensure!(!is_event, "alerts: {name} is a type of event. List it in events.");
    }
    let has_no_app = |kind: &&EventPattern| {
        ["job", "workspace", "token", "silence", "retry"].iter().any(|start| kind.as_str().starts_with(start))
    };
    if let Some(kind) = events.iter().find(has_no_app).filter(|_| apps.is_some()) {
        bail!("events: {kind} is about no app, so apps leaves it out. Give it a sink of its own.");
    }
    let filter = SinkFilter { min_severity, alerts, events, apps, ..SinkFilter::default() };
    only_for("a webhook", &[("secret", sink.secret.is_some() && kind != SinkKind::Webhook)])?;
    only_for("pagerduty", &[("routing_key", sink.routing_key.is_some() && kind != SinkKind::Pagerduty)])?;
    only_for("email", &[("from or to", (sink.from.is_some() || sink.to.is_some()) && kind != SinkKind::Email)])?;
    Ok(match kind {
        SinkKind::Log => builder.filtered_sink(name, filter, LogSink),
        SinkKind::Webhook => {
            builder.filtered_sink(name, filter, Webhook::new(address(&sink.url, None)?, sink.secret.as_ref())?)
        }
        SinkKind::Slack => builder.filtered_sink(name, filter, Slack::new(address(&sink.url, None)?)?),
        SinkKind::Pagerduty => {
            let url = address(&sink.url, Some("https://events.pagerduty.com/v2/enqueue"))?;
            builder.filtered_sink(name, filter, PagerDuty::new(url, needed(&sink.routing_key, "routing_key")?.clone())?)
        }
        SinkKind::Email => {
            let email = Email::new(needed(&sink.url, "url")?, needed(&sink.from, "from")?, needed(&sink.to, "to")?)?;
            builder.filtered_sink(name, filter, email)
        }
    })
}

fn add_provider(builder: Builder, reconcile: &Reconcile) -> Result<Builder> {
    let every = reconcile.every.unwrap_or(Period::secs(120));
    Ok(match reconcile.provider {
        ProviderKind::E2b => {
            only_for("docker", &[("label", reconcile.label.is_some())])?;
            builder.reconcile(
                every,
                E2b::new(
                    address(&reconcile.url, Some("https://api.e2b.app"))?,
                    needed(&reconcile.api_key, "api_key")?,
                )?,
            )
        }
        ProviderKind::Docker => {
            only_for("e2b", &[("api_key", reconcile.api_key.is_some())])?;
            let url = reconcile.url.as_ref().map_or("unix:///var/run/docker.sock", Secret::expose);
            builder.reconcile(every, Docker::new(url, reconcile.label.as_deref().unwrap_or("soloist.workspace"))?)
        }
    })
}

fn set<T>(setting: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *setting = given;
    }
}

fn needed<'a, T>(value: &'a Option<T>, key: &str) -> Result<&'a T> {
    value.as_ref().ok_or_else(|| anyhow!("{key} is missing. Add it."))
}

fn address(url: &Option<Secret>, default: Option<&str>) -> Result<Address> {
    Address::parse(needed(&url.as_ref().map(Secret::expose).or(default), "url")?)
        .map_err(|error| anyhow!("url: {error}"))
}

/// A key that would have no effect is a mistake.
fn only_for(what: &str, keys: &[(&str, bool)]) -> Result<()> {
    keys.iter().find(|(_, given)| *given).map_or(Ok(()), |(key, _)| bail!("{key} applies only to {what}. Remove it."))
}

/// A short lease shortens the default heartbeat with it.
fn set_terms(terms: &mut soloist_actors::LeaseTerms, heartbeat: Option<Period>, lease: Option<Period>) {
    terms.lease = lease.unwrap_or(terms.lease);
    terms.heartbeat = heartbeat.unwrap_or(Period(terms.lease.0 / 4).clamp(Period::millis(100), terms.heartbeat));
}
