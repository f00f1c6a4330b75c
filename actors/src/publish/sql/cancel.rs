//! Cancels a deployment.

use uuid::Uuid;

use crate::{
    publish::Cancel,
    store::{Db, Stored, call},
    value::{Deployment, UserName},
};

/// Gives the deployment, and the successor that it had. None if it is unknown.
pub(crate) async fn cancel(db: &Db, cancel: &Cancel, force: bool) -> Stored<Option<(Deployment, Option<Uuid>)>> {
    let user = cancel.on_behalf_of.as_ref().map(UserName::as_str);
    call!(db, cancel(id: cancel.id, by: cancel.by, user, force, with_successor: cancel.with_successor)).first()
}
