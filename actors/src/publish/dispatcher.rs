//! Moves deployments on that no request is driving: it starts queued ones, adopts orphans, passes
//! on cancels, and marks dead owners' builds abandoned. Each pass starts from the database.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use actix::prelude::*;
use futures_util::future::join_all;
use serde::Deserialize;
use uuid::Uuid;

use super::{Builds, claim::Dead};
use crate::{availability::Stored, hint::POLL, supervise::Periodic};

/// When there was work but its rows were locked.
const SOON: Duration = Duration::from_millis(25);

pub(crate) struct DispatcherActor(pub Arc<Builds>);

#[derive(Deserialize)]
struct Survey {
    waiting: bool,
    orphans: bool,
    cancels: HashSet<Uuid>,
    dead: Vec<Dead>,
}

impl Actor for DispatcherActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let builds = self.0.clone();
        ctx.spawn(fut::wrap_future(async move {
            loop {
                builds.shared.hints.queued.notified().await;
                builds.backlog.store(true, SeqCst);
                builds.offer_room();
            }
        }));
        self.repeat(ctx, self.0.shared.hints.dispatch.clone());
    }
}

impl Periodic for DispatcherActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let builds = self.0.clone();
        Box::pin(fut::wrap_future(async move { dispatch(&builds).await.unwrap_or(POLL) }))
    }
}

async fn dispatch(builds: &Arc<Builds>) -> Stored<Duration> {
    builds.settle_doubts().await?;
    // Cleared first, so that the answer cannot undo a hint that came after its snapshot.
    builds.backlog.store(false, SeqCst);
    let survey: Survey = builds.shared.db.one("survey", &[&builds.shared.settings.replica]).await?;
    builds.backlog.fetch_or(survey.waiting, SeqCst);
    if !survey.cancels.is_empty() {
        let stops = builds.stops.lock();
        stops.iter().filter(|(key, _)| survey.cancels.contains(&key.id)).for_each(|(_, stop)| stop.cancel());
    }
    // Apart from this pass, which must not wait for an app whose row is locked.
    if let Ok(sweep) = builds.sweep.clone().try_lock_owned()
        && !survey.dead.is_empty()
    {
        let builds = builds.clone();
        tokio::spawn(async move {
            join_all(survey.dead.into_iter().map(|dead| builds.abandon(dead))).await;
            drop(sweep);
        });
    }
    let mut pause = POLL;
    for (wanted, adopts) in [(survey.orphans && builds.is_remote(), true), (survey.waiting, false)] {
        if wanted && builds.has_room() {
            pause = pause.min(if builds.take(adopts).await? > 0 { Duration::ZERO } else { SOON });
        }
    }
    Ok(pause)
}
