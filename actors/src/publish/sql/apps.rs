//! Reads and changes apps. None means that the app is unknown.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use crate::{
    publish::Rollback,
    store::{Batch, Db, IfLocked, Stored, call, column},
    value::{App, AppId, AppPattern, Deployment, IdempotencyKey, Like, Revision},
};

pub(crate) struct GetApps(pub Db);

impl Batch for GetApps {
    type Item = AppId;
    type Reply = Option<App>;

    async fn run(&self, ids: &[AppId], if_locked: IfLocked) -> Stored<Vec<Option<App>>> {
        let apps: Vec<App> = call!(self.0.if_locked(if_locked), get_apps(ids: column(ids, AppId::as_str))).list()?;
        Ok(column(ids, |id| apps.iter().find(|app| app.app == *id).cloned()))
    }
}

pub(crate) async fn list_apps(
    db: &Db,
    after: Option<&AppId>,
    search: &str,
    among: Option<&[AppPattern]>,
    rows: i64,
) -> Stored<Vec<App>> {
    let all = || Like::from_iter(["*"]);
    let Like { patterns, stems } = among.map_or_else(all, |among| among.iter().map(AppPattern::as_str).collect());
    call!(db, list_apps(after: after.map_or("", AppId::as_str), search, patterns, stems, rows)).list()
}

pub(crate) async fn history(
    db: &Db,
    app: &AppId,
    before: Option<Timestamp>,
    rows: i64,
) -> Stored<Option<Vec<Deployment>>> {
    call!(db, history(app: app.as_str(), before, rows)).first()
}

#[derive(Deserialize)]
pub(crate) struct RollbackChoices {
    /// The successful deployments that fit the request's target: the latest for each set of params, and at most two.
    pub named: Vec<Deployment>,
    pub live: Option<Deployment>,
    pub previous: Option<Deployment>,
    /// The latest whose build has started.
    pub attempt: Option<Arc<Deployment>>,
    /// The deployment that the idempotency key has made already.
    pub earlier: Option<Arc<Deployment>>,
    pub fingerprint: Option<Uuid>,
}

pub(crate) async fn rollback_choices(db: &Db, rollback: &Rollback) -> Stored<Option<RollbackChoices>> {
    let key = rollback.idempotency_key.as_ref().map(IdempotencyKey::as_str);
    let revision = rollback.to_revision.as_ref().map(Revision::as_str);
    call!(db, rollback_choices(app: rollback.app.as_str(), to: rollback.to, revision, by: rollback.by, key)).first()
}

pub(crate) async fn reset_sequence(db: &Db, app: &AppId, sequence: Option<i64>, by: &str) -> Stored<Option<App>> {
    call!(db, reset_sequence(app: app.as_str(), sequence, by)).first()
}

/// Gives the app as it was. One that is held or frozen stays.
pub(crate) async fn delete_app(db: &Db, app: &AppId, by: &str) -> Stored<Option<App>> {
    call!(db.patient(), delete_app(app: app.as_str(), by)).first()
}
