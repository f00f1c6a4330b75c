//! Cancels a deployment.

use uuid::Uuid;

use crate::{
    store::{Db, Stored, call},
    value::Deployment,
};

/// Gives the deployment, and the successor that it had. None if it is unknown.
pub(crate) async fn cancel(
    db: &Db,
    id: Uuid,
    by: &str,
    force: bool,
    with_successor: bool,
) -> Stored<Option<(Deployment, Option<Uuid>)>> {
    call!(db, cancel(id, by, force, with_successor)).first()
}
