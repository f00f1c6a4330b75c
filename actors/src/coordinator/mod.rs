//! The handle that every caller uses, what it routes requests to, and how it starts and stops.

mod builder;
mod check;
mod handle;
mod health;
mod metrics;
mod prune;
mod requests;
mod start;
mod stop;

pub use self::{builder::*, check::*, handle::*, health::*, metrics::*, prune::*, requests::*};
use self::{start::*, stop::*};
