//! Freezes apps, and lifts freezes.

use serde::Deserialize;

use crate::{
    publish::Freeze,
    store::{Db, Stored, call},
    value::{App, AppId, Reason, UserName},
};

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(crate) enum Frozen {
    #[serde(rename = "frozen")]
    Done { app: App },
    /// Another freeze is in place, and stays.
    Another { app: App },
    /// Its end has passed.
    Past,
}

pub(crate) async fn freeze(db: &Db, freeze: &Freeze) -> Stored<Frozen> {
    let Freeze { app, by, on_behalf_of, reason, length, until, replace, .. } = freeze;
    call!(db, freeze(
        app: app.as_str(), slug: app.default_slug().as_str(), spare_slug: app.spare_slug().as_str(), by: by.as_str(),
        reason: reason.as_ref().map(Reason::as_str), until: *until, seconds: length.map(|length| length.0.as_secs_f64()),
        replace: *replace, user: on_behalf_of.as_ref().map(UserName::as_str),
    ))
    .one()
}

/// None if the app is unknown.
pub(crate) async fn unfreeze(db: &Db, app: &AppId, by: &str) -> Stored<Option<App>> {
    call!(db, unfreeze(app: app.as_str(), by)).first()
}

#[derive(Deserialize)]
pub(crate) struct Lifted {
    pub apps: Vec<App>,
    /// Until the next freeze ends.
    pub seconds: Option<f64>,
}

pub(crate) async fn lift_ended_freezes(db: &Db) -> Stored<Lifted> {
    call!(db, lift_ended_freezes()).one()
}
