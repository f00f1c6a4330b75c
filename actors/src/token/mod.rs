//! Tokens that are made at run time. Only the hash of a secret is stored.
//!
//! Each replica keeps all tokens in memory, so neither a right nor a wrong secret costs a statement. It learns of changes
//! from their events. It trusts its memory only while PostgreSQL has confirmed that within the last moments, so a
//! revocation holds everywhere within two seconds. Without PostgreSQL, a known token can still raise alerts.

mod actor;
mod handle;
mod known;
mod message;
mod secret;
pub(crate) mod sql;

pub use self::message::*;
pub(crate) use self::{actor::*, handle::*};
use self::{known::*, secret::*};
