//! The SQL functions for alerts.

use crate::store::functions;

mod history;
mod incidents;
mod record;
mod resolve;
mod retry;
mod silences;

pub(crate) use self::{history::*, incidents::*, record::*, resolve::*, retry::*, silences::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["incidents", "silences", "record", "resolve", "retry", "history"];
