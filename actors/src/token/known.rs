//! What this replica knows of the tokens. Only the TokenActor changes it; requests read it.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicI64},
};

use tokio::time::Instant;
use uuid::Uuid;

use super::{Hash, sql::StoredToken};
use crate::{access::Caller, value::Token};

#[derive(Default)]
pub(super) struct Known {
    pub tokens: HashMap<Uuid, Entry>,
    /// Those that ended lately, and when. The time in their ids alone would not rule them out.
    pub ended: HashMap<Uuid, Instant>,
    /// It holds every change that had committed by then.
    pub confirmed: Option<Instant>,
    /// When the last attempt to confirm it began, whether or not that worked.
    pub tried: Option<Instant>,
}

pub(super) struct Entry {
    pub caller: Arc<Caller>,
    pub hash: Hash,
    /// The second in which its use was last passed on.
    pub noted: AtomicI64,
}

impl From<StoredToken> for Entry {
    fn from(StoredToken { token, hash }: StoredToken) -> Self {
        let Token { id, name, role, apps, slugs, tenant, expires_at, .. } = token;
        let caller = Caller { apps, slugs, tenant, token: Some(id), expires_at, ..Caller::new(name.as_str(), role) };
        Self { caller: Arc::new(caller), hash, noted: AtomicI64::new(0) }
    }
}
