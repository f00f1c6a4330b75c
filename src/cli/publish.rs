//! `publish` and `rollback`, and the request for a deployment that `run` shares with them.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};
use soloist_actors::{
    AppId, Deployment, IdempotencyKey, IfBusy, LeaseRequest, Params, Revision, Slug, Spec, Tenant, UserName, who,
};
use uuid::Uuid;

use super::{
    api::{Api, given},
    follow, show,
    signals::Signals,
};
use crate::http::Problem;

#[derive(Args)]
pub struct Publish {
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    release: Release,
    /// Exit once the publish is accepted
    #[arg(long)]
    no_wait: bool,
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    manner: Manner,
    /// The revision or the id of a successful deployment [default: the release before the live one]
    #[arg(long)]
    to: Option<Revision>,
    /// Exit once the rollback is accepted
    #[arg(long)]
    no_wait: bool,
}

#[derive(Args)]
pub struct Release {
    /// What to build, such as a commit or an image tag
    #[arg(long, short)]
    pub revision: Option<Revision>,
    /// The app's link name [default: the present one; at first, the id as a DNS label]
    #[arg(long)]
    slug: Option<Slug>,
    /// A value for the build; may be repeated
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = pair)]
    params: Vec<(String, String)>,
    /// The version's order; one below the highest accepted is refused
    #[arg(long, value_parser = crate::wording::parse::<i64>)]
    sequence: Option<i64>,
}

#[derive(Args)]
pub struct Manner {
    /// The app's id
    pub app: AppId,
    /// If the app is being published, go next, in place of any publish that waits
    #[arg(long)]
    queue: bool,
    /// Go ahead although the app is frozen, and before what the freeze holds back; for admins
    #[arg(long)]
    override_freeze: bool,
    /// The user for whom you ask
    #[arg(long, value_name = "USER")]
    on_behalf_of: Option<UserName>,
    /// Whose share of the builds it counts against, unless the token has a tenant
    #[arg(long)]
    tenant: Option<Tenant>,
    /// If this publish is accepted, makes a repeat within 24 hours follow the same deployment
    #[arg(long)]
    pub idempotency_key: Option<IdempotencyKey>,
}

fn pair(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or_else(|| anyhow!("write it as NAME=VALUE"))
}

/// The deployment whose result is the caller's.
pub enum Answer {
    Accepted(Deployment),
    /// Someone else was first with the very same request.
    Joined(Deployment),
}

impl Publish {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        conclude(api, self.manner.publish(api, self.release, None).await?, self.no_wait).await
    }
}

impl Rollback {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        conclude(api, self.manner.roll_back(api, self.to, None).await?, self.no_wait).await
    }
}

async fn conclude(api: &Api, answer: Answer, no_wait: bool) -> Result<ExitCode> {
    let (Answer::Accepted(mut deployment) | Answer::Joined(mut deployment)) = answer;
    if !no_wait {
        match watch(api, &deployment, &mut Signals::listen()?).await? {
            Ok(ended) => deployment = ended,
            Err(status) => return Ok(status),
        }
    } else if deployment.replaced_by.is_some() {
        deployment = follow::result_of(api, deployment.id).await?;
    }
    api.show(&deployment, follow::verdict)?;
    Ok(follow::exit_code(&deployment))
}

/// Follows a deployment that runs elsewhere to its end. If a signal comes first, gives the status to exit with.
pub async fn watch(api: &Api, deployment: &Deployment, signals: &mut Signals) -> Result<Result<Deployment, ExitCode>> {
    let id = deployment.id;
    tokio::select! {
        ended = follow::to_end(api, id) => ended.map(Ok),
        status = signals.next() => {
            show::note(format_args!(
                "\nThe publish of {} goes on without this command, even if it is still queued.\n\
                 To stop it: soloist cancel {id}\nTo follow it: soloist logs -f {id}",
                deployment.release()
            ));
            Ok(Err(status.into()))
        }
    }
}

impl Manner {
    pub async fn publish(&self, api: &Api, release: Release, lease: Option<LeaseRequest>) -> Result<Answer> {
        let Release { revision, slug, params, sequence } = release;
        let (params, if_busy, override_freeze) = (Params::new(params)?, self.if_busy(), self.override_freeze);
        let (on_behalf_of, tenant) = (self.on_behalf_of.clone(), self.tenant.clone());
        let spec = Spec {
            on_behalf_of,
            tenant,
            slug,
            revision,
            params,
            if_busy,
            sequence,
            lease,
            override_freeze,
            ..Spec::default()
        };
        self.ask(api, "publish", json!(spec)).await
    }

    pub async fn roll_back(&self, api: &Api, to: Option<Revision>, lease: Option<LeaseRequest>) -> Result<Answer> {
        let body = json!({ "to": to, "if_busy": self.if_busy(), "lease": lease, "override_freeze": self.override_freeze,
            "on_behalf_of": self.on_behalf_of, "tenant": self.tenant });
        self.ask(api, "rollback", given(body)).await
    }

    fn if_busy(&self) -> IfBusy {
        if self.queue { IfBusy::Queue } else { IfBusy::Reject }
    }

    async fn ask(&self, api: &Api, action: &str, body: Value) -> Result<Answer> {
        // There is always a key, so that a retry after a lost reply cannot publish twice.
        let key = self.idempotency_key.as_ref().map_or_else(|| Uuid::new_v4().to_string(), ToString::to_string);
        let request = api.request(Method::POST, &["apps", self.app.as_str(), action]).header("Idempotency-Key", &key);
        match api.call(request.json(&body)).await {
            Ok(deployment) => {
                announce(&deployment);
                Ok(Answer::Accepted(deployment))
            }
            Err(error) if api.may_have_acted(&error) && body["lease"].is_object() => Err(error.context(
                "Nothing was run. A try may have claimed the app, which is then free when its lease ends. The last try",
            )),
            Err(error) if api.may_have_acted(&error) => Err(error.context(format!(
                "A try may have got through, so repeat this with --idempotency-key {key}. The last try"
            ))),
            Err(error) => {
                Ok(Answer::Joined(api.get(&["deployments", &winner(api, &self.app, error)?.to_string()]).await?))
            }
        }
    }
}

fn announce(deployment: &Deployment) {
    let Deployment { app, revision, rollback_of, .. } = deployment;
    if let Some(target) = rollback_of {
        let revision = revision.as_ref().map(|revision| format!("{revision}, ")).unwrap_or_default();
        show::note(format_args!("Rolling {app} back to {revision}the release of deployment {target}."));
    }
    if deployment.created_app {
        show::note(format_args!("Created a new app, {app}. `soloist status` lists all apps."));
    }
    if deployment.overrides_freeze {
        show::note(format_args!("This passes the freeze of {app}, which stays in place."));
    }
}

/// The deployment to follow after a lost race, if its result would be the caller's own.
fn winner(api: &Api, app: &AppId, mut error: anyhow::Error) -> Result<Uuid> {
    let Some(Problem { rival: Some(rival), detail, .. }) = error.downcast_mut() else { return Err(error) };
    let (id, who) = (
        rival.deployment_id,
        format!("{} since {}", who(&rival.by, rival.on_behalf_of.as_ref()), show::time(rival.since)),
    );
    if rival.same_request {
        show::note(format_args!("{app} is already being published with the same request, by {who}."));
        return Ok(id);
    }
    if !api.json {
        let revision = rival.revision.as_ref().map_or("no revision".into(), |revision| format!("revision {revision}"));
        let target = if rival.rollback_to.is_some() { " and name the target with --to" } else { "" };
        *detail = format!(
            "{app} is held by deployment {id} ({revision}, by {who}), so yours was not published. To go next, add --queue{target}."
        );
    }
    Err(error)
}
