//! The SQL functions for builds. Only other functions call those in `status.sql`, and most of `queue.sql`.

use crate::store::functions;

mod append;
mod caller;
mod finish;
mod take;

pub(crate) use self::{append::*, caller::*, finish::*, take::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["status", "queue", "take", "append", "finish", "caller"];
