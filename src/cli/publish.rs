//! `publish` and `rollback`.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;
use soloist_actors::{AppId, Deployment, IdempotencyKey, IfBusy, Params, Revision, Slug, Spec};
use uuid::Uuid;

use super::{api::Api, follow, show};
use crate::http::Problem;

#[derive(Args)]
pub struct Publish {
    /// The app's id
    app: AppId,
    /// What to build, such as a commit or an image tag
    #[arg(long, short)]
    revision: Option<Revision>,
    /// The app's link name [default: the present one; at first, the id as a DNS label]
    #[arg(long)]
    slug: Option<Slug>,
    /// A value for the orchestrator; may be repeated
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = pair)]
    params: Vec<(String, String)>,
    /// The version's order; one below the highest accepted is refused
    #[arg(long, value_parser = crate::wording::parse::<i64>)]
    sequence: Option<i64>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
pub struct Rollback {
    /// The app's id
    app: AppId,
    /// A successful deployment [default: the release before the live one]
    #[arg(long, value_parser = crate::wording::parse::<Uuid>)]
    to: Option<Uuid>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
struct Manner {
    /// If the app is being published, go next, in place of any publish that waits
    #[arg(long)]
    queue: bool,
    /// Exit once the publish is accepted
    #[arg(long)]
    no_wait: bool,
    /// If this publish is accepted, makes a repeat within 24 hours follow the same deployment
    #[arg(long)]
    idempotency_key: Option<IdempotencyKey>,
}

fn pair(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or_else(|| anyhow!("write it as NAME=VALUE"))
}

impl Publish {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        let Self { app, revision, slug, params, sequence, manner } = self;
        let spec = Spec {
            slug,
            revision,
            params: Params::new(params)?,
            if_busy: manner.if_busy(),
            sequence,
            ..Spec::default()
        };
        manner.ask(api, &app, "publish", &spec).await
    }
}

impl Rollback {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        self.manner.ask(api, &self.app, "rollback", &json!({ "to": self.to, "if_busy": self.manner.if_busy() })).await
    }
}

impl Manner {
    fn if_busy(&self) -> IfBusy {
        if self.queue { IfBusy::Queue } else { IfBusy::Reject }
    }

    async fn ask(&self, api: &Api, app: &AppId, action: &str, body: &impl Serialize) -> Result<ExitCode> {
        // There is always a key, so that a retry after a lost reply cannot publish twice.
        let key = self.idempotency_key.as_ref().map_or_else(|| Uuid::new_v4().to_string(), ToString::to_string);
        let request =
            api.request(Method::POST, &["apps", app.as_str(), action]).header("Idempotency-Key", &key).json(body);
        let mut deployment: Deployment = match api.call(request).await {
            Ok(deployment) => deployment,
            Err(error) if api.may_have_acted(&error) => {
                return Err(error.context(format!(
                    "A try may have got through, so repeat this with --idempotency-key {key}. The last try"
                )));
            }
            Err(error) => api.get(&["deployments", &winner(app, error)?.to_string()]).await?,
        };
        if !self.no_wait {
            deployment = follow::to_end(api, deployment.id).await?;
        } else if deployment.replaced_by.is_some() {
            deployment = follow::result_of(api, deployment.id).await?;
        }
        api.show(&deployment, follow::verdict)?;
        Ok(follow::exit_code(&deployment))
    }
}

/// The deployment to follow after a lost race, if its result would be the caller's own.
fn winner(app: &AppId, error: anyhow::Error) -> Result<Uuid> {
    let Some(rival) = error.downcast_ref::<Problem>().and_then(|problem| problem.rival.as_ref()) else {
        return Err(error);
    };
    let (id, who) = (rival.deployment_id, format!("{} since {}", rival.by, show::time(rival.since)));
    if rival.same_request {
        show::note(format_args!("{app} is already being published with the same request, by {who}."));
        return Ok(id);
    }
    let revision = rival.revision.as_ref().map_or("no revision".into(), |revision| format!("revision {revision}"));
    Err(error.context(format!("{app} is held by deployment {id} ({revision}, by {who}); --queue would go next")))
}
