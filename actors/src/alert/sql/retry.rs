//! Queues failed deliveries again.

use serde::Deserialize;
use uuid::Uuid;

use crate::{
    alert::RetryDeliveries,
    store::{Db, Stored, call},
    value::Name,
};

#[derive(Deserialize)]
pub(crate) struct RetryStep {
    pub retried: u64,
    pub outdated: u64,
    /// Set if there may be more.
    pub after: Option<Uuid>,
}

/// None if there is no such alert.
pub(crate) async fn retry_deliveries(
    db: &Db,
    retry: &RetryDeliveries,
    sinks: &[&str],
    after: Uuid,
    by: &str,
) -> Stored<Option<RetryStep>> {
    call!(db.patient(), retry_deliveries(alert: retry.alert, sinks, named_sink: retry.sink.as_ref().map(Name::as_str), after, by)).first()
}
