//! What an agent is told. Only a real failure is an error result: told that a lost race had
//! failed, an agent would "mend" a sound app and publish again.

use std::num::NonZeroU32;

use futures_util::TryStreamExt;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use soloist_actors::{Code, Deployment, Error, LogFrom, PublishOutcome, ReadLog, Status};
use uuid::Uuid;

use crate::{http::Session, log_pages};

pub const TAIL: NonZeroU32 = NonZeroU32::new(50).expect("50 is not zero");
/// An agent's context is small.
const MAX_LOG: usize = 32 * 1024;
const WAIT: &str = "Call wait_for_deployment with this deployment_id, and change nothing meanwhile.";

pub fn refusal(error: Error) -> CallToolResult {
    let next = match error.code {
        Code::Unavailable | Code::Overloaded => {
            "The app is not at fault. Repeat this call in a few seconds, unchanged."
        }
        _ => "Do as the message says.",
    };
    CallToolResult::structured_error(json!({ "code": error.code, "message": error.detail, "next": next }))
}

pub async fn published(session: &Session, outcome: PublishOutcome) -> Result<CallToolResult, Error> {
    match outcome {
        PublishOutcome::Accepted(deployment) => state(session, &deployment, json!({ "outcome": "accepted" })).await,
        PublishOutcome::InProgress { running, same_request, rollback_to, .. } => {
            let to = rollback_to.map(|to| format!(" and to = {to}")).unwrap_or_default();
            let next = match same_request {
                true => {
                    format!("Nothing failed: the same request is already being published. {WAIT} Its result is yours.")
                }
                false => format!(
                    "Nothing failed, so change nothing in the app. Another request is being published, and its result is \
                     not yours. Repeat this call with queue = true{to}, and wait for the deployment that you get."
                ),
            };
            Ok(CallToolResult::structured(json!({
                "outcome": "publish_in_progress", "deployment_id": running.id, "same_request": same_request,
                "rollback_to": rollback_to, "deployment": running, "next": next,
            })))
        }
    }
}

/// Adds a deployment, and what to do about it, to `result`.
pub async fn state(session: &Session, deployment: &Deployment, mut result: Value) -> Result<CallToolResult, Error> {
    let revision = deployment.revision.as_ref().map_or("no revision".into(), |revision| format!("revision {revision}"));
    let if_yours = |advice: &str| {
        let (status, by) = (deployment.status.as_str(), &deployment.by);
        format!(
            "The deployment of {revision} by {by} ended as {status}. If it is your request: {advice} If it is not, \
             it says nothing about yours: change nothing, and publish your own."
        )
    };
    // Soloist cannot know how far a script got.
    let caution = deployment.started_at.map_or("", |_| " It may have changed part of what is live, so check the app.");
    let next = match deployment.status {
        Status::Queued | Status::Building => format!("It has not ended yet, and nothing is wrong. {WAIT}"),
        Status::Succeeded => if_yours("it is live, and you are done."),
        Status::Failed => if_yours(&format!("mend the cause in error and log_tail, then publish again.{caution}")),
        Status::Cancelled => if_yours(&format!("publish again only if that is still wanted.{caution}")),
        Status::Abandoned => if_yours(&format!(
            "what ran it was stopped and the app is not at fault; publish again, unchanged.{caution}"
        )),
        Status::Superseded => if_yours("a later publish took its place; do not publish again, and see replaced_by."),
    };
    (result["deployment_id"], result["status"]) = (json!(deployment.id), json!(deployment.status));
    (result["deployment"], result["next"]) = (json!(deployment), json!(next));
    if !matches!(deployment.status, Status::Failed | Status::Abandoned) {
        return Ok(CallToolResult::structured(result));
    }
    (result["error"], result["log_tail"]) = (json!(deployment.error), json!(tail(session, deployment.id, TAIL).await?));
    Ok(CallToolResult::structured_error(result))
}

pub async fn tail(session: &Session, id: Uuid, lines: NonZeroU32) -> Result<String, Error> {
    let first = session.send(ReadLog::new(id, LogFrom::Last(lines))).await?;
    let pages = log_pages::starting_with(first, session.clone());
    let mut text = pages.try_fold(String::new(), |text, page| async move { Ok(text + &page.text()) }).await?;
    Ok(text.split_off(text.ceil_char_boundary(text.len().saturating_sub(MAX_LOG))))
}

/// The lines after `after`, as many as fit.
pub async fn onward(session: &Session, id: Uuid, after: u64, most: NonZeroU32) -> Result<Value, Error> {
    let page = session.send(ReadLog::new(id, LogFrom::After(after))).await?;
    let (mut text, mut last) = (String::new(), after);
    for (number, line) in page.lines().take(most.get() as usize) {
        if text.len() > MAX_LOG {
            break;
        }
        (text, last) = (text + &line + "\n", number);
    }
    Ok(json!({ "log": text, "last_line": last, "more": last < page.stored_lines() }))
}
