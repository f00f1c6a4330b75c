//! Leases, for builds and job runs alike, and the presence of replicas.
//!
//! Only a statement grants a lease, and every later write checks its key. The HeartbeatActor renews all
//! due leases in one statement, on a thread and a connection of their own, and waits for no locked row.
//! While renewals fail, deadlines stand still, and owners stop at them.

mod actor;
mod grant;
mod replicas;
mod room;
pub(crate) mod sql;

pub(crate) use self::{actor::*, room::*};
pub use self::{grant::*, replicas::*};
