//! Records how builds ended, together with the alert about each that went wrong.

use std::{sync::Arc, time::Duration};

use uuid::Uuid;

use super::{AppId, Builds, Status, claim::Dead};
use crate::{
    alert::Notice,
    availability::Stored,
    batch::{Batch, column},
    heartbeat::LeaseKey,
    hint::Hint,
    postgres::IfLocked,
    shared::Shared,
};

#[derive(Clone)]
pub(super) struct Finish {
    pub lease: LeaseKey,
    pub app: AppId,
    pub status: Status,
    pub url: Option<String>,
    pub error: Option<String>,
    /// It comes from a bystander, and holds only if the lease has run out.
    pub if_expired: bool,
}

impl Finish {
    fn notice(&self, shared: &Shared) -> Option<serde_json::Value> {
        let kind = match self.status {
            Status::Failed => Notice::PUBLISH_FAILED,
            Status::Abandoned => Notice::PUBLISH_ABANDONED,
            _ => return None,
        };
        let (app, id) = (&self.app, self.lease.id);
        let message = format!("The publish of {app} did not go live. {}", self.error.as_deref().unwrap_or_default());
        Some(shared.notice(id, kind.about(&format!("{app}/{id}"), message), None))
    }
}

pub(super) struct Finishes(pub Arc<Shared>);

impl Batch for Finishes {
    type Item = Finish;
    type Reply = ();
    const SPACING: Duration = Duration::from_millis(16);

    async fn run(&self, all: &[Finish], if_locked: IfLocked) -> Stored<Vec<()>> {
        // The statement takes a deployment once. The owner and a bystander can both speak for one,
        // and then each gets a statement of its own.
        let mut ids = column(all, |finish| finish.lease.id);
        ids.sort_unstable();
        let shares_id = ids.windows(2).any(|pair| pair[0] == pair[1]);
        for finishes in all.chunks(if shares_id { 1 } else { all.len() }) {
            self.record(finishes, if_locked).await?;
        }
        Ok(vec![(); all.len()])
    }
}

impl Finishes {
    async fn record(&self, finishes: &[Finish], if_locked: IfLocked) -> Stored<()> {
        let shared = &self.0;
        let notices: Vec<_> = finishes.iter().filter_map(|finish| finish.notice(shared)).collect();
        let has_notices = !notices.is_empty();
        let rows = shared
            .db
            .if_locked(if_locked)
            .call(
                "finish",
                &[
                    &column(finishes, |finish| finish.lease.id),
                    &column(finishes, |finish| finish.lease.token),
                    &column(finishes, |finish| finish.app.as_str()),
                    &column(finishes, |finish| finish.status.as_str()),
                    &column(finishes, |finish| finish.url.as_deref()),
                    &column(finishes, |finish| finish.error.as_deref()),
                    &finishes.iter().filter(|f| f.if_expired).map(|f| f.lease.id).collect::<Vec<_>>(),
                    &serde_json::Value::from(notices),
                ],
            )
            .await?;
        for row in rows {
            let ended: Vec<Uuid> = row.try_get("ended")?;
            for Finish { lease, app, status, error, .. } in finishes.iter().filter(|f| ended.contains(&f.lease.id)) {
                match error {
                    Some(error) => {
                        tracing::warn!(deployment = %lease.id, %app, status = status.as_str(), error, "build ended")
                    }
                    None => tracing::info!(deployment = %lease.id, %app, status = status.as_str(), "build ended"),
                }
                shared.metrics.builds.count(status.as_str());
                shared.hints.send(Hint::Changed(lease.id));
            }
            if row.try_get("promoted")? {
                shared.hints.send(Hint::Dispatch);
            }
        }
        if has_notices {
            shared.routes.wake();
        }
        Ok(())
    }
}

impl Builds {
    pub(super) async fn abandon(&self, dead: Dead) -> Stored<()> {
        let error = "Its replica died, or lost the database, before the build ended. Publish again.";
        let lease = LeaseKey { id: dead.id, token: dead.token };
        let finish = Finish {
            lease,
            app: dead.app,
            status: Status::Abandoned,
            url: None,
            error: Some(error.into()),
            if_expired: true,
        };
        self.finishes.call(finish).await
    }
}
