//! Silences. Each replica matches alerts against its own copy of them.
//!
//! The statement that decides on an alert checks that the copy is of the present version, so a silence holds everywhere
//! from its commit on. Without PostgreSQL, the copy holds as it is.

mod actor;
mod handle;
mod message;
mod selector;
mod set;

pub use self::message::*;
pub(crate) use self::{actor::*, handle::*, selector::*, set::*};
