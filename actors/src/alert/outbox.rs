//! Delivers what PostgreSQL has on record. Each sink has a lane of its own, so none delays another.
//!
//! A delivery is taken for a little longer than an attempt may last. If its replica dies, another
//! takes it when that time is up, under the same id.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use uuid::Uuid;

use super::{
    Notification,
    attempt::{Settles, attempt},
    memory::Memory,
    routes::Route,
};
use crate::{batch::Batcher, heartbeat::persist, hint::POLL, postgres::Param, shared::Shared};

/// Between statements, so that a flood of alerts is taken and settled in large batches.
pub(super) const SPACING: Duration = Duration::from_millis(15);
pub(super) const TAKEN_FOR: Duration = Duration::from_secs(12);

#[derive(Deserialize)]
pub(super) struct Taken {
    pub turn: i64,
    pub attempts: u32,
    pub age: f64,
    #[serde(flatten)]
    pub notification: Notification,
}

impl Taken {
    pub fn first(turn: i64, notification: Notification) -> Self {
        Self { turn, attempts: 1, age: 0.0, notification }
    }
}

pub(super) struct Lane {
    pub route: Arc<Route>,
    shared: Arc<Shared>,
    room: Arc<Semaphore>,
    /// When it last looked, it had room for all that was due.
    caught_up: AtomicBool,
    settles: Batcher<Settles>,
    sending: TaskTracker,
}

/// An attempt to take deliveries: the token that they would bear, and the room to make them.
pub(super) struct Bid {
    lane: Arc<Lane>,
    token: Uuid,
    asked: Instant,
    room: OwnedSemaphorePermit,
    _awaited_by_stop: TaskTrackerToken,
}

impl Lane {
    pub fn new(shared: Arc<Shared>, route: Arc<Route>, memory: Arc<Mutex<Memory>>, sending: TaskTracker) -> Arc<Self> {
        let settles = Settles { shared: shared.clone(), route: route.clone(), memory };
        Arc::new(Self {
            settles: Batcher::start(settles, &shared.threads.actors.runtime),
            room: Arc::new(Semaphore::new(route.concurrency)),
            caught_up: AtomicBool::new(false),
            route,
            shared,
            sending,
        })
    }

    fn bid(self: &Arc<Self>, token: Uuid, room: OwnedSemaphorePermit) -> Option<Bid> {
        let bid =
            Bid { lane: self.clone(), token, asked: Instant::now(), room, _awaited_by_stop: self.sending.token() };
        (!self.shared.released.is_cancelled()).then_some(bid)
    }

    /// For deliveries about to be recorded. They get no room while older or graver ones wait for it.
    pub fn bid_for_new(self: &Arc<Self>, token: Uuid, count: usize) -> Option<Bid> {
        let room = self.room.clone().try_acquire_many_owned(count as u32).ok()?;
        self.bid(token, room).filter(|_| self.caught_up.load(Relaxed) && self.route.paces.is_empty())
    }

    /// Takes what was not taken as it was recorded: resolves, retries, a backlog, a dead replica's deliveries.
    pub async fn run(self: Arc<Self>) {
        tokio::select! {
            () = self.take() => {}
            never = self.defer() => never,
        }
    }

    /// Keeps a long queue of one name and subject out of the way, or each take would walk all of it.
    async fn defer(&self) -> ! {
        loop {
            let has_more = self.shared.db.one("defer_deliveries", &[&self.route.name.as_str()]).await;
            if !has_more.unwrap_or(false) {
                sleep(POLL).await;
            }
        }
    }

    async fn take(self: &Arc<Self>) {
        while let Ok(mut room) = self.room.clone().acquire_owned().await {
            if let Ok(more) = self.room.clone().try_acquire_many_owned(self.room.available_permits() as u32) {
                room.merge(more);
            }
            let most = room.num_permits();
            let Some(bid) = self.bid(Uuid::new_v4(), room) else { return };
            let params: [&dyn Param; _] =
                [&bid.sink(), &bid.token, &TAKEN_FOR.as_secs_f64(), &(most as i64), &self.route.paces];
            let taken: Vec<Taken> = self.shared.db.list("take_deliveries", &params).await.unwrap_or_default();
            // A short take is followed soon, since the next of its name and subject may be waiting for it.
            let spacing =
                if taken.is_empty() { SPACING } else { SPACING.min(Duration::from_millis(taken.len() as u64 - 1)) };
            let (took_all, next_turn) = (taken.len() < most, bid.asked + spacing);
            let pace = taken.first().map(|taken| self.route.pace(&taken.notification)).unwrap_or_default();
            bid.deliver(taken);
            if !pace.is_zero() {
                sleep(pace).await;
            } else if took_all {
                self.caught_up.store(true, Relaxed);
                let _ = timeout(POLL, self.route.wake.notified()).await;
                sleep_until(next_turn).await;
                self.caught_up.store(false, Relaxed);
            }
        }
    }
}

impl Bid {
    pub fn sink(&self) -> &str {
        self.lane.route.name.as_str()
    }

    pub fn deliver(mut self, all: impl IntoIterator<Item = Taken>) {
        for taken in all {
            let (lane, token, asked, place) = (self.lane.clone(), self.token, self.asked, self.room.split(1));
            let delivery = async move {
                let settle = Arc::new(attempt(&lane.shared, &lane.route, taken, token, asked).await);
                // After an error its place stays taken until any pause is on record.
                let _place = place.filter(|_| settle.error.is_some());
                // Past its time the record still counts, unless another replica has taken the delivery.
                let _ = timeout_at(asked + TAKEN_FOR * 5, persist(|| lane.settles.call(settle.clone()))).await;
            };
            self.lane.sending.spawn_on(delivery, &self.lane.shared.threads.work);
        }
    }
}
