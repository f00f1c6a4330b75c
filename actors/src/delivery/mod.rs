//! The outbox: each delivery is made at least once, and those of one key in order.
//!
//! Each sink has an actor of its own, so none delays another. A delivery is taken for a little longer
//! than an attempt may last. If its replica dies, another takes it when that time is up, under the same id.

mod actor;
mod destination;
mod sink;
mod sinks;
pub(crate) mod sql;

pub use self::sink::*;
pub(crate) use self::{actor::*, destination::*, sinks::*};
