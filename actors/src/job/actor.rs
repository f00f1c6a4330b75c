//! The ReconcilerActor: asks PostgreSQL which jobs are due, and claims their windows.

use std::{collections::HashSet, sync::Arc, time::Duration};

use actix::{Actor, ActorFutureExt, Context, Handler, ResponseActFuture, WrapFuture, fut};
use futures_util::future::join_all;
use tokio::time::Instant;
use uuid::Uuid;

use super::{JobRunner, sql};
use crate::{
    lease::LeaseKey,
    runtime::{POLL, Periodic, Ticker, takes_ticks},
    store::{Holding, Redis, Stored, Wakeup},
    value::Name,
};

/// How long a rival who has the Redis claim gets to put its run on record.
const GIVE_WAY: Duration = Duration::from_millis(100);
const REGISTER_EVERY: Duration = Duration::from_hours(1);

pub(crate) struct ReconcilerActor {
    runner: Arc<JobRunner>,
    redis: Redis,
    registered: Option<Instant>,
    /// Jobs whose Redis claim was refused in the last pass.
    gave_way: HashSet<Name>,
    ticker: Ticker,
}

enum Next {
    After(Duration),
    GaveWay(Name),
}

impl ReconcilerActor {
    pub fn new(runner: Arc<JobRunner>, redis: Redis) -> Self {
        Self { runner, redis, registered: None, gave_way: HashSet::new(), ticker: Ticker::New }
    }
}

impl Actor for ReconcilerActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(ReconcilerActor);

impl Handler<Wakeup> for ReconcilerActor {
    type Result = ();

    fn handle(&mut self, _: Wakeup, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

impl Periodic for ReconcilerActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        if self.runner.known.is_empty() {
            return Box::pin(fut::ready(REGISTER_EVERY));
        }
        let (runner, redis, gave_way) = (self.runner.clone(), self.redis.clone(), std::mem::take(&mut self.gave_way));
        let register = self.registered.is_none_or(|at| at.elapsed() > REGISTER_EVERY);
        let pass = async move {
            let registered = register && runner.register().await?;
            let states =
                sql::read_schedules(&runner.db, &Vec::from_iter(runner.known.keys().map(Name::as_str))).await?;
            let steps = states.into_iter().map(|state| advance(&runner, &redis, state, &gave_way));
            Stored::Ok((registered, join_all(steps).await))
        };
        Box::pin(pass.into_actor(self).map(move |steps, this, _| {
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

/// Takes one job's next step.
async fn advance(
    runner: &Arc<JobRunner>,
    redis: &Redis,
    state: sql::ScheduleState,
    gave_way: &HashSet<Name>,
) -> Stored<Next> {
    let sql::ScheduleState { name, window, wait, running, expired, overdue } = state;
    if overdue {
        runner.report_overdue(&name).await?;
    }
    if let Some((id, token)) = running.zip(expired) {
        runner.abandon(&name, LeaseKey { id, token }).await?;
        return Ok(Next::After(Duration::ZERO));
    }
    let _claiming = runner.running.token();
    if wait > 0.0 || running.is_some() || runner.shutdown.draining.is_cancelled() {
        return Ok(Next::After(if wait > 0.0 { Duration::from_secs_f64(wait) } else { POLL }));
    }
    // Redis spares PostgreSQL a race, but its refusal is not final: the claim's holder may have died.
    let (key, id) = (format!("job:{name}:{}", window.as_millisecond()), Uuid::now_v7());
    if matches!(redis.try_claim(&key, id).await, Ok(false)) && !gave_way.contains(&name) {
        return Ok(Next::GaveWay(name));
    }
    if let Some(run) = runner.begin(&name, id).await? {
        redis.hold(&key, run.window_end.duration_since(run.window_start).unsigned_abs(), Holding::Always);
    }
    Ok(Next::After(GIVE_WAY))
}
