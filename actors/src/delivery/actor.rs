//! The SinkActor: takes one sink's due deliveries from the outbox, and keeps to the sink's pace.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use actix::{Actor, ActorFutureExt, Context, Handler, Message, ResponseActFuture, WrapFuture};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use super::{Destination, sql};
use crate::{
    lease::Reservation,
    runtime::{POLL, Periodic, Ticker, beside, takes_ticks},
};

pub(crate) struct SinkActor {
    destination: Arc<Destination>,
    /// No take begins before this.
    next_take: Instant,
    /// When a paced sink may get the next delivery that goes past the outbox.
    next_direct: Instant,
    /// A sink that is new gets the events from then on. None if PostgreSQL was away.
    started_at: Option<Timestamp>,
    ticker: Ticker,
}

impl SinkActor {
    pub fn new(destination: Arc<Destination>) -> Self {
        let started_at = destination.outbox.db.clock().earliest();
        Self { destination, started_at, next_take: Instant::now(), next_direct: Instant::now(), ticker: Ticker::New }
    }

    /// Starts what was taken, and gives the pause before the next take.
    fn start(&mut self, reservation: Reservation, taken: Vec<sql::Taken>) -> Duration {
        let pace = taken.first().map(|taken| self.destination.pace(&taken.content)).unwrap_or_default();
        let took_all = taken.len() < reservation.places() && pace.is_zero();
        self.next_take = Instant::now() + pace;
        self.destination.start(reservation, taken);
        self.destination.is_caught_up.store(took_all, Relaxed);
        if took_all { POLL } else { Duration::ZERO }
    }
}

/// Keeps a long queue of one key out of the way, or each take would walk all of it.
async fn defer(destination: Arc<Destination>) -> ! {
    loop {
        if !sql::defer_deliveries(&destination.outbox.db, &destination.config.name).await.unwrap_or(false) {
            sleep(POLL).await;
        }
    }
}

impl Actor for SinkActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        beside(ctx, defer(self.destination.clone()));
        self.start_passes(ctx);
    }
}

takes_ticks!(SinkActor);

impl Periodic for SinkActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (destination, next_take, since) = (self.destination.clone(), self.next_take, self.started_at);
        let take = async move {
            let Destination { outbox, config, room, paces, is_caught_up, .. } = &*destination;
            if Instant::now() < next_take {
                sleep_until(next_take).await;
            }
            if !config.filter.events.is_empty() && sql::queue_events(&outbox.db, config, since).await.unwrap_or(false) {
                destination.wake();
            }
            is_caught_up.store(false, Relaxed);
            room.has_space().await;
            let reservation = room.try_reserve(usize::MAX, Uuid::new_v4())?;
            let taken = sql::take_deliveries(&outbox.db, config, &reservation, paces).await;
            Some((reservation, taken.unwrap_or_default()))
        };
        Box::pin(
            take.into_actor(self).map(|taken, this, _| {
                taken.map_or(Duration::ZERO, |(reservation, taken)| this.start(reservation, taken))
            }),
        )
    }
}

/// Asks when a delivery may go past the outbox. None if that is later than `by`.
#[derive(Message)]
#[rtype(result = "Option<Instant>")]
pub(super) struct TakeTurn {
    pub pace: Duration,
    /// It waits for no other.
    pub is_urgent: bool,
    pub by: Instant,
}

impl Handler<TakeTurn> for SinkActor {
    type Result = Option<Instant>;

    fn handle(&mut self, asked: TakeTurn, _: &mut Context<Self>) -> Option<Instant> {
        let now = Instant::now();
        let turn = if asked.is_urgent { now } else { now.max(self.next_direct) };
        (turn < asked.by).then(|| {
            self.next_direct = now.max(self.next_direct) + asked.pace;
            turn
        })
    }
}
