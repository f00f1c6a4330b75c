//! What actors run on: threads, supervision, ticks, the steps of a shutdown, and counters.

mod forwarder;
mod outcomes;
mod periodic;
mod shutdown;
mod supervisor;
mod threads;

pub use self::supervisor::ActorHealth;
pub(crate) use self::{
    forwarder::*,
    outcomes::*,
    periodic::*,
    shutdown::*,
    supervisor::{Mailbox, Supervisor, beside},
    threads::*,
};
