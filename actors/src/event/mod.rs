//! The feed: a reader that keeps its cursor sees every event once, and each app's in their true order.
//!
//! A statement writes its events in its own transaction, while it holds its apps' locks, and without positions.
//! One replica at a time then numbers those that have committed, so no event appears behind a cursor. If the writer
//! dies first, any other replica does that within a second.

mod actor;
mod filter;
mod handle;
mod message;
pub(crate) mod sql;

pub use self::message::*;
pub(crate) use self::{actor::*, handle::*};
