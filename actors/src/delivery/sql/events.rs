//! Queues events for a sink, and reads what a message about a deployment needs.

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use crate::{
    delivery::SinkConfig,
    store::{Db, Stored, call},
    value::{AppPattern, Deployment, EventPattern, Like},
};

/// Puts the sink's next events into the outbox. A new sink gets those from `since` on. Tells whether there may be more.
pub(crate) async fn queue_events(db: &Db, sink: &SinkConfig, since: Option<Timestamp>) -> Stored<bool> {
    let Like { patterns: types, stems: type_stems } = sink.filter.events.iter().map(EventPattern::as_str).collect();
    let (apps, app_stems) =
        Like::columns(sink.filter.apps.as_ref().map(|apps| apps.iter().map(AppPattern::as_str).collect()));
    call!(db, queue_events(sink: sink.name.as_str(), since, types, type_stems, apps, app_stems)).one()
}

#[derive(Deserialize)]
pub(crate) struct Build {
    pub deployment: Deployment,
    /// Its last few thousand characters.
    pub log: Option<String>,
}

/// None if the deployment is gone.
pub(crate) async fn build_of(db: &Db, id: Uuid) -> Stored<Option<Build>> {
    call!(db, build_of(id)).first()
}
