//! A publish of an app happens once.
//!
//! One conditional statement gives an app its holder; everyone else is told who holds it. If its reply is
//! lost, the replica finds its own claim again by the id that it chose before. `build/` runs what is admitted.

mod apps;
mod decide;
mod deployments;
mod freezes;
mod handle;
mod log_page;
mod message;
mod publisher;
mod registry;
mod rollback;
pub(crate) mod sql;

pub use self::{apps::*, deployments::*, log_page::*, message::*};
use self::{decide::*, publisher::*};
pub(crate) use self::{freezes::*, handle::*, registry::*};
