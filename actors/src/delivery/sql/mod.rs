//! The SQL functions of the outbox.

use crate::store::functions;

mod settle;
mod take;

pub(crate) use self::{settle::*, take::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["take", "settle"];
