//! A periodic job runs once for each window, and its runs never overlap.
//!
//! Windows come from PostgreSQL's clock. A replica claims a window in Redis, and PostgreSQL has the
//! last word; without Redis jobs run all the same, and without PostgreSQL they wait. A run holds a
//! lease, and one whose replica died is done again under the same key.

mod actor;
mod definition;
mod handle;
mod message;
mod run;
pub(crate) mod sql;

pub(crate) use self::{actor::*, handle::*, run::*};
pub use self::{definition::*, message::*};
