//! `alert silence …`

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{AlertName, CreateSilence, Matcher, Period, Silence, Subject, UserName, who};
use uuid::Uuid;

use super::{
    api::{Api, Limit},
    apps::time,
    show,
};

#[derive(Subcommand)]
pub enum Command {
    /// Silence the alerts that meet all the conditions, and print the silence's id
    #[command(alias = "create")]
    Add(Box<Add>),
    /// List the silences that have not ended
    List {
        /// Also those that have
        #[arg(long)]
        expired: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// End a silence now; what it held back and still fires goes out
    #[command(alias = "expire", alias = "delete")]
    End { id: Uuid },
}

#[derive(Args)]
pub struct Add {
    /// The alert's name, with * for any text
    name: Option<AlertName>,
    /// Its subject, with * for any text
    #[arg(long, short)]
    subject: Option<Subject>,
    /// Such as host=db, host!=db or 'host=~db.*'; may be repeated
    #[arg(long = "label", short, value_name = "MATCHER")]
    labels: Vec<Matcher>,
    /// How long it lasts, such as 2h
    #[arg(long = "for", value_name = "LENGTH", required_unless_present = "until")]
    length: Option<Period>,
    /// When it ends, such as 2027-01-31T09:00:00Z
    #[arg(long, conflicts_with = "length", value_parser = time)]
    until: Option<Timestamp>,
    /// When it starts [default: now]
    #[arg(long, value_parser = time)]
    starts_at: Option<Timestamp>,
    #[arg(long)]
    reason: String,
    /// The user for whom you ask
    #[arg(long, value_name = "USER")]
    on_behalf_of: Option<UserName>,
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        match self {
            Self::Add(add) => {
                let Add { name, subject, labels, length, until, starts_at, reason, on_behalf_of } = *add;
                let request = CreateSilence {
                    name,
                    subject,
                    matchers: Some(labels),
                    length,
                    until,
                    starts_at,
                    reason,
                    on_behalf_of,
                    ..CreateSilence::default()
                };
                let silence: Silence = api.write(Method::POST, &["silences"], &request).await?;
                show::note(format_args!("Silenced {} until {}.", silence.conditions(), show::time(silence.ends_at)));
                api.print(&silence, |silence| silence.id.to_string())
            }
            Self::List { expired, limit } => {
                let page = api.list(&["silences"], &[("expired", expired)], limit.limit).await?;
                api.print_table(&page, ["ID", "STATE", "ALERTS", "ENDS", "BY", "REASON"], |it: &Silence| {
                    let by = who(&it.by, it.on_behalf_of.as_ref());
                    [
                        it.id.to_string(),
                        show::word(&it.state),
                        it.conditions(),
                        show::time(it.ends_at),
                        by,
                        it.reason.clone(),
                    ]
                })
            }
            Self::End { id } => {
                api.send(api.request(Method::DELETE, &["silences", &id.to_string()])).await?;
                api.print(&json!({ "ended": id }), |_| "The silence has ended.".into())
            }
        }
    }
}
