//! The SQL functions of the outbox.

use std::time::Duration;

use crate::store::functions;

mod settle;
mod take;

pub(crate) use self::{settle::*, take::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["take", "settle"];

/// Between a sink's statements, so that a flood of alerts is taken and settled in large batches.
pub(super) const SPACING: Duration = Duration::from_millis(15);
