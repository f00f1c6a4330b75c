//! PostgreSQL and Redis, the batching of calls to them, and wake-ups between replicas.

mod availability;
mod batch;
mod postgres;
mod redis;
pub(crate) mod sql;
mod wakeup;

pub(crate) use self::{availability::*, batch::*, postgres::*, redis::*, wakeup::*};
