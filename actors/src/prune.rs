//! Keeps the tables bounded. Each routine takes one short step and says where to go on.

use std::{sync::Arc, time::Duration};

use actix::prelude::*;
use uuid::Uuid;

use crate::{availability::Stored, request::request, shared::Shared, supervise::Periodic};

const STEPS: [&str; 6] =
    ["prune_keys", "prune_deployments", "prune_outbox", "prune_alerts", "prune_incidents", "prune_runs"];
const EVERY: Duration = Duration::from_secs(1800);
/// A replica that is starting or stopping has no row for a moment, so a version must be found unused twice.
const SECOND_CHECK_AFTER: Duration = Duration::from_secs(30);
/// Leaves most of the database's time to requests.
const BETWEEN_STEPS: Duration = Duration::from_millis(20);

/// Removes what is past the retention now. Each replica also does so about twice an hour.
#[derive(Clone, Debug)]
pub struct Prune;

request!(Prune => (), |self, core| Ok(prune(&core.shared).await?));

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

pub(crate) struct PruneActor {
    shared: Arc<Shared>,
    /// Versions of the functions that no replica ran at the last pass.
    unused: Vec<String>,
}

impl PruneActor {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, unused: Vec::new() }
    }
}

impl Actor for PruneActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_later(Duration::from_secs(5), |this, ctx| this.repeat(ctx, Arc::default()));
    }
}

impl Periodic for PruneActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (shared, suspects) = (self.shared.clone(), std::mem::take(&mut self.unused));
        let pass = async move {
            prune(&shared).await?;
            shared.db.list::<String>("drop_versions", &[&shared.db.version(), &suspects]).await
        };
        Box::pin(pass.into_actor(self).map(|result, this, _| {
            let pause = if result.is_ok() { EVERY } else { EVERY / 30 };
            this.unused = result.unwrap_or_default();
            // At random times, so that replicas that started together do not prune together.
            if this.unused.is_empty() { pause.mul_f64(0.5 + fastrand::f64()) } else { SECOND_CHECK_AFTER }
        }))
    }
}
