//! The SQL functions of the feed.

use crate::store::functions;

mod read;
mod write;

pub(crate) use self::{read::*, write::*};

pub(crate) const FUNCTIONS: &[&str] = functions!["find", "read", "write"];
