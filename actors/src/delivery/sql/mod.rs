//! The SQL functions of the outbox.

use crate::store::functions;

mod events;
mod settle;
mod take;

pub(crate) use self::{events::*, settle::*, take::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["events", "take", "settle"];
