//! Runs the deployments that publishing has admitted.
//!
//! A build runs under a lease. If its replica dies, a local build is `abandoned` when the lease ends, and a
//! remote one is adopted. If the database is out of reach, the owner stops before the lease ends.
//!
//! Four operations make up a build's life, and after the first each needs only the lease's key:
//! take (`sql/take.rs`), renew (`lease/`), append (`sql/append.rs`) and finish (`sql/finish.rs`).
//! A caller that runs a build on its own machine asks for each of the four by a request (`caller.rs`).

mod actor;
mod caller;
mod handle;
mod log;
mod log_buffer;
mod message;
mod orchestrator;
mod remote;
mod run;
pub(crate) mod sql;

use self::log_buffer::*;
pub(crate) use self::{actor::*, caller::*, handle::*, run::*};
pub use self::{log::*, message::*, orchestrator::*, remote::*};
