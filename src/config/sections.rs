//! The sections of the config file.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::Deserialize;
use soloist_actors::{AlertName, AppPattern, EventPattern, Name, Period, Severity};

use super::{
    Address, Secret,
    values::{Arguments, Verbatim, choice},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    pub command: Option<Arguments>,
    pub url: Option<Address>,
    pub token: Option<Secret>,
    pub heartbeat: Option<Period>,
    pub lease: Option<Period>,
    pub max_builds: Option<u32>,
    pub max_builds_per_tenant: Option<std::num::NonZeroU32>,
    pub stall_after: Option<Period>,
    pub timeout: Option<Period>,
    pub max_log_bytes: Option<usize>,
    pub grace: Option<Period>,
    pub request_timeout: Option<Period>,
    #[serde(default)]
    pub secrets: BTreeMap<String, Verbatim>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    pub window: Option<Period>,
    pub windows: BTreeMap<AlertName, Period>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum SinkKind {
    Log,
    Webhook,
    Slack,
    Pagerduty,
    Email,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sink {
    pub name: Name,
    #[serde(deserialize_with = "choice")]
    pub kind: SinkKind,
    pub min_severity: Option<Severity>,
    pub alerts: Option<Vec<AlertName>>,
    #[serde(default)]
    pub events: Vec<EventPattern>,
    pub apps: Option<Vec<AppPattern>>,
    pub url: Option<Secret>,
    pub secret: Option<Secret>,
    pub routing_key: Option<Secret>,
    pub from: Option<String>,
    pub to: Option<Vec<String>>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ProviderKind {
    E2b,
    Docker,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reconcile {
    pub every: Option<Period>,
    #[serde(deserialize_with = "choice")]
    pub provider: ProviderKind,
    pub url: Option<Secret>,
    pub api_key: Option<Secret>,
    pub label: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub name: Name,
    pub every: Period,
    pub command: Option<Arguments>,
    pub url: Option<Address>,
    pub token: Option<Secret>,
    #[serde(default)]
    pub catch_up: bool,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub secrets: BTreeMap<String, Verbatim>,
}
