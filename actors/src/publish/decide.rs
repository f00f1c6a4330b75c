//! What to do with a publish, given what the database showed.

use std::sync::Arc;

use super::{IfBusy, PublishOutcome, frozen_app, sql};
use crate::{
    build::sql::Expired,
    value::{Code, Deployment, Error, Result, Runner, Status},
};

pub(super) enum Decision {
    Answer(Result<PublishOutcome>),
    /// Nothing was in the way. Only the claim can tell whether that still holds.
    Claim,
    /// The holder's lease has run out. End its build, and then read again.
    Abandon(Expired),
}

pub(super) fn decide(candidate: &sql::Candidate, seen: &sql::AppState) -> Decision {
    let (app, spec) = (&candidate.publish.app, &candidate.publish.spec);
    let refuse = |code: Code, detail: String| Decision::Answer(Err(Error::new(code, detail)));

    if let Some(earlier) = &seen.earlier {
        return Decision::Answer(replay(
            earlier,
            seen.fingerprint == candidate.fingerprint || earlier.id == candidate.id,
        ));
    }
    if let Some(hold) = seen.frozen.as_ref().filter(|_| !spec.override_freeze) {
        let advice = "Try again when it has been unfrozen. In an incident, an admin can pass the freeze with \
                      override_freeze (--override-freeze).";
        return Decision::Answer(Err(frozen_app(app, hold, advice)));
    }
    if let (Some(asked), Some(highest)) = (spec.sequence, seen.sequence)
        && asked < highest
    {
        let advice = "A newer version was accepted, so do not retry. To go back on purpose, roll back. If that sequence was a mistake, \
                      an admin can run `soloist reset-sequence`.";
        return refuse(Code::StaleSequence, format!("Sequence {asked} is below {highest}. {advice}"));
    }
    let slug = spec.slug.as_ref().or(seen.slug.as_ref()).unwrap_or(&candidate.default_slug);
    if seen.slug_taken {
        let origin = if spec.slug.is_none() && slug.as_str() != app.as_str() {
            format!(", which the id {app} gives,")
        } else {
            String::new()
        };
        return refuse(
            Code::SlugTaken,
            format!("The slug {slug}{origin} belongs to another app. Rename: publish with another slug."),
        );
    }
    match (&seen.holder, seen.expired) {
        (Some(holder), Some(token)) => Decision::Abandon(Expired {
            id: holder.id,
            token,
            is_callers: holder.runner == Runner::Caller,
            has_started: holder.started_at.is_some(),
        }),
        // The freeze holds it back, and this publish goes first.
        (Some(holder), None)
            if seen.frozen.is_some() && holder.status == Status::Queued && !holder.overrides_freeze =>
        {
            Decision::Claim
        }
        (Some(holder), None) if spec.if_busy == IfBusy::Reject => {
            let same_request = holder.is_request(slug, &spec.revision, &spec.params)
                && holder.command.as_deref() == candidate.command();
            Decision::Answer(Ok(PublishOutcome::InProgress {
                running: holder.clone(),
                same_request,
                rollback_to: candidate.rollback_of,
            }))
        }
        _ => Decision::Claim,
    }
}

/// The answer to a request whose idempotency key has made a deployment already.
pub(super) fn replay(earlier: &Arc<Deployment>, is_same_request: bool) -> Result<PublishOutcome> {
    if is_same_request {
        return Ok(PublishOutcome::Accepted(earlier.clone()));
    }
    let detail = "This Idempotency-Key was used for another request. Send the same body again, or use a new key.";
    Err(Error::new(Code::IdempotencyMismatch, detail))
}
