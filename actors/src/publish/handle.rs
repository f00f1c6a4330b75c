//! Answers the requests that ask for a deployment.

use std::{sync::Arc, time::Duration};

use actix::Addr;
use serde::Serialize;
use serde_json::json;
use tokio::{sync::oneshot, time::timeout};
use uuid::Uuid;

use super::{Publish, PublishOutcome, RegistryActor, Rollback, Spec, Submit, replay, sql, unknown_app};
use crate::{
    runtime::{Forwarder, Outcomes},
    store::{Db, StoreError},
    value::{Code, Error, Result, caller_name, digest},
};

const ANSWER_LIMIT: Duration = Duration::from_secs(6);

pub(crate) struct Publishing {
    pub has_orchestrator: bool,
    pub db: Db,
    pub registry: Arc<Addr<RegistryActor>>,
    pub forwarder: Arc<Forwarder>,
    pub outcomes: Outcomes,
}

impl Publishing {
    pub async fn publish(&self, publish: Publish) -> Result<PublishOutcome> {
        caller_name(&publish.by)?;
        let fingerprint = publish.idempotency_key.as_ref().map(|_| fingerprint(&publish.spec));
        self.submit(sql::Candidate::new(publish, fingerprint, None)).await
    }

    pub async fn roll_back(&self, rollback: Rollback) -> Result<PublishOutcome> {
        caller_name(&rollback.by)?;
        let found = sql::rollback_target(&self.db, &rollback).await?;
        let Rollback { app, to, if_busy, by, idempotency_key, .. } = rollback;
        let found = found.ok_or_else(|| unknown_app(&app))?;
        let fingerprint = idempotency_key.as_ref().map(|_| fingerprint(&("rollback", to, if_busy)));
        // The key comes first: since it was used, its target may have been pruned.
        if let Some(earlier) = &found.earlier {
            return replay(earlier, found.fingerprint == fingerprint);
        }
        let target = found.target.ok_or_else(|| {
            let cause = match to {
                Some(id) => format!("{id} is not a successful deployment of {app}."),
                None => format!("{app} has no release before the live one."),
            };
            let advice = "Name a successful deployment from its history, or publish anew.";
            Error::new(Code::NothingToRollBack, format!("{cause} {advice}"))
        })?;
        let spec = Spec { revision: target.revision, params: target.params, if_busy, ..Spec::default() };
        let publish = Publish { spec, idempotency_key, ..Publish::new(app, by) };
        self.submit(sql::Candidate::new(publish, fingerprint, Some(target.id))).await
    }

    async fn submit(&self, candidate: sql::Candidate) -> Result<PublishOutcome> {
        if !self.has_orchestrator {
            return Err(Error::new(
                Code::NotConfigured,
                "No orchestrator is configured. Add a [publish] section with command = [\"./deploy.sh\"] or \
                 url = \"https://…\" to the config file, and restart Soloist.",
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

/// It is stored with an idempotency key, so the same request must give the same one in every release.
fn fingerprint(request: &impl Serialize) -> Uuid {
    digest(&[&json!(request).to_string()])
}
