//! Commands about apps and their deployments.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, anyhow};
use clap::Subcommand;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{App, AppId, Deployment, Reason, Status};
use uuid::Uuid;

use super::{
    api::{ALL, Api, Limit},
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
        /// Exit once the cancel is on record
        #[arg(long)]
        no_wait: bool,
    },
    /// Refuse publishes of an app
    Freeze {
        app: AppId,
        #[arg(long)]
        reason: Option<Reason>,
    },
    /// Lift a freeze
    Unfreeze { app: AppId },
    /// Forget an app with its history, and free its slug
    Delete { app: AppId },
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        match self {
            Self::Status { app: Some(app), .. } => api.print(&api.get(&["apps", app.as_str()]).await?, describe),
            Self::Status { app: None, limit } => {
                let brief = |held: &Option<Deployment>| {
                    show::or_dash(held.as_ref().map(|d| d.revision.as_ref().map_or(d.status.as_str(), |r| r.as_str())))
                };
                api.print_table(
                    &api.list(&["apps"], &ALL, limit.limit).await?,
                    ["APP", "SLUG", "LIVE", "RUNNING", "QUEUED", "FROZEN"],
                    |app: &App| {
                        let frozen = show::or_dash(app.frozen.as_ref().map(show::hold));
                        [
                            app.app.to_string(),
                            app.slug.to_string(),
                            brief(&app.live),
                            brief(&app.running),
                            brief(&app.queued),
                            frozen,
                        ]
                    },
                )
            }
            Self::History { app, limit } => {
                let page = api.list(&["apps", app.as_str(), "deployments"], &ALL, limit.limit).await?;
                api.print_table(
                    &page,
                    ["ID", "STATUS", "REVISION", "BY", "CREATED", "TOOK", "ERROR"],
                    |d: &Deployment| {
                        let (revision, error) = (show::or_dash(d.revision.as_ref()), show::or_dash(d.error.as_ref()));
                        let (created, took) = (show::time(d.created_at), show::took(d.started_at, d.finished_at));
                        [d.id.to_string(), d.status.as_str().into(), revision, d.by.clone(), created, took, error]
                    },
                )
            }
            Self::Logs { target, follow, tail } => logs(api, find(api, &target, true).await?, follow, tail).await,
            Self::Cancel { target, force, no_wait } => {
                cancel(api, find(api, &target, false).await?, force, no_wait).await
            }
            Self::Freeze { app, reason } => api.print(
                &api.write(Method::PUT, &["apps", app.as_str(), "freeze"], &json!({ "reason": reason })).await?,
                describe,
            ),
            Self::Unfreeze { app } => {
                api.print(&api.call(api.request(Method::DELETE, &["apps", app.as_str(), "freeze"])).await?, describe)
            }
            Self::Delete { app } => {
                api.send(api.request(Method::DELETE, &["apps", app.as_str()])).await?;
                api.print(&json!({ "deleted": app }), |_| format!("Deleted {app}."))
            }
        }
    }
}

fn describe(app: &App) -> String {
    let deployment = |held: &Option<Deployment>| {
        show::or_dash(held.as_ref().map(|d| {
            let (revision, url) = (show::or_dash(d.revision.as_ref()), d.url.as_deref().unwrap_or_default());
            format!(
                "{} {}, revision {revision}, by {}, {} {url}",
                d.id,
                d.status.as_str(),
                d.by,
                show::time(d.created_at)
            )
            .trim_end()
            .to_owned()
        }))
    };
    let (live, running, queued) = (deployment(&app.live), deployment(&app.running), deployment(&app.queued));
    let frozen = show::or_dash(app.frozen.as_ref().map(show::hold));
    format!(
        "app      {}\nslug     {}\nlive     {live}\nrunning  {running}\nqueued   {queued}\nfrozen   {frozen}",
        app.app, app.slug
    )
}

/// An app's id can be a UUID too, so one is taken for a deployment's only if there is such a deployment.
async fn find(api: &Api, target: &AppId, or_latest: bool) -> Result<Uuid> {
    let as_deployment = match target.as_str().parse::<Uuid>() {
        Ok(_) => Some(api.get::<Deployment>(&["deployments", target.as_str()]).await),
        Err(_) => None,
    };
    let app: App = match as_deployment {
        Some(Ok(deployment)) => return Ok(deployment.id),
        Some(Err(error)) => api.get(&["apps", target.as_str()]).await.map_err(|_| error)?,
        None => api.get(&["apps", target.as_str()]).await?,
    };
    let found = match app.running {
        None if or_latest => api.list(&["apps", target.as_str(), "deployments"], &ALL, 1).await?.items.pop(),
        running => running,
    };
    found
        .map(|deployment| deployment.id)
        .ok_or_else(|| anyhow!("{target} is not being published. `soloist history {target}` lists its deployments."))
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

async fn cancel(api: &Api, id: Uuid, force: bool, no_wait: bool) -> Result<ExitCode> {
    let id = id.to_string();
    let mut deployment: Deployment =
        api.write(Method::POST, &["deployments", &id, "cancel"], &json!({ "force": force })).await?;
    while !no_wait && !deployment.status.is_final() {
        deployment = api.call(api.request(Method::GET, &["deployments", &id]).query(&[("wait", "30s")])).await?;
        if !deployment.status.is_final() {
            show::note("The build has not stopped yet. If it cannot be reached, an admin can cancel with --force.");
        }
    }
    api.show(&deployment, follow::verdict)?;
    // Too late: it went live.
    Ok(if deployment.status == Status::Succeeded { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
