//! Keeps the tables bounded. Each SQL function takes one short step and says where to go on.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, ResponseActFuture, WrapFuture};
use tokio::time::sleep;
use uuid::Uuid;

use crate::{
    runtime::{Periodic, Ticker, takes_ticks},
    store::{Db, Stored},
    value::Period,
};

const EVERY: Duration = Duration::from_secs(1800);
/// A replica that is starting or stopping has no row for a moment, so a version must be found unused twice.
const SECOND_CHECK_AFTER: Duration = Duration::from_secs(30);
/// Leaves most of the database's time to requests.
const BETWEEN_STEPS: Duration = Duration::from_millis(20);

/// Removes what is past the retention now. Each replica also does so about twice an hour.
#[derive(Clone, Debug)]
pub struct Prune;

#[derive(Clone)]
pub(super) struct Pruner {
    db: Db,
    seconds: f64,
}

impl Pruner {
    pub fn new(db: &Db, retention: Period) -> Self {
        Self { db: db.patient(), seconds: retention.0.as_secs_f64() }
    }

    pub async fn prune(&self) -> Stored<()> {
        use crate::{alert, delivery, event, job, lease, publish, token};
        let (db, seconds) = (&self.db, self.seconds);
        in_steps(|after| publish::sql::prune_keys(db, after, seconds)).await?;
        in_steps(|after| publish::sql::prune_deployments(db, after, seconds)).await?;
        in_steps(|after| delivery::sql::prune_outbox(db, after, seconds)).await?;
        in_steps(|after| event::sql::prune_events(db, after, seconds)).await?;
        in_steps(|after| alert::sql::prune_alerts(db, after, seconds)).await?;
        in_steps(|after| alert::sql::prune_incidents(db, after, seconds)).await?;
        in_steps(|after| alert::sql::prune_silences(db, after, seconds)).await?;
        in_steps(|after| job::sql::prune_runs(db, after, seconds)).await?;
        in_steps(|after| token::sql::prune_tokens(db, after)).await?;
        lease::sql::prune_replicas(db).await
    }
}

async fn in_steps<F: Future<Output = Stored<Option<Uuid>>>>(step: impl Fn(Uuid) -> F) -> Stored<()> {
    let mut after = Uuid::nil();
    while let Some(next) = step(after).await? {
        after = next;
        sleep(BETWEEN_STEPS).await;
    }
    Ok(())
}

pub(super) struct PruneActor {
    pruner: Pruner,
    ticker: Ticker,
    /// Versions of the functions that no replica ran at the last pass.
    unused: Vec<String>,
}

impl PruneActor {
    pub fn new(pruner: Pruner) -> Self {
        Self { pruner, ticker: Ticker::New, unused: Vec::new() }
    }
}

impl Actor for PruneActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_later(Duration::from_secs(5), Self::start_passes);
    }
}

takes_ticks!(PruneActor);

impl Periodic for PruneActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (pruner, suspects) = (self.pruner.clone(), std::mem::take(&mut self.unused));
        let pass = async move {
            pruner.prune().await?;
            crate::store::sql::drop_versions(&pruner.db, &suspects).await
        };
        Box::pin(pass.into_actor(self).map(|result, this, _| {
            let pause = if result.is_ok() { EVERY } else { EVERY / 30 };
            this.unused = result.unwrap_or_default();
            // At random times, so that replicas that started together do not prune together.
            if this.unused.is_empty() { pause.mul_f64(0.5 + fastrand::f64()) } else { SECOND_CHECK_AFTER }
        }))
    }
}
