//! `cancel`: stops a deployment, and says what becomes of the one that is queued behind it.

use std::process::ExitCode;

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{App, AppId, Deployment, Status, UserName};
use uuid::Uuid;

use super::{
    api::{Api, given},
    follow, show,
};

/// `target` is what the user wrote: that id, or its app's.
pub async fn cancel(
    api: &Api,
    target: &AppId,
    id: Uuid,
    force: bool,
    with_successor: bool,
    user: Option<UserName>,
    no_wait: bool,
) -> Result<ExitCode> {
    let body = given(json!({ "force": force, "with_successor": with_successor, "on_behalf_of": user }));
    let ask = async |id: Uuid| api.write(Method::POST, &["deployments", &id.to_string(), "cancel"], &body).await;
    let settled = async |mut deployment: Deployment| -> Result<Deployment> {
        while !no_wait && !deployment.status.is_final() {
            let request = api.request(Method::GET, &["deployments", &deployment.id.to_string()]);
            deployment = api.call(request.query(&[("wait", "30s")])).await?;
            if !deployment.status.is_final() {
                show::note("The build has not stopped yet. If it cannot be reached, an admin can cancel with --force.");
            }
        }
        Ok(deployment)
    };
    // Read first: afterwards the successor may be building already, or be gone.
    let Deployment { app, status, .. } = api.get(&["deployments", &id.to_string()]).await?;
    let App { running, queued, frozen, .. } = api.get(&["apps", app.as_str()]).await?;
    let deployment = ask(id).await?;
    // The holder can end at any moment, and its successor then holds the app. So that is cancelled by its own id too.
    let others = running.iter().chain(&queued).skip_while(|other| other.id == id);
    let has_held = status == Status::Building || running.as_ref().is_some_and(|holder| holder.id == id);
    let is_ahead = (*target == app || has_held) && queued.as_ref().is_none_or(|queued| queued.id != id);
    let mut is_too_late = false;
    for next @ Deployment { id, by, .. } in others.filter(|_| is_ahead) {
        let fate = if with_successor {
            let status = settled(ask(*id).await?).await?.status;
            is_too_late |= status == Status::Succeeded;
            match status {
                Status::Cancelled => "was cancelled too.".into(),
                Status::Building => "had started, and is being stopped.".into(),
                status => format!("had ended already, as {}.", status.as_str()),
            }
        } else if next.status == Status::Building {
            format!("has started. To stop it too: soloist cancel {id}")
        } else if frozen.is_some() && !next.overrides_freeze {
            format!("starts when the freeze ends. To stop it too: soloist cancel {id}")
        } else {
            format!("starts next. To stop it too: soloist cancel {id}\nWith --all, cancel stops both at once.")
        };
        show::note(format_args!("{}, queued by {by}, {fate}", next.release()));
    }
    let deployment = settled(deployment).await?;
    api.show(&deployment, follow::verdict)?;
    Ok(if is_too_late || deployment.status == Status::Succeeded { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
