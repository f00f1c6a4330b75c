//! How this replica, its stores and its peers are doing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    runtime::{ActorHealth, Supervisor},
    store::{Availability, Db, Redis},
    value::Mask,
};

/// Reads this replica's health from memory.
#[derive(Clone, Debug)]
pub struct GetHealth;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct StoreHealth {
    pub up: bool,
    pub error: Option<String>,
}

pub(super) struct HealthCheck {
    pub db: Db,
    pub redis: Redis,
    pub mask: Mask,
    pub replica: Uuid,
    pub draining: CancellationToken,
    pub supervisor: Supervisor,
}

impl HealthCheck {
    pub fn read(&self) -> Health {
        let store = |availability: &Availability| {
            let error = availability.outage().map(|(_, cause)| self.mask.note(&cause));
            StoreHealth { up: error.is_none(), error }
        };
        let (postgres, redis) = (store(self.db.availability()), self.redis.availability().map(store));
        let (draining, actors) = (self.draining.is_cancelled(), self.supervisor.health());
        Health {
            ready: !draining && postgres.up && actors.values().all(|actor| actor.running),
            degraded: !postgres.up || redis.as_ref().is_some_and(|redis| !redis.up),
            replica: self.replica,
            draining,
            postgres,
            redis,
            actors,
        }
    }
}
