//! `alert …`

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};
use soloist_actors::{
    Alert, AlertName, Incident, IncidentState, Name, Period, Raise, RaiseOutcome, Resolve, Retry, Severity, SinkAnswer,
    Subject,
};
use uuid::Uuid;

use super::{
    api::{Api, Limit, given},
    show,
};

#[derive(Subcommand)]
pub enum Command {
    /// Raise an alert, unless it went out within its window
    Raise {
        #[command(flatten)]
        about: About,
        /// P0 (never held back) to P3
        #[arg(long, default_value_t)]
        severity: Severity,
        /// How long duplicates are held back [default: as configured]
        #[arg(long)]
        window: Option<Period>,
    },
    /// Close an alert's window and announce it
    Resolve(About),
    /// List alerts with their duplicates and deliveries, or with --state or --search, incidents
    List {
        name: Option<AlertName>,
        /// Only those whose delivery to this sink has failed
        #[arg(long, value_name = "SINK")]
        failed: Option<Name>,
        /// List the incidents in this state: firing, lapsed or resolved
        #[arg(long, conflicts_with_all = ["name", "failed"])]
        state: Option<IncidentState>,
        /// The same as --state firing
        #[arg(long, conflicts_with_all = ["name", "failed", "state"])]
        firing: bool,
        /// List the incidents that have this in their name or subject
        #[arg(long, conflicts_with_all = ["name", "failed"])]
        search: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Add, list and end silences
    #[command(subcommand)]
    Silence(super::silences::Command),
    /// Send failed deliveries again
    Retry {
        /// An alert's id
        #[arg(required_unless_present = "sink")]
        id: Option<Uuid>,
        /// Only to this sink; without an id, all that it has failed to take
        #[arg(long)]
        sink: Option<Name>,
    },
    /// Send a trial alert to one sink and print its answer
    Test { sink: Name },
}

#[derive(Args)]
pub struct About {
    /// The kind of trouble, such as low_credits
    name: AlertName,
    /// Whom or what it concerns
    #[arg(long, short)]
    subject: Option<Subject>,
    #[arg(long, short)]
    message: Option<String>,
}

impl From<About> for Raise {
    fn from(about: About) -> Self {
        Self { subject: about.subject, message: about.message, ..Self::new(about.name) }
    }
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        match self {
            Self::Raise { about, severity, window } => api.print(
                &api.write(Method::POST, &["alerts"], &Raise { severity, window, ..about.into() }).await?,
                |outcome| match outcome {
                    RaiseOutcome::Accepted { id, .. } => format!("accepted {id}"),
                    other => show::word(&json!(other)["outcome"]),
                },
            ),
            Self::Resolve(about) => {
                let answer: Value =
                    api.write(Method::POST, &["alerts", "resolve"], &Resolve::from(Raise::from(about))).await?;
                api.print(&answer, |answer| show::word(&answer["outcome"]))
            }
            Self::Silence(command) => command.run(api).await,
            Self::Retry { id, sink } => retry(api, id, sink).await,
            Self::List { state, firing, search, limit, .. } if state.is_some() || firing || search.is_some() => {
                let filter =
                    given(json!({ "state": state.or(firing.then_some(IncidentState::Firing)), "search": search }));
                let header = ["STATE", "SEVERITY", "NAME", "SUBJECT", "SINCE", "LAST REPEAT", "COUNT", "UNDELIVERED"];
                api.print_table(&api.list(&["incidents"], &filter, limit.limit).await?, header, incident_row)
            }
            Self::List { name, failed, limit, .. } => {
                let page =
                    api.list(&["alerts"], &given(json!({ "name": name, "failed": failed })), limit.limit).await?;
                api.print_table(
                    &page,
                    ["RAISED", "STATUS", "SEVERITY", "NAME", "SUBJECT", "SUPPRESSED", "DELIVERIES", "ID"],
                    |alert: &Alert| {
                        let deliveries: Vec<_> =
                            alert.deliveries.iter().map(|d| format!("{}: {}", d.sink, show::word(&d.status))).collect();
                        let Alert { raised_at, status, severity, name, subject, suppressed, .. } = alert;
                        let (name, subject) = (name.to_string(), subject.to_string());
                        [
                            show::time(*raised_at),
                            show::word(status),
                            severity.to_string(),
                            name,
                            subject,
                            suppressed.to_string(),
                            if alert.silenced_by.is_some() { "silenced".into() } else { deliveries.join(", ") },
                            alert.id.to_string(),
                        ]
                    },
                )
            }
            Self::Test { sink } => {
                let said: SinkAnswer = api.call(api.request(Method::POST, &["sinks", sink.as_str(), "test"])).await?;
                api.show(&said, |said| {
                    format!("{}: {}", if said.delivered { "delivered" } else { "failed" }, said.answer)
                })?;
                Ok(if said.delivered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
            }
        }
    }
}

fn incident_row(incident: &Incident) -> [String; 8] {
    let Incident { state, severity, name, subject, since, last_repeat_at, count, undelivered, silenced_by, .. } =
        incident;
    [
        show::word(state) + if silenced_by.is_empty() { "" } else { ", silenced" },
        severity.to_string(),
        name.to_string(),
        subject.to_string(),
        show::time(*since),
        show::time(*last_repeat_at),
        count.to_string(),
        show::or_dash(undelivered.iter().map(Name::to_string).reduce(|first, second| format!("{first}, {second}"))),
    ]
}

async fn retry(api: &Api, id: Option<Uuid>, sink: Option<Name>) -> Result<ExitCode> {
    let retry: Retry = match (id, &sink) {
        (None, Some(sink)) => api.call(api.request(Method::POST, &["sinks", sink.as_str(), "retry"])).await?,
        _ => {
            api.write(Method::POST, &["alerts", &id.unwrap_or_default().to_string(), "retry"], &json!({ "sink": sink }))
                .await?
        }
    };
    api.print(&retry, |Retry { retried, outdated, .. }| match (retried, outdated) {
        (0, 0) => "No delivery has failed.".into(),
        (_, 0) => format!("Sending {retried} again."),
        _ => format!(
            "Sending {retried} again. {outdated} stay failed, since a later alert or resolve has taken their place."
        ),
    })
}
