//! `alert …`

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::Value;
use soloist_actors::{Alert, AlertName, Name, Period, Raise, RaiseOutcome, Resolve, Severity, SinkAnswer, Subject};

use super::{
    api::{Api, Limit},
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
    /// List alerts with their duplicates and deliveries
    List {
        name: Option<AlertName>,
        #[command(flatten)]
        limit: Limit,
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
                    RaiseOutcome::Duplicate => "duplicate".into(),
                },
            ),
            Self::Resolve(about) => {
                let answer: Value =
                    api.write(Method::POST, &["alerts", "resolve"], &Resolve::from(Raise::from(about))).await?;
                api.print(&answer, |answer| show::word(&answer["outcome"]))
            }
            Self::List { name, limit } => {
                let page = api.list(&["alerts"], &[("name", name)], limit.limit).await?;
                api.print_table(
                    &page,
                    ["RAISED", "STATUS", "SEVERITY", "NAME", "SUBJECT", "SUPPRESSED", "DELIVERIES"],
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
                            deliveries.join(", "),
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
