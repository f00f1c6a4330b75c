//! The FeedActor: has new events numbered, and reads them once for all who wait for them on this replica.

use std::{sync::Arc, time::Duration};

use actix::{Actor, ActorFutureExt, Context, Handler, Recipient, ResponseActFuture, WrapFuture};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{EventPage, ListEvents, sql};
use crate::{
    runtime::{POLL, Periodic, Tick, Ticker, takes_ticks},
    store::{Batcher, Db, Stored, Wakeup},
    value::{Event, EventId},
};

/// Under load, so that each statement numbers many events.
const BETWEEN_PASSES: Duration = Duration::from_millis(20);

/// The latest events of the feed.
#[derive(Default)]
pub(crate) struct Tail {
    /// The event before them. None until the feed has been read.
    after: Option<EventId>,
    events: Vec<Event>,
}

impl Tail {
    fn end(&self) -> Option<EventId> {
        self.events.last().map(|last| last.id).or(self.after)
    }

    /// None unless the request's cursor lies in it.
    pub(super) fn page(&self, list: &ListEvents, limit: usize) -> Option<EventPage> {
        let (cursor, after) = (list.cursor?, self.after?);
        let (read, rest) = self.events.split_at_checked((cursor.position() - after.position()).try_into().ok()?)?;
        (read.last().map_or(after, |last| last.id) == cursor).then_some(())?;
        let items = Vec::from_iter(rest.iter().filter(|event| list.wants(event)).take(limit).cloned());
        Some(EventPage { next: items.get(limit - 1).map(|last| last.id).or(self.end())?, items })
    }
}

pub(crate) struct FeedActor {
    db: Db,
    sequencer: Batcher<sql::Sequencer>,
    tail: watch::Sender<Arc<Tail>>,
    /// Those that take events.
    sinks: Vec<Recipient<Tick>>,
    next_pass: Instant,
    ticker: Ticker,
}

impl FeedActor {
    pub fn new(feed: &super::Feed, sinks: Vec<Recipient<Tick>>) -> Self {
        let (db, sequencer, tail) = (feed.db.clone(), feed.sequencer.clone(), feed.tail.clone());
        Self { db, sequencer, tail, sinks, next_pass: Instant::now(), ticker: Ticker::New }
    }
}

/// The events from `known` to `end`. If they fill more than a page, readers do better to read for themselves.
async fn read_tail(db: &Db, known: Option<EventId>, end: EventId) -> Stored<Tail> {
    if known.is_some_and(|known| end.position() - known.position() < 1000)
        && let sql::Read::Page { page, is_last: true } =
            sql::read_events(db, &ListEvents { cursor: known, ..ListEvents::default() }, 1000).await?
    {
        return Ok(Tail { after: known, events: page.items });
    }
    Ok(Tail { after: Some(end), events: Vec::new() })
}

impl Actor for FeedActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(FeedActor);

impl Handler<Wakeup> for FeedActor {
    type Result = ();

    fn handle(&mut self, _: Wakeup, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

impl Periodic for FeedActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (db, sequencer, tail) = (self.db.clone(), self.sequencer.clone(), self.tail.clone());
        let begins = self.next_pass.max(Instant::now());
        self.next_pass = begins + BETWEEN_PASSES;
        let pass = async move {
            if begins > Instant::now() {
                sleep_until(begins).await;
            }
            let (end, known) = (sequencer.call(()).await?, tail.borrow().end());
            if known == Some(end) {
                return Ok(false);
            }
            tail.send_replace(Arc::new(read_tail(&db, known.filter(|_| tail.receiver_count() > 0), end).await?));
            Stored::Ok(true)
        };
        Box::pin(pass.into_actor(self).map(|has_moved, this, _| {
            if has_moved.unwrap_or(false) {
                this.sinks.iter().for_each(|sink| sink.do_send(Tick));
            }
            POLL
        }))
    }
}
