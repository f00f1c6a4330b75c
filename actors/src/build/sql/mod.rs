//! The SQL functions for builds. Only other functions call those in `status.sql`.

use crate::store::functions;

mod append;
mod finish;
mod take;

pub(crate) use self::{append::*, finish::*, take::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["status", "take", "append", "finish"];
