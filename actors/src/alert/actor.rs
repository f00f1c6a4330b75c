//! The AlertActor: starts each raise, and owns what this replica knows of alerts and has not stored yet.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use actix::{
    Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, MessageResult, ResponseActFuture, ResponseFuture,
    WrapFuture, fut,
};
use tokio::{sync::oneshot, task::JoinSet, time::Instant};
use uuid::Uuid;

use super::{Backlog, Finding, Memory, NewAlert, RaiseOutcome, Raiser, Unrecorded, WindowKey, sql};
use crate::{
    delivery::{Sinks, WindowsEnded},
    runtime::{POLL, Periodic, Ticker, takes_ticks},
    store::{BRIEF_CLAIM, StoreError, Wakeup, Wakeups, WindowState},
    value::Result,
};

const MAX_COUNTED: usize = 100_000;
const COUNTS_AT_ONCE: usize = 5000;

pub(crate) struct AlertActor {
    raiser: Arc<Raiser>,
    sinks: Sinks,
    wakeups: Wakeups,
    memory: Memory,
    unrecorded: Backlog,
    /// Duplicates that are not counted in the database yet, by the alert that held them back.
    duplicates: HashMap<Uuid, sql::Duplicates>,
    ticker: Ticker,
}

impl AlertActor {
    pub fn new(raiser: Arc<Raiser>, sinks: Sinks, wakeups: Wakeups) -> Self {
        Self {
            raiser,
            sinks,
            wakeups,
            memory: Memory::default(),
            unrecorded: Backlog::default(),
            duplicates: HashMap::new(),
            ticker: Ticker::New,
        }
    }

    fn count(&mut self, holder: Uuid, more: sql::Duplicates) {
        if self.duplicates.len() < MAX_COUNTED || self.duplicates.contains_key(&holder) {
            let all = self.duplicates.entry(holder).or_default();
            *all = sql::Duplicates { count: all.count + more.count, latest: all.latest.max(more.latest) };
        }
    }

    fn store_counts(&mut self) -> ResponseActFuture<Self, ()> {
        let (db, counts) = (self.raiser.db.clone(), Vec::from_iter(self.duplicates.drain()));
        let store = async move {
            let mut left = Vec::new();
            for part in counts.chunks(COUNTS_AT_ONCE) {
                match sql::count_duplicates(&db, part).await {
                    Ok(locked) => {
                        let locked: HashSet<Uuid> = locked.into_iter().collect();
                        left.extend(part.iter().filter(|(holder, _)| locked.contains(holder)).copied());
                    }
                    Err(StoreError::NotSent(_) | StoreError::Contended) => left.extend(part),
                    // They may have been counted, and must not be counted twice.
                    Err(_) => {}
                }
            }
            left
        };
        Box::pin(
            store
                .into_actor(self)
                .map(|left, this, _| left.into_iter().for_each(|(holder, count)| this.count(holder, count))),
        )
    }

    /// Records the oldest alert that went out without PostgreSQL. Tells whether to go on with the next.
    fn record_oldest(&mut self) -> ResponseActFuture<Self, bool> {
        let Some(oldest) = self.unrecorded.oldest() else { return Box::pin(fut::ready(false)) };
        let (db, sinks, id, key) = (self.raiser.db.clone(), self.sinks.clone(), oldest.alert.id, oldest.alert.key);
        let record = async move { sql::record_delivered(&db, &oldest, &sinks).await };
        Box::pin(record.into_actor(self).map(move |result, this, ctx| {
            if matches!(result, Ok(true)) {
                ctx.notify(WindowsEnded(vec![key]));
            }
            let is_done = matches!(result, Ok(_) | Err(StoreError::Refused(_)));
            if is_done {
                this.unrecorded.remove_if_oldest(id);
                this.sinks.wake();
            }
            is_done
        }))
    }

    /// Resolves to whether there is more to do at once.
    fn store(&mut self) -> ResponseActFuture<Self, bool> {
        Box::pin(self.store_counts().then(|(), this, _| this.record_oldest()))
    }
}

impl Actor for AlertActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(AlertActor);

impl Periodic for AlertActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        Box::pin(self.store().map(|has_more, _, _| if has_more { Duration::ZERO } else { POLL }))
    }
}

/// One step of storing what is only in memory, before a stop. Tells whether there is more.
#[derive(Message)]
#[rtype(result = "bool")]
pub(crate) struct Store;

impl Handler<Store> for AlertActor {
    type Result = ResponseActFuture<Self, bool>;

    fn handle(&mut self, _: Store, _: &mut Context<Self>) -> Self::Result {
        self.store()
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Decide {
    pub alert: NewAlert,
    /// None for an alert of Soloist's own.
    pub answer: Option<oneshot::Sender<Result<RaiseOutcome>>>,
}

impl Handler<Decide> for AlertActor {
    type Result = ();

    /// The raise runs to its end, also if the caller goes away.
    fn handle(&mut self, Decide { alert, answer }: Decide, _: &mut Context<Self>) {
        let remembered =
            alert.window_key().map_or(Finding::NoWindow, |key| Finding::Memory(self.memory.find(key, Instant::now())));
        let (raiser, alert) = (self.raiser.clone(), Arc::new(alert));
        match answer {
            Some(answer) => tokio::spawn(async move { drop(answer.send(raiser.raise(alert, remembered).await)) }),
            None => tokio::spawn(async move { raiser.raise_with_retries(alert).await }),
        };
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Remember {
    pub key: WindowKey,
    pub state: WindowState,
    pub until: Instant,
}

impl Handler<Remember> for AlertActor {
    type Result = ();

    fn handle(&mut self, Remember { key, state, until }: Remember, _: &mut Context<Self>) {
        self.memory.set(key, state, until, Instant::now());
    }
}

/// The claim of last resort, for when both stores are down.
#[derive(Message)]
#[rtype(result = "WindowState")]
pub(super) struct ClaimInMemory(pub WindowKey);

impl Handler<ClaimInMemory> for AlertActor {
    type Result = MessageResult<ClaimInMemory>;

    fn handle(&mut self, ClaimInMemory(key): ClaimInMemory, _: &mut Context<Self>) -> Self::Result {
        let now = Instant::now();
        let state = self.memory.find(key, now);
        if state == WindowState::Free {
            self.memory.set(key, WindowState::Pending, now + BRIEF_CLAIM, now);
        }
        MessageResult(state)
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct CountDuplicate {
    pub holder: Uuid,
}

impl Handler<CountDuplicate> for AlertActor {
    type Result = ();

    fn handle(&mut self, CountDuplicate { holder }: CountDuplicate, _: &mut Context<Self>) {
        self.count(holder, sql::Duplicates { count: 1, latest: self.raiser.db.clock().now() });
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct RecordLater(pub Unrecorded, pub JoinSet<()>);

impl Handler<RecordLater> for AlertActor {
    type Result = ();

    fn handle(&mut self, RecordLater(alert, attempts): RecordLater, _: &mut Context<Self>) {
        self.unrecorded.push(alert, attempts);
    }
}

impl Handler<WindowsEnded> for AlertActor {
    type Result = ResponseFuture<()>;

    /// Tells every replica's memory, and answers once Redis has been told.
    fn handle(&mut self, WindowsEnded(keys): WindowsEnded, _: &mut Context<Self>) -> Self::Result {
        keys.iter().for_each(|key| self.memory.resolve(*key));
        self.wakeups.tell_peers(keys.iter().copied().map(Wakeup::Resolved));
        let raiser = self.raiser.clone();
        Box::pin(async move {
            raiser.redis.forget(keys.into_iter().flat_map(WindowKey::all).map(WindowKey::redis_key)).await
        })
    }
}

impl Handler<Wakeup> for AlertActor {
    type Result = ();

    fn handle(&mut self, wakeup: Wakeup, _: &mut Context<Self>) {
        if let Wakeup::Resolved(key) = wakeup {
            self.memory.resolve(key);
        }
    }
}
