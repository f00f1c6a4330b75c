//! Commands about apps and their deployments.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Result, anyhow, ensure};
use clap::Subcommand;
use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{App, AppId, Deployment, Period, Reason, Runner, Status, UserName};
use uuid::Uuid;

use super::{
    api::{ALL, Api, Limit, given},
    cancel::cancel,
    follow, show,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show one app, or list all
    Status {
        app: Option<AppId>,
        #[command(flatten)]
        limit: Limit,
    },
    /// List an app's deployments
    History {
        app: AppId,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print a build's log
    Logs {
        /// A deployment's id, or an app's for its running or latest deployment
        target: AppId,
        /// Keep printing until the deployment ends
        #[arg(long, short)]
        follow: bool,
        /// Start this many lines before the end
        #[arg(long, value_parser = crate::wording::parse::<u32>)]
        tail: Option<u32>,
    },
    /// Stop a deployment, and wait until it has stopped
    Cancel {
        /// A deployment's id, or an app's for its running deployment
        target: AppId,
        /// Free the app even if the build may still be running
        #[arg(long)]
        force: bool,
        /// Also cancel the publish that is queued behind it, which would otherwise start next
        #[arg(long)]
        all: bool,
        /// The user for whom you ask
        #[arg(long, value_name = "USER")]
        on_behalf_of: Option<UserName>,
        /// Exit once the cancel is on record
        #[arg(long)]
        no_wait: bool,
    },
    /// Refuse publishes of an app
    Freeze {
        app: AppId,
        #[arg(long)]
        reason: Option<Reason>,
        /// End it after this time, such as 2d
        #[arg(long = "for", value_name = "LENGTH")]
        length: Option<Period>,
        /// End it at this time, such as 2027-01-31T09:00:00Z
        #[arg(long, conflicts_with = "length", value_parser = time)]
        until: Option<Timestamp>,
        /// The user for whom you ask
        #[arg(long, value_name = "USER")]
        on_behalf_of: Option<UserName>,
        /// Take the place of another freeze
        #[arg(long)]
        replace: bool,
    },
    /// Lift a freeze, which starts what it holds back
    Unfreeze { app: AppId },
    /// Forget an app with its history, and free its slug
    Delete {
        app: AppId,
        /// Do not ask, even at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Forget the highest sequence that an app has accepted, as after a publish with a wrong one
    ResetSequence {
        app: AppId,
        /// Set it to this instead
        #[arg(long, value_parser = crate::wording::parse::<i64>)]
        to: Option<i64>,
    },
}

pub(super) fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "write a time with its zone, such as 2027-01-31T09:00:00Z or 2027-01-31T10:00+01:00")
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        match self {
            Self::Status { app: Some(app), .. } => api.print(&api.get(&["apps", app.as_str()]).await?, describe),
            Self::Status { app: None, limit } => {
                let page = api.list(&["apps"], &ALL, limit.limit).await?;
                api.print_table(&page, ["APP", "SLUG", "LIVE", "RUNNING", "QUEUED", "FROZEN"], row)
            }
            Self::History { app, limit } => {
                let page = api.list(&["apps", app.as_str(), "deployments"], &ALL, limit.limit).await?;
                api.print_table(
                    &page,
                    ["ID", "STATUS", "REVISION", "BY", "CREATED", "TOOK", "ERROR"],
                    |d: &Deployment| {
                        let (revision, error) = (show::or_dash(d.revision.as_ref()), show::or_dash(d.error.as_ref()));
                        let (created, took) = (show::time(d.created_at), show::took(d.started_at, d.finished_at));
                        let canceller = d.canceller().filter(|_| d.status == Status::Cancelled);
                        let status = canceller.map_or(d.status.as_str().into(), |by| format!("cancelled by {by}"));
                        [d.id.to_string(), status, revision, d.asker(), created, took, error]
                    },
                )
            }
            Self::Logs { target, follow, tail } => {
                logs(api, find(api, &target, true).await?.ok_or_else(|| idle(&target))?, follow, tail).await
            }
            Self::Cancel { target, force, all, on_behalf_of, no_wait } => match find(api, &target, false).await? {
                Some(id) => cancel(api, &target, id, force, all, on_behalf_of, no_wait).await,
                None if all => api.print(&json!(null), |_| format!("Nothing of {target} is running or queued.")),
                None => Err(idle(&target)),
            },
            Self::Freeze { app, reason, length, until, on_behalf_of, replace } => {
                let body = given(
                    json!({ "reason": reason, "for": length, "until": until, "replace": replace, "on_behalf_of": on_behalf_of }),
                );
                let app: App = api.write(Method::PUT, &["apps", app.as_str(), "freeze"], &body).await?;
                if app.live.is_none() && app.running.is_none() {
                    show::note(format_args!(
                        "{} has no release yet. If you meant another app, `soloist status` lists them.",
                        app.app
                    ));
                }
                api.print(&app, describe)
            }
            Self::Unfreeze { app } => {
                let app: App = api.call(api.request(Method::DELETE, &["apps", app.as_str(), "freeze"])).await?;
                note_waiting(&app);
                api.print(&app, describe)
            }
            Self::Delete { app, yes } => {
                if !yes && io::stdin().is_terminal() {
                    confirm_delete(&api.get(&["apps", app.as_str()]).await?)?;
                }
                api.send(api.request(Method::DELETE, &["apps", app.as_str()])).await?;
                api.print(&json!({ "deleted": app }), |_| format!("Deleted {app}."))
            }
            Self::ResetSequence { app, to } => api.print(
                &api.write(Method::PUT, &["apps", app.as_str(), "sequence"], &json!({ "sequence": to })).await?,
                describe,
            ),
        }
    }
}

/// The deployment that is building, and those that wait. The holder can be either.
fn active(app: &App) -> (Option<&Deployment>, impl Iterator<Item = &Deployment>) {
    let waiting = app.running.iter().chain(&app.queued).filter(|deployment| deployment.status == Status::Queued);
    (app.running.as_ref().filter(|holder| holder.status == Status::Building), waiting)
}

fn row(app: &App) -> [String; 6] {
    let brief = |d: &Deployment| {
        let why = d.waiting.map(|waiting| format!(" ({waiting})")).unwrap_or_default();
        format!("{}{why}", d.revision.as_ref().map_or(d.status.as_str(), |revision| revision.as_str()))
    };
    let (running, waiting) = active(app);
    [
        app.app.to_string(),
        app.slug.to_string(),
        show::or_dash(app.live.as_ref().map(brief)),
        show::or_dash(running.map(brief)) + if app.absence.is_some() { " (not heard from)" } else { "" },
        show::or_dash(waiting.map(brief).reduce(|first, second| format!("{first}, {second}"))),
        show::or_dash(app.frozen.as_ref().map(show::hold)),
    ]
}

fn describe(app: &App) -> String {
    let whole = |d: &Deployment| {
        let state = d.waiting.map_or(d.status.as_str().into(), |waiting| waiting.to_string());
        let (revision, url) = (show::or_dash(d.revision.as_ref()), d.url.as_deref().unwrap_or_default());
        format!("{} {state}, revision {revision}, by {}, {} {url}", d.id, d.asker(), show::time(d.created_at))
            .trim_end()
            .to_owned()
    };
    let (running, waiting) = active(app);
    let (live, running) = (show::or_dash(app.live.as_ref().map(whole)), show::or_dash(running.map(whole)));
    let queued = show::or_dash(waiting.map(whole).reduce(|first, second| format!("{first}\n         {second}")));
    let frozen = show::or_dash(app.frozen.as_ref().map(show::hold));
    let mut text = format!(
        "app      {}\nslug     {}\nlive     {live}\nrunning  {running}\nqueued   {queued}\nfrozen   {frozen}\nsequence {}",
        app.app,
        app.slug,
        show::or_dash(app.sequence)
    );
    if let Some((absence, holder)) = app.absence.as_ref().zip(app.running.as_ref()) {
        let owner = if holder.runner == Runner::Caller { "caller" } else { "replica" };
        let since = absence.since.map(|since| format!(" since {}", show::time(since))).unwrap_or_default();
        let next = absence.abandoned_at.map_or("Another replica will adopt it".into(), |at| {
            format!("Unless it comes back, the app is freed at {}", show::time(at))
        });
        text += &format!(
            "\n\nThe {owner} that runs the build has not been heard from{since}, and may be dead. {next}.\n\
             If the build has certainly stopped, an admin can free the app now: soloist cancel {} --force",
            holder.id
        );
    }
    text
}

/// Names each deployment of the app that is about to start.
fn note_waiting(app: &App) {
    for deployment @ Deployment { id, by, .. } in active(app).1 {
        let when = match &app.running {
            Some(holder) if holder.id == *id => "now",
            _ => "next",
        };
        show::note(format_args!(
            "{}, queued by {by}, starts {when}. To stop it: soloist cancel {id}",
            deployment.release()
        ));
    }
}

fn confirm_delete(App { app, live, .. }: &App) -> Result<()> {
    let live = live.as_ref().map(|live| format!(" {} is live, and cannot be rolled back afterwards.", live.release()));
    show::note(format_args!("This deletes the whole history and all logs of {app}.{}", live.unwrap_or_default()));
    show::note(format_args!("To go on, type {app} or yes:"));
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(
        [app.as_str(), "yes", "y"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word)),
        "Nothing was deleted."
    );
    Ok(())
}

/// An app's id can be a UUID too, so one is taken for a deployment's only if there is such a deployment.
async fn find(api: &Api, target: &AppId, or_latest: bool) -> Result<Option<Uuid>> {
    let as_deployment = match target.as_str().parse::<Uuid>() {
        Ok(_) => Some(api.get::<Deployment>(&["deployments", target.as_str()]).await),
        Err(_) => None,
    };
    let app: App = match as_deployment {
        Some(Ok(deployment)) => return Ok(Some(deployment.id)),
        Some(Err(error)) => api.get(&["apps", target.as_str()]).await.map_err(|_| error)?,
        None => api.get(&["apps", target.as_str()]).await?,
    };
    let found = match app.running {
        None if or_latest => api.list(&["apps", target.as_str(), "deployments"], &ALL, 1).await?.items.pop(),
        running => running,
    };
    Ok(found.map(|deployment| deployment.id))
}

fn idle(app: &AppId) -> anyhow::Error {
    anyhow!("{app} is not being published. `soloist history {app}` lists its deployments.")
}

async fn logs(api: &Api, id: Uuid, keep_on: bool, tail: Option<u32>) -> Result<ExitCode> {
    let print = |text: &str| match api.json {
        true => text.lines().try_for_each(|line| show::json(&json!({ "line": line }))),
        false => io::stdout().write_all(text.as_bytes()),
    };
    if keep_on {
        show::note(follow::verdict(&follow::follow(api, id, tail, print).await?));
    } else {
        let request = api.request(Method::GET, &["deployments", &id.to_string(), "log"]).query(&[("tail", tail)]);
        print(&api.send(request).await?.text().await.map_err(reqwest::Error::without_url)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
