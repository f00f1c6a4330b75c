//! The SQL functions for publishing.

use crate::store::functions;

mod apps;
mod cancel;
mod claim;
mod follow;
mod freeze;
mod inspect;
mod prune;

pub(crate) use self::{apps::*, cancel::*, claim::*, follow::*, freeze::*, inspect::*, prune::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["apps", "freeze", "claim", "inspect", "cancel", "follow", "prune"];
