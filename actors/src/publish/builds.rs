//! This replica's room for builds, and the way from a granted lease to a running build.
//!
//! A slot is taken before any statement that could grant a lease, and goes with the build. So
//! when all slots are back, nothing is building and nothing is about to.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    Deployment, Orchestrator, Status, build,
    claim::{Claim, Claims, Order, Owner, Won},
    doubts::Doubt,
    finish::Finishes,
    log::Appends,
};
use crate::{
    availability::{StoreError, Stored},
    batch::Batcher,
    heartbeat::LeaseKey,
    hint::Hint,
    shared::Shared,
};

const GRANTS_AT_ONCE: usize = 256;

pub(crate) struct Builds {
    pub shared: Arc<Shared>,
    pub orchestrator: Option<Arc<dyn Orchestrator>>,
    pub(super) finishes: Batcher<Finishes>,
    pub(super) appends: Batcher<Appends>,
    /// What stops each running build.
    pub(super) stops: Mutex<HashMap<LeaseKey, CancellationToken>>,
    /// Deployments wait for room, so a freed slot is worth a look.
    pub(super) backlog: AtomicBool,
    pub(super) doubts: Mutex<HashMap<Uuid, Doubt>>,
    /// Held while dead owners' builds are being marked abandoned.
    pub(super) sweep: Arc<tokio::sync::Mutex<()>>,
    claims: Batcher<Claims>,
    owner: Owner,
    slots: Arc<Semaphore>,
}

/// A deployment that the database gave to this replica.
#[derive(Deserialize)]
pub(super) struct Grant {
    pub deployment: Arc<Deployment>,
    /// How long it has been building.
    pub seconds: f64,
}

impl Won {
    fn grant(&self) -> Option<Grant> {
        (self.deployment.status == Status::Building)
            .then(|| Grant { deployment: self.deployment.clone(), seconds: 0.0 })
    }
}

/// An attempt to get leases: the token that they would bear, and the room to use them.
pub(super) struct Bid {
    pub token: Uuid,
    pub asked: Instant,
    pub slots: OwnedSemaphorePermit,
    adopts: bool,
}

impl Builds {
    pub fn new(shared: Arc<Shared>, orchestrator: Option<Arc<dyn Orchestrator>>) -> Arc<Self> {
        let Shared { db, settings, threads, .. } = &*shared;
        let remote = orchestrator.as_ref().is_some_and(|orchestrator| orchestrator.is_remote());
        let owner = Owner {
            replica: settings.replica,
            kind: if remote { "remote" } else { "build" },
            seconds: settings.publish.terms.lease.0.as_secs_f64(),
        };
        let runtime = &threads.actors.runtime;
        Arc::new(Self {
            claims: Batcher::start(Claims { db: db.clone(), owner: owner.clone() }, runtime),
            finishes: Batcher::start(Finishes(shared.clone()), runtime),
            appends: Batcher::start(Appends(db.clone()), runtime),
            slots: Arc::new(Semaphore::new(settings.publish.max_builds as usize)),
            stops: Mutex::default(),
            doubts: Mutex::default(),
            sweep: Arc::default(),
            backlog: AtomicBool::new(false),
            owner,
            orchestrator,
            shared,
        })
    }

    pub fn is_remote(&self) -> bool {
        self.owner.kind == "remote"
    }

    pub(super) fn has_room(&self) -> bool {
        self.slots.available_permits() > 0 && self.orchestrator.is_some() && !self.shared.draining.is_cancelled()
    }

    pub(super) fn bid(&self, most: usize, adopts: bool) -> Option<Bid> {
        let count = self.has_room().then(|| self.slots.available_permits().clamp(1, most))?;
        let slots = self.slots.clone().try_acquire_many_owned(count as u32).ok()?;
        Some(Bid { token: Uuid::new_v4(), asked: Instant::now(), slots, adopts })
    }

    /// Tries the claim. A won build starts whether or not anyone awaits the answer.
    pub(super) fn claim(
        self: &Arc<Self>,
        order: Arc<Order>,
    ) -> impl Future<Output = Stored<Option<Arc<Deployment>>>> + use<> {
        let (this, bid) = (self.clone(), self.bid(1, false));
        let claimed = self.claims.call(Claim { order, token: bid.as_ref().map(|bid| bid.token) });
        let task = tokio::spawn(async move {
            let won = claimed.await;
            if let Some(bid) = bid {
                let _ = this.conclude(bid, won.clone().map(|won| won.iter().filter_map(Won::grant).collect()));
            }
            let Some(won) = won? else { return Ok(None) };
            if let Some(replaced) = won.replaced {
                this.shared.hints.send(Hint::Changed(replaced));
            }
            if won.waits_for_room {
                this.shared.hints.send(Hint::Queued);
            }
            Ok(Some(won.deployment))
        });
        async move { task.await.unwrap_or_else(|error| Err(StoreError::Unknown(error.to_string()))) }
    }

    pub(super) fn offer_room(&self) {
        if self.backlog.load(SeqCst) && self.has_room() {
            self.shared.hints.dispatch.notify_one();
        }
    }

    /// Starts waiting deployments, or adopts orphans. Tells how many.
    pub(super) async fn take(self: &Arc<Self>, adopts: bool) -> Stored<usize> {
        let Some(bid) = self.bid(GRANTS_AT_ONCE, adopts) else { return Ok(0) };
        let Owner { replica, kind, seconds } = &self.owner;
        let routine = if adopts { "adopt_builds" } else { "start_builds" };
        let most = bid.slots.num_permits() as i64;
        let grants = self.shared.db.list(routine, &[replica, &bid.token, kind, seconds, &most]).await;
        let count = self.conclude(bid, grants)?;
        if adopts && count > 0 {
            // The former owner may be alive after all.
            self.shared.hints.tell_peers(Hint::Renew);
        }
        Ok(count)
    }

    fn conclude(self: &Arc<Self>, mut bid: Bid, grants: Stored<Vec<Grant>>) -> Stored<usize> {
        if let Err(StoreError::Unknown(_)) = grants {
            self.doubt(bid);
            return grants.map(|_| 0);
        }
        let grants = grants?;
        let count = grants.len();
        grants.into_iter().for_each(|grant| self.launch(&mut bid, grant));
        Ok(count)
    }

    pub(super) fn launch(self: &Arc<Self>, bid: &mut Bid, grant: Grant) {
        let key = LeaseKey { id: grant.deployment.id, token: bid.token };
        let lease = self.shared.leases.granted(key, bid.asked, self.shared.settings.publish.terms);
        let (this, slot, adopted, stop) = (self.clone(), bid.slots.split(1), bid.adopts, CancellationToken::new());
        self.stops.lock().insert(key, stop.clone());
        self.shared.threads.work.spawn(async move {
            build::run(&this, grant, lease, stop, adopted).await;
            this.stops.lock().remove(&key);
            drop(slot);
            this.offer_room();
        });
    }

    /// Waits until nothing is building here, and then closes for good.
    pub async fn idle(&self) {
        let _all = self.slots.acquire_many(self.shared.settings.publish.max_builds).await;
        self.slots.close();
    }
}
