//! How this replica, its stores and its peers are doing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    ActorHealth, Page,
    availability::Availability,
    coordinator::Core,
    request::{Quota, request},
};

/// Reads this replica's health from memory.
#[derive(Clone, Debug)]
pub struct GetHealth;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// It is not draining, PostgreSQL answers and every actor runs.
    pub ready: bool,
    /// A configured store is down.
    pub degraded: bool,
    pub draining: bool,
    pub replica: Uuid,
    pub postgres: StoreHealth,
    /// Null when none is configured.
    pub redis: Option<StoreHealth>,
    pub actors: BTreeMap<String, ActorHealth>,
}

impl Health {
    /// Like `ready`, but whether or not PostgreSQL answers.
    pub fn takes_alerts(&self) -> bool {
        !self.draining && self.actors.values().all(|actor| actor.running)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StoreHealth {
    pub up: bool,
    pub error: Option<String>,
}

request!(GetHealth => Health, quota: |_| Quota::Unlimited, |self, core| Ok(health(core)));

pub(crate) fn health(core: &Core) -> Health {
    let shared = &core.shared;
    let store = |availability: &Availability| {
        let error = availability.outage().map(|(_, cause)| shared.mask.note(&cause));
        StoreHealth { up: error.is_none(), error }
    };
    let (postgres, redis) = (store(shared.db.availability()), shared.windows.availability().map(store));
    let (draining, actors) = (shared.draining.is_cancelled(), core.supervisor.health());
    Health {
        ready: !draining && postgres.up && actors.values().all(|actor| actor.running),
        degraded: !postgres.up || redis.as_ref().is_some_and(|redis| !redis.up),
        replica: shared.settings.replica,
        draining,
        postgres,
        redis,
        actors,
    }
}

/// Lists the replicas that were seen in the last ten minutes and did not stop cleanly.
#[derive(Clone, Debug)]
pub struct ListReplicas;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Replica {
    pub id: Uuid,
    pub name: String,
    pub version: String,
    /// It was seen within six seconds.
    pub present: bool,
    pub draining: bool,
    /// Builds and job runs that it holds.
    pub leases: u64,
    pub started_at: Timestamp,
    pub seen_at: Timestamp,
}

request!(ListReplicas => Page<Replica>, |self, core| Ok(core.shared.db.list("list_replicas", &[]).await?.into()));
