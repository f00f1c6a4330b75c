//! Which release a rollback returns to.

use std::sync::Arc;

use super::{IfBusy, Rollback, sql::RollbackChoices};
use crate::value::{Choice, Code, Deployment, Error, Result, Runner, Status};

pub(super) enum Target {
    Release(Deployment),
    /// This build is under way, so what "back" means is about to change.
    AfterBuild(Arc<Deployment>, Deployment),
}

fn named(deployment: &Deployment) -> String {
    let Deployment { id, revision, .. } = deployment;
    revision.as_ref().map_or(id.to_string(), |revision| format!("{revision} ({id})"))
}

pub(super) fn choose(rollback: &Rollback, choices: RollbackChoices) -> Result<Target> {
    let (app, RollbackChoices { named: fitting, live, previous, attempt, .. }) = (&rollback.app, choices);
    let nothing = |cause: String| {
        let advice = "Name a successful deployment from its history, or publish anew.";
        Error::new(Code::NothingToRollBack, format!("{cause} {advice}"))
    };
    let ambiguous = |all: [Option<&Deployment>; 2], detail: String| {
        let choices = all.into_iter().flatten().map(|it| Choice { id: it.id, revision: it.revision.clone() }).collect();
        Err(Error { choices, ..Error::new(Code::AmbiguousRollback, detail) })
    };
    let asked = rollback.to_revision.as_ref().map(ToString::to_string).or(rollback.to.map(|id| id.to_string()));
    let (target, running) = match (asked, &fitting[..], live, attempt) {
        (Some(asked), [], ..) => return Err(nothing(format!("{asked} is not a successful deployment of {app}."))),
        (Some(_), [only], ..) => (Some(only.clone()), None),
        (Some(asked), [later, earlier, ..], ..) => {
            let ids = format!("{} is the latest, and {} had other params", later.id, earlier.id);
            return ambiguous(
                [Some(later), Some(earlier)],
                format!("{asked} was released with different params. Name a deployment's id: {ids}."),
            );
        }
        (None, _, Some(live), Some(attempt)) if attempt.id != live.id => {
            let is_running = attempt.status == Status::Building;
            let is_this_rollback =
                attempt.rollback_of.is_some() && attempt.rollback_of == previous.as_ref().map(|it| it.id);
            if is_running && (is_this_rollback || rollback.if_busy == IfBusy::Reject) {
                (previous, (!is_this_rollback).then_some(attempt))
            } else {
                let state = if is_running {
                    "is still building".into()
                } else {
                    format!("ended as {}", attempt.status.as_str())
                };
                let before = previous
                    .as_ref()
                    .map(|it| format!(", or {}, the release before that", named(it)))
                    .unwrap_or_default();
                return ambiguous(
                    [Some(&live), previous.as_ref()],
                    format!(
                        "The last attempt on {app}, {}, {state}, so \"back\" can mean two things. Name the target with `to` \
                     (--to on the command line): {}, the last release that succeeded{before}.",
                        named(&attempt),
                        named(&live),
                    ),
                );
            }
        }
        (None, ..) => (previous, None),
    };
    let target = target.ok_or_else(|| nothing(format!("{app} has no release before the live one.")))?;
    if target.runner == Runner::Caller && rollback.lease.is_none() {
        let command = format!("soloist run {app} --rollback --to {} -- COMMAND", target.id);
        let cause = format!(
            "{} was deployed by a command on its caller's machine, which the server does not have",
            named(&target)
        );
        return Err(Error::new(
            Code::RunByCaller,
            format!("{cause}. Check that release out if the command needs its files. Run: {command}"),
        ));
    }
    Ok(match running {
        Some(running) => Target::AfterBuild(running, target),
        None => Target::Release(target),
    })
}
