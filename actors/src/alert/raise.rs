//! Decides on an alert: Redis first, then PostgreSQL, and without PostgreSQL the direct way.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::{
    RaiseOutcome,
    attempt::backoff,
    direct::Backlog,
    memory::Memory,
    outbox::Lane,
    policy::{Draft, Slot},
    record::{Lookups, Records, Verdict},
    resolve::Resolves,
};
use crate::{
    Code, Error, Result,
    availability::{StoreError, Stored},
    batch::{Batcher, column},
    shared::Shared,
    window_claim::{BRIEF, Claim, Holding, STORE_LIMIT},
};

/// Long enough for a rival's whole attempt.
const RIVAL_LIMIT: Duration = Duration::from_secs(14);
/// About a day's worth.
const OWN_ATTEMPTS: u32 = 400;
const MAX_COUNTED: usize = 100_000;

/// What the AlertActor works with. It outlives a restart of the actor.
pub(crate) struct Alerts {
    pub shared: Arc<Shared>,
    /// Deliveries in flight.
    pub sending: TaskTracker,
    pub(super) memory: Arc<Mutex<Memory>>,
    pub(super) unrecorded: Mutex<Backlog>,
    pub(super) lanes: Vec<Arc<Lane>>,
    pub(super) resolves: Batcher<Resolves>,
    records: Batcher<Records>,
    lookups: Batcher<Lookups>,
    /// Duplicates not yet counted in the database, by the alert that held them back.
    suppressed: Mutex<HashMap<Uuid, i64>>,
}

impl Alerts {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        let (sending, runtime) = (TaskTracker::new(), &shared.threads.actors.runtime);
        let memory = Arc::<Mutex<Memory>>::default();
        let lanes = column(&shared.routes.all, |route| {
            Lane::new(shared.clone(), route.clone(), memory.clone(), sending.clone())
        });
        Arc::new(Self {
            records: Batcher::start(Records { db: shared.db.clone(), lanes: lanes.clone() }, runtime),
            lookups: Batcher::start(Lookups(shared.db.clone()), runtime),
            lanes,
            sending,
            resolves: Batcher::start(Resolves { shared: shared.clone(), memory: memory.clone() }, runtime),
            memory,
            unrecorded: Mutex::default(),
            suppressed: Mutex::default(),
            shared,
        })
    }

    pub(super) async fn raise(&self, draft: Arc<Draft>) -> Result<RaiseOutcome> {
        let outcome = self.decide(draft).await;
        self.shared.metrics.alerts.count(match outcome {
            Ok(RaiseOutcome::Accepted { .. }) => "accepted",
            Ok(RaiseOutcome::Duplicate) => "duplicate",
            Err(_) => "refused",
        });
        outcome
    }

    /// For Soloist's own alerts, which have no caller to try again.
    pub(super) async fn insist(self: Arc<Self>, draft: Arc<Draft>) {
        for attempts in 1..=OWN_ATTEMPTS {
            if self.raise(draft.clone()).await.is_ok() {
                return;
            }
            sleep(backoff(attempts, None)).await;
        }
        tracing::error!(alert = %draft.name, subject = %draft.subject, "an alert of Soloist's own could not be raised");
    }

    async fn decide(&self, draft: Arc<Draft>) -> Result<RaiseOutcome> {
        let began = Instant::now();
        // While PostgreSQL answers, memory and Redis only tell what to ask it first.
        let unknown = draft.slot().filter(|slot| self.memory.lock().find(*slot, began) != Claim::Held);
        let claimed = match unknown {
            Some(slot) => self.shared.windows.try_claim(&slot.redis_key(), draft.id).await.ok(),
            None => None,
        };
        let holding = if claimed.is_some() { Holding::UnlessForgotten } else { Holding::Always };
        let mut seems_held = draft.slot().is_some() && (unknown.is_none() || claimed == Some(false));
        loop {
            match self.ask_postgres(&draft, seems_held).await {
                Ok(Verdict::Accepted) => {
                    self.hold(draft.slot(), draft.window, Some(holding));
                    return Ok(RaiseOutcome::Accepted { id: draft.id });
                }
                Ok(Verdict::Held { by, rest }) => {
                    self.hold(unknown, rest, (claimed == Some(true)).then_some(holding));
                    self.count(by, 1);
                    return Ok(RaiseOutcome::Duplicate);
                }
                Ok(Verdict::Open) => seems_held = !seems_held,
                Err(StoreError::Contended) if began.elapsed() < STORE_LIMIT => {}
                Err(StoreError::Overloaded) => return Err(Error::overloaded()),
                Err(_) => match Box::pin(self.claim_without_postgres(&draft)).await {
                    Claim::Won => return Box::pin(self.deliver_directly(draft)).await,
                    Claim::Held => return Ok(RaiseOutcome::Duplicate),
                    Claim::Pending => sleep(Duration::from_millis(100)).await,
                },
            }
            if began.elapsed() > RIVAL_LIMIT {
                return Err(Error::new(
                    Code::Unavailable,
                    "Another caller is still sending this alert. Raise it again shortly.",
                ));
            }
        }
    }

    async fn ask_postgres(&self, draft: &Arc<Draft>, seems_held: bool) -> Stored<Verdict> {
        let postgres = self.shared.db.availability();
        if postgres.is_silent() {
            return Err(StoreError::NotSent(String::new()));
        }
        let verdict = match seems_held {
            true => timeout(STORE_LIMIT, self.lookups.call(draft.clone())).await,
            false => timeout(STORE_LIMIT, self.records.call(draft.clone())).await,
        };
        verdict.unwrap_or_else(|_| Err(postgres.timed_out()))
    }

    async fn claim_without_postgres(&self, draft: &Draft) -> Claim {
        let Some(slot) = draft.slot() else { return Claim::Won };
        if let Ok(claim) = self.shared.windows.claim(&slot.redis_key(), draft.id).await {
            return claim;
        }
        let (mut memory, now) = (self.memory.lock(), Instant::now());
        let claim = memory.find(slot, now);
        if claim == Claim::Won {
            memory.set(slot, Claim::Pending, now + BRIEF, now);
        }
        claim
    }

    /// Notes that a window is taken for the `rest` of its time.
    pub(super) fn hold(&self, slot: Option<Slot>, rest: Duration, in_redis: Option<Holding>) {
        let Some(slot) = slot else { return };
        let now = Instant::now();
        self.memory.lock().set(slot, Claim::Held, now + rest, now);
        if let Some(holding) = in_redis {
            self.shared.windows.hold(&slot.redis_key(), rest, holding);
        }
    }

    fn count(&self, holder: Uuid, duplicates: i64) {
        let mut suppressed = self.suppressed.lock();
        if suppressed.len() < MAX_COUNTED || suppressed.contains_key(&holder) {
            *suppressed.entry(holder).or_default() += duplicates;
        }
    }

    pub async fn store_counts(&self) {
        let counts: Vec<(Uuid, i64)> = std::mem::take(&mut *self.suppressed.lock()).into_iter().collect();
        for part in counts.chunks(5000) {
            let left = match self
                .shared
                .db
                .list("count_suppressed", &[&column(part, |c| c.0), &column(part, |c| c.1)])
                .await
            {
                Ok(locked) => locked,
                Err(StoreError::NotSent(_) | StoreError::Contended) => part.to_vec(),
                Err(_) => Vec::new(),
            };
            left.into_iter().for_each(|(holder, duplicates)| self.count(holder, duplicates));
        }
    }
}
