//! What to do with a publish, given what the database showed.

use std::sync::Arc;

use super::{
    Deployment, IfBusy, PublishOutcome,
    apps::frozen_app,
    claim::{Dead, Order, Sighting},
};
use crate::{Code, Error, Result};

pub(super) enum Decision {
    Answer(Result<PublishOutcome>),
    /// Nothing was in the way. Only the claim can tell whether that still holds.
    Claim,
    /// Clear the dead holder away, then look again.
    Bury(Dead),
}

pub(super) fn decide(order: &Order, seen: &Sighting) -> Decision {
    let (app, spec) = (&order.publish.app, &order.publish.spec);
    let refuse = |code: Code, detail: String| Decision::Answer(Err(Error::new(code, detail)));

    if let Some(earlier) = &seen.earlier {
        return Decision::Answer(replay(earlier, seen.fingerprint == order.fingerprint || earlier.id == order.id));
    }
    if let Some(hold) = &seen.frozen {
        return Decision::Answer(Err(frozen_app(app, hold)));
    }
    if let (Some(asked), Some(highest)) = (spec.sequence, seen.sequence)
        && asked < highest
    {
        let advice = "A newer version was accepted, so do not retry. To go back on purpose, roll back.";
        return refuse(Code::StaleSequence, format!("Sequence {asked} is below {highest}. {advice}"));
    }
    let slug = spec.slug.as_ref().or(seen.slug.as_ref()).unwrap_or(&order.default_slug);
    if seen.slug_taken {
        return refuse(
            Code::SlugTaken,
            format!("The slug {slug} belongs to another app. Rename: publish with another slug."),
        );
    }
    match (&seen.holder, seen.dead) {
        (Some(holder), Some(token)) => Decision::Bury(Dead { id: holder.id, token, app: app.clone() }),
        (Some(holder), None) if spec.if_busy == IfBusy::Reject => {
            let same_request = holder.is_request(slug, &spec.revision, &spec.params);
            Decision::Answer(Ok(PublishOutcome::InProgress {
                running: holder.clone(),
                same_request,
                rollback_to: order.rollback_of,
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
