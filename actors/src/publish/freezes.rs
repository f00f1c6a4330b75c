//! The FreezeActor: lifts each freeze when its end has come.

use std::time::Duration;

use actix::{Actor, Context, ResponseActFuture, fut};

use super::sql;
use crate::{
    runtime::{POLL, Periodic, Ticker, takes_ticks},
    store::{Db, Wakeup, Wakeups},
    value::App,
};

/// The pause when a freeze has ended, but its app's row was locked.
const SOON: Duration = Duration::from_millis(25);

pub(crate) struct FreezeActor {
    db: Db,
    wakeups: Wakeups,
    ticker: Ticker,
}

impl FreezeActor {
    pub fn new(db: Db, wakeups: Wakeups) -> Self {
        Self { db, wakeups, ticker: Ticker::New }
    }
}

/// Logs that a freeze was lifted, and wakes whoever is to build what it held back.
pub(super) fn announce_unfrozen(wakeups: &Wakeups, app: &App, by: &str) {
    tracing::info!(by, app = %app.app, "app unfrozen");
    wakeups.send(app.running.iter().flat_map(|holder| [Wakeup::Dispatch, Wakeup::Changed(holder.id)]));
    wakeups.wrote_events();
}

impl Actor for FreezeActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(FreezeActor);

impl Periodic for FreezeActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (db, wakeups) = (self.db.clone(), self.wakeups.clone());
        Box::pin(fut::wrap_future(async move {
            let Ok(lifted) = sql::lift_ended_freezes(&db).await else { return POLL };
            lifted.apps.iter().for_each(|app| announce_unfrozen(&wakeups, app, "soloist"));
            lifted.seconds.map_or(POLL, |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(SOON).min(POLL))
        }))
    }
}
