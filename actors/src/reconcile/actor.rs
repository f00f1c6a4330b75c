//! The ReconcilerActor: asks PostgreSQL which jobs are due, and claims their windows.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::prelude::*;
use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::{Jobs, run::RunEnd};
use crate::{
    Name, alert::Notice, availability::Stored, heartbeat::LeaseKey, hint::POLL, postgres::IfLocked,
    supervise::Periodic, window_claim::Holding,
};

/// How long a rival who has the Redis claim gets to put its run on record.
const GIVE_WAY: Duration = Duration::from_millis(100);
const REGISTER_EVERY: Duration = Duration::from_secs(3600);

pub(crate) struct ReconcilerActor {
    jobs: Arc<Jobs>,
    registered: Option<Instant>,
    /// Jobs whose Redis claim was refused in the last pass.
    gave_way: HashSet<Name>,
}

#[derive(Deserialize)]
struct Survey {
    name: Name,
    window: Timestamp,
    /// Seconds until it is due.
    wait: f64,
    running: Option<Uuid>,
    /// The run's token, if its lease has run out.
    dead: Option<Uuid>,
    overdue: bool,
}

enum Next {
    After(Duration),
    GaveWay(Name),
}

impl ReconcilerActor {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self { jobs, registered: None, gave_way: HashSet::new() }
    }
}

impl Actor for ReconcilerActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if !self.jobs.known.is_empty() {
            self.repeat(ctx, self.jobs.shared.hints.jobs.clone());
        }
    }
}

impl Periodic for ReconcilerActor {
    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (jobs, gave_way) = (self.jobs.clone(), std::mem::take(&mut self.gave_way));
        let register = self.registered.is_none_or(|at| at.elapsed() > REGISTER_EVERY);
        let tick = async move {
            let registered = register && jobs.register().await?;
            let names: Vec<&str> = jobs.known.keys().map(Name::as_str).collect();
            let surveys: Vec<Survey> = jobs.shared.db.list("survey_jobs", &[&names]).await?;
            Stored::Ok((registered, join_all(surveys.into_iter().map(|survey| tend(&jobs, survey, &gave_way))).await))
        };
        Box::pin(tick.into_actor(self).map(move |steps, this, _| {
            let Ok((registered, steps)) = steps else { return POLL };
            if registered {
                this.registered = Some(Instant::now());
            }
            let pause = |step: Next| match step {
                Next::After(pause) => pause,
                Next::GaveWay(job) => {
                    this.gave_way.insert(job);
                    GIVE_WAY
                }
            };
            steps.into_iter().flatten().map(pause).fold(POLL, Duration::min)
        }))
    }
}

async fn tend(jobs: &Arc<Jobs>, survey: Survey, gave_way: &HashSet<Name>) -> Stored<Next> {
    let (shared, Survey { name, window, wait, running, dead, overdue }) = (&jobs.shared, survey);
    if overdue {
        let message = format!("The job {name} is overdue: it has not succeeded for three windows. Look at its runs.");
        let notice = shared.notice(Uuid::nil(), Notice::JOB_IN_TROUBLE.about(name.as_str(), message), None);
        shared.db.if_locked(IfLocked::Fail).call("report_overdue", &[&name.as_str(), &notice]).await?;
    }
    if let Some((id, token)) = running.zip(dead) {
        let error = Some("Its replica died, or lost the database, before the run ended.".into());
        jobs.finish(
            &name,
            LeaseKey { id, token },
            &RunEnd { status: "abandoned", error, if_expired: true, ..RunEnd::default() },
        )
        .await?;
        return Ok(Next::After(Duration::ZERO));
    }
    let _claiming = jobs.running.token();
    if wait > 0.0 || running.is_some() || shared.draining.is_cancelled() {
        return Ok(Next::After(if wait > 0.0 { Duration::from_secs_f64(wait) } else { POLL }));
    }
    // Redis spares PostgreSQL a race, but its refusal is not final: the claim's holder may have died.
    let (key, id) = (format!("job:{name}:{}", window.as_millisecond()), Uuid::now_v7());
    let claim = shared.windows.try_claim(&key, id).await;
    if matches!(claim, Ok(false)) && !gave_way.contains(&name) {
        return Ok(Next::GaveWay(name));
    }
    if let Some(run) = jobs.begin(&name, id).await? {
        shared.windows.hold(&key, run.window_end.duration_since(run.window_start).unsigned_abs(), Holding::Always);
    }
    Ok(Next::After(GIVE_WAY))
}
