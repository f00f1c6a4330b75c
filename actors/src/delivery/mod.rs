//! The outbox: each delivery is made at least once, and those of one key in order.
//! The key of an alert is its name and subject, and that of an event is its app, job or workspace.
//!
//! Each sink has an actor of its own, so none delays another. A delivery is taken for a little longer
//! than an attempt may last. If its replica dies, another takes it when that time is up, under the same id.

mod actor;
mod destination;
mod filter;
mod sink;
mod sinks;
pub(crate) mod sql;
mod text;

pub(crate) use self::{actor::*, destination::*, sinks::*, text::*};
pub use self::{filter::*, sink::*};
