//! What an agent is told. Only a real failure is an error result: told that a lost race had
//! failed, an agent would "mend" a sound app and publish again.

use std::num::NonZeroU32;

use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use soloist_actors::{Code, Coordinator, Deployment, Error, LogFrom, Period, PublishOutcome, ReadLog, Status};
use uuid::Uuid;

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

pub async fn published(soloist: &Coordinator, outcome: PublishOutcome) -> Result<CallToolResult, Error> {
    match outcome {
        PublishOutcome::Accepted(deployment) => state(soloist, &deployment, json!({ "outcome": "accepted" })).await,
        PublishOutcome::InProgress { running, same_request } => {
            let next = match same_request {
                true => {
                    format!("Nothing failed: the same request is already being published. {WAIT} Its result is yours.")
                }
                false => format!(
                    "Nothing failed: another request is being published, and yours has not started. {WAIT} Its result is \
                     not yours: afterwards repeat this call unchanged. Or repeat it now with queue = true."
                ),
            };
            Ok(CallToolResult::structured(json!({
                "outcome": "publish_in_progress", "deployment_id": running.id, "same_request": same_request,
                "deployment": running, "next": next,
            })))
        }
    }
}

/// Adds a deployment, and what to do about it, to `result`.
pub async fn state(soloist: &Coordinator, deployment: &Deployment, mut result: Value) -> Result<CallToolResult, Error> {
    let next = match deployment.status {
        Status::Queued | Status::Building => &format!("It has not ended yet, and nothing is wrong. {WAIT}"),
        Status::Succeeded => "This deployment went live. If its revision is the one you asked for, you are done.",
        Status::Failed => {
            "The build failed; the live release is unchanged. Mend the cause in error and log_tail, then publish again."
        }
        Status::Cancelled => {
            "It was cancelled; the live release is unchanged. Publish again only if that is still wanted."
        }
        Status::Abandoned => "Its replica died. The app is not at fault: publish again, unchanged.",
        Status::Superseded => {
            "A later publish (replaced_by) took its place, so this revision was not built. Do not publish it again."
        }
    };
    (result["deployment_id"], result["status"]) = (json!(deployment.id), json!(deployment.status));
    (result["deployment"], result["next"]) = (json!(deployment), json!(next));
    if !matches!(deployment.status, Status::Failed | Status::Abandoned) {
        return Ok(CallToolResult::structured(result));
    }
    (result["error"], result["log_tail"]) = (json!(deployment.error), json!(tail(soloist, deployment.id, TAIL).await?));
    Ok(CallToolResult::structured_error(result))
}

pub async fn tail(soloist: &Coordinator, id: Uuid, lines: NonZeroU32) -> Result<String, Error> {
    let mut page =
        soloist.send(ReadLog { id, from: LogFrom::Last(lines), wait: Period::default(), status: None }).await?;
    let (end, mut text) = (page.stored_lines(), page.text());
    while page.has_more() && page.position() < end {
        page = soloist.send(page.next(Period::default())).await?;
        text += &page.text();
    }
    Ok(text.split_off(text.ceil_char_boundary(text.len().saturating_sub(MAX_LOG))))
}

/// The lines after `after`, as many as fit.
pub async fn onward(soloist: &Coordinator, id: Uuid, after: u64, most: NonZeroU32) -> Result<Value, Error> {
    let page = soloist.send(ReadLog { id, from: LogFrom::After(after), wait: Period::default(), status: None }).await?;
    let (mut text, mut last) = (String::new(), after);
    for (number, line) in page.lines().take(most.get() as usize) {
        if text.len() > MAX_LOG {
            break;
        }
        (text, last) = (text + &line + "\n", number);
    }
    Ok(json!({ "log": text, "last_line": last, "more": last < page.stored_lines() }))
}
