//! Cancels a deployment.

use uuid::Uuid;

use crate::{
    store::{Db, Stored, call},
    value::Deployment,
};

/// None if it is unknown.
pub(crate) async fn cancel(db: &Db, id: Uuid, by: &str, force: bool) -> Stored<Option<Deployment>> {
    call!(db, cancel(id, by, force)).first()
}
