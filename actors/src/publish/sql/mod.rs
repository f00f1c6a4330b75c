//! The SQL functions for publishing.

use crate::store::functions;

mod apps;
mod cancel;
mod claim;
mod follow;
mod inspect;
mod prune;

pub(crate) use self::{apps::*, cancel::*, claim::*, follow::*, inspect::*, prune::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["apps", "claim", "inspect", "cancel", "follow", "prune"];
