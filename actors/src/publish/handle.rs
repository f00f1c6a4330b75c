//! Answers the requests that ask for a deployment.

use std::{sync::Arc, time::Duration};

use actix::Addr;
use serde::Serialize;
use serde_json::json;
use tokio::{sync::oneshot, time::timeout};
use uuid::Uuid;

use super::{
    LeaseRequest, Publish, PublishOutcome, RegistryActor, Rollback, Spec, Submit, replay,
    rollback::{Target, choose},
    sql, unknown_app,
};
use crate::{
    access::Caller,
    runtime::{Forwarder, Outcomes},
    store::{Db, StoreError},
    value::{Code, Error, IdempotencyKey, Period, Result, Tenant, Trusted, caller_name, digest},
};

const ANSWER_LIMIT: Duration = Duration::from_secs(6);

pub(crate) struct Publishing {
    pub has_orchestrator: bool,
    /// For a caller who names no length.
    pub lease: Period,
    pub db: Db,
    pub registry: Arc<Addr<RegistryActor>>,
    pub forwarder: Arc<Forwarder>,
    pub outcomes: Outcomes,
}

impl Publishing {
    pub async fn publish(&self, mut publish: Publish, caller: &Caller) -> Result<PublishOutcome> {
        apply_token(caller, &mut publish.spec.tenant, &mut publish.idempotency_key);
        caller_name(&publish.by)?;
        let spec =
            || Spec { lease: publish.spec.lease.as_ref().map(LeaseRequest::without_token), ..publish.spec.clone() };
        let fingerprint = publish.idempotency_key.as_ref().map(|_| fingerprint(&spec()));
        self.submit(sql::Candidate::new(publish, fingerprint, None)).await
    }

    pub async fn roll_back(&self, mut rollback: Rollback, caller: &Caller) -> Result<PublishOutcome> {
        apply_token(caller, &mut rollback.tenant, &mut rollback.idempotency_key);
        caller_name(&rollback.by)?;
        let choices = sql::rollback_choices(&self.db, &rollback).await?.ok_or_else(|| unknown_app(&rollback.app))?;
        let fingerprint = rollback.idempotency_key.as_ref().map(|_| rollback_fingerprint(&rollback));
        // The key comes first: since it was used, its target may have been pruned.
        if let Some(earlier) = &choices.earlier {
            return replay(earlier, choices.fingerprint == fingerprint);
        }
        let target = match choose(&rollback, choices)? {
            Target::Release(target) => target,
            Target::AfterBuild(running, target) => {
                self.outcomes.count("in_progress");
                return Ok(PublishOutcome::InProgress { running, same_request: false, rollback_to: Some(target.id) });
            }
        };
        let Rollback { app, if_busy, lease, override_freeze, on_behalf_of, tenant, by, idempotency_key, .. } = rollback;
        let spec = Spec {
            revision: target.revision,
            params: target.params,
            if_busy,
            lease,
            override_freeze,
            on_behalf_of,
            tenant,
            ..Spec::default()
        };
        let publish = Publish { spec, idempotency_key, ..Publish::new(app, by) };
        self.submit(sql::Candidate::new(publish, fingerprint, Some(target.id))).await
    }

    async fn submit(&self, mut candidate: sql::Candidate) -> Result<PublishOutcome> {
        if let Some(lease) = &mut candidate.publish.spec.lease {
            lease.check(self.lease)?;
        } else if !self.has_orchestrator {
            return Err(Error::new(
                Code::NotConfigured,
                "No orchestrator is configured. Deploy from your own machine with `soloist run APP -- COMMAND`, or add a \
                 [publish] section with command = [\"./deploy.sh\"] or url = \"https://…\" to the config file, and restart Soloist.",
            ));
        }
        let (answer, answered) = oneshot::channel();
        self.forwarder.forward(&self.registry, Submit { candidate: Arc::new(candidate), answer, unsure: false });
        let outcome = match timeout(ANSWER_LIMIT, answered).await {
            Ok(answer) => answer.unwrap_or_else(|_| Err(Error::interrupted())),
            Err(late) => Err(StoreError::Unknown(late.to_string()).into()),
        };
        self.outcomes.count(match &outcome {
            Ok(PublishOutcome::Accepted(_)) => "accepted",
            Ok(PublishOutcome::InProgress { .. }) => "in_progress",
            Err(_) => "refused",
        });
        outcome
    }
}

fn apply_token(caller: &Caller, tenant: &mut Option<Tenant>, key: &mut Option<IdempotencyKey>) {
    *tenant = caller.tenant.clone().or(tenant.take());
    // Keys are kept by the caller's name, which a later token can have too.
    if let Some((token, key)) = caller.token.zip(key.as_mut()) {
        *key = IdempotencyKey::trusted(format!("{token} {key}"));
    }
}

/// It is stored with an idempotency key, so the same request must give the same one in every release.
fn fingerprint(request: &impl Serialize) -> Uuid {
    digest(&[&json!(request).to_string()])
}

fn rollback_fingerprint(rollback: &Rollback) -> Uuid {
    let Rollback { to, to_revision, if_busy, lease, override_freeze, on_behalf_of, tenant, .. } = rollback;
    let (revision, lease) =
        (to_revision.as_ref().filter(|_| to.is_none()), lease.as_ref().map(LeaseRequest::without_token));
    match (revision, lease, override_freeze, on_behalf_of, tenant) {
        (None, None, false, None, None) => fingerprint(&("rollback", to, if_busy)),
        more => fingerprint(&("rollback", to, if_busy, more)),
    }
}
