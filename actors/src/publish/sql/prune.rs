//! Removes old deployments and idempotency keys, one step at a time.

use uuid::Uuid;

use crate::store::{Db, Stored, call};

pub(crate) async fn prune_deployments(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_deployments(after, seconds)).row()?.try_get(0)?)
}

pub(crate) async fn prune_keys(db: &Db, after: Uuid, seconds: f64) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_keys(after, seconds)).row()?.try_get(0)?)
}
