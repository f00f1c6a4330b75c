//! Reads deployments together with the next part of their logs.

use std::{collections::HashMap, sync::Arc};

use uuid::Uuid;

use crate::{
    publish::LogPage,
    store::{Batch, Db, IfLocked, Stored, call, column},
};

pub(crate) struct Follows(pub Db);

impl Batch for Follows {
    /// A deployment, and the line to read on from.
    type Item = (Uuid, Option<i64>);
    type Reply = Option<Arc<LogPage>>;

    /// Followers at the same place share one row.
    async fn run(&self, reads: &[Self::Item], if_locked: IfLocked) -> Stored<Vec<Self::Reply>> {
        let mut distinct = reads.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let (ids, after) = (column(&distinct, |read| read.0), column(&distinct, |read| read.1));
        let pages: Vec<Self::Reply> = call!(self.0.if_locked(if_locked), follow(ids, after)).each()?;
        let pages: HashMap<_, _> = distinct.iter().zip(pages).collect();
        Ok(column(reads, |read| pages.get(read).cloned().flatten()))
    }
}
