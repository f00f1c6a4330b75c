//! Keeps the tables bounded. Each routine takes one short step and says where to go on.

use std::{sync::Arc, time::Duration};

use actix::prelude::*;
use uuid::Uuid;

use crate::{availability::Stored, request::request, shared::Shared, supervise::Periodic};

const STEPS: [&str; 6] =
    ["prune_keys", "prune_deployments", "prune_outbox", "prune_alerts", "prune_incidents", "prune_runs"];
const EVERY: Duration = Duration::from_secs(1800);
/// Leaves most of the database's time to requests.
const BETWEEN_STEPS: Duration = Duration::from_millis(20);

/// Removes what is past the retention now. Each replica also does so about twice an hour.
#[derive(Clone, Debug)]
pub struct Prune;

request!(Prune => (), waits: |_| true, |self, core| Ok(prune(&core.shared).await?));

async fn prune(shared: &Shared) -> Stored<()> {
    let (db, seconds) = (shared.db.patient(), shared.settings.retention.0.as_secs_f64());
    for routine in STEPS {
        let mut after = Uuid::nil();
        while let Some(row) = db.call(routine, &[&after, &seconds]).await?.first()
            && let Some(next) = row.try_get(0)?
        {
            after = next;
            tokio::time::sleep(BETWEEN_STEPS).await;
        }
    }
    Ok(())
}

pub(crate) struct PruneActor(pub Arc<Shared>);

impl Actor for PruneActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_later(Duration::from_secs(5), |this, ctx| this.repeat(ctx, Arc::default()));
    }
}

impl Periodic for PruneActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let shared = self.0.clone();
        Box::pin(fut::wrap_future(async move {
            // At random times, so that replicas that started together do not prune together.
            let pause = if prune(&shared).await.is_ok() { EVERY } else { EVERY / 30 };
            pause.mul_f64(0.5 + fastrand::f64())
        }))
    }
}
