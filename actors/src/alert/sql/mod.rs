//! The SQL functions for alerts.

use crate::store::functions;

mod history;
mod record;
mod resolve;

pub(crate) use self::{history::*, record::*, resolve::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["record", "resolve", "history"];
