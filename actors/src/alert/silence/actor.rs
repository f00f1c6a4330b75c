//! The SilenceActor: keeps this replica's copy of the silences in step with the database.

use std::{sync::Arc, time::Duration};

use actix::{Actor, Context, Handler, Recipient, ResponseActFuture, fut};
use tokio::{sync::watch, task::spawn_blocking, time::Instant};

use super::{SilenceSet, Silences};
use crate::{
    alert::sql,
    runtime::{POLL, Periodic, Tick, Ticker, takes_ticks},
    store::{Db, Wakeup},
};

/// Only the SilenceActor changes it.
#[derive(Default)]
pub(super) struct Known {
    pub set: Arc<SilenceSet>,
    /// When the last attempt to bring it up to date began.
    pub tried: Option<Instant>,
}

pub(crate) struct SilenceActor {
    db: Db,
    known: watch::Sender<Known>,
    /// It sends what a silence held back.
    incidents: Recipient<Tick>,
    ticker: Ticker,
}

impl SilenceActor {
    pub fn new(silences: &Silences, incidents: Recipient<Tick>) -> Self {
        Self { db: silences.db.clone(), known: silences.known.clone(), incidents, ticker: Ticker::New }
    }
}

impl Actor for SilenceActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(SilenceActor);

impl Handler<Wakeup> for SilenceActor {
    type Result = ();

    fn handle(&mut self, _: Wakeup, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

impl Periodic for SilenceActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (db, known, incidents) = (self.db.clone(), self.known.clone(), self.incidents.clone());
        Box::pin(fut::wrap_future(async move {
            let (asked, earlier) = (Instant::now(), known.borrow().set.clone());
            if let Ok(Some((version, silences))) = sql::load_silences(&db, earlier.version).await
                && let Ok(set) = spawn_blocking(move || SilenceSet::new(version, &silences, &earlier)).await
            {
                known.send_modify(|known| known.set = Arc::new(set));
                incidents.do_send(Tick);
            }
            known.send_modify(|known| known.tried = Some(asked));
            POLL
        }))
    }
}
