//! An alert goes out once for each window, and is not lost.
//!
//! PostgreSQL has the last word whenever it answers: one statement records the window and the
//! deliveries, and the outbox sends them. Without PostgreSQL, the holder of the Redis claim
//! delivers directly. Without both, the replica's memory decides. In doubt, the alert goes out.

mod actor;
mod decide;
mod direct;
mod expiry;
mod handle;
mod history;
mod incidents;
mod memory;
mod message;
mod outage;
mod own;
mod policy;
mod prometheus;
mod raise;
mod silence;
pub(crate) mod sql;

use self::memory::*;
pub(crate) use self::{actor::*, decide::*, direct::*, expiry::*, handle::*, outage::*, own::*, policy::*, raise::*};
pub use self::{history::*, incidents::*, message::*, prometheus::*, silence::*};
