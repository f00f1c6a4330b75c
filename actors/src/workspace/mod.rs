//! The platform's record of which sandbox each workspace has, and the job that keeps it true.

mod drift;
mod handle;
mod message;
mod reconciliation;
pub(crate) mod sql;

use self::drift::*;
pub(crate) use self::handle::*;
pub use self::{message::*, reconciliation::*};
