//! The SQL functions for jobs.

use crate::store::functions;

mod jobs;
mod schedule;

pub(crate) use self::{jobs::*, schedule::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["schedule", "jobs"];
