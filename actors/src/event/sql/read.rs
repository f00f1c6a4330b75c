//! Reads a page of the feed.

use tokio_postgres::{Row, types::Json};

use crate::{
    event::{EventPage, ListEvents, Order, Since},
    store::{Db, StoreError, Stored, call},
    value::{AppPattern, Event, EventId, EventPattern, Like, StoredEvent},
};

pub(crate) enum Read {
    /// Unless it is the last, it can be empty although more events fit.
    Page { page: EventPage, is_last: bool },
    /// The cursor is before the oldest event that is kept.
    Pruned,
    /// The feed has another event at the cursor's position, or none.
    Unknown,
}

pub(crate) async fn read_events(db: &Db, list: &ListEvents, rows: u32) -> Stored<Read> {
    let types = Like::unless_empty(list.types.iter().map(EventPattern::as_str));
    let apps = Like::unless_empty(list.apps.iter().map(AppPattern::as_str));
    let among = list.among.as_ref().map(|among| among.iter().map(AppPattern::as_str).collect::<Like>());
    let [(types, type_stems), (apps, app_stems), (among, among_stems)] = [types, apps, among].map(Like::columns);
    let (since, ago) = match list.since {
        Some(Since::Time(time)) => (Some(time), None),
        Some(Since::Ago(period)) => (None, Some(period.0.as_secs_f64())),
        None => (None, None),
    };
    let mut rows = call!(db, read_events(
        cursor: list.cursor.map(EventId::position), cursor_at: list.cursor.map(EventId::time),
        is_newest_first: list.order == Order::Newest, since, ago, rows: i64::from(rows),
        by: list.by.as_deref(), types, type_stems, apps, app_stems, among, among_stems,
    ));
    let end = rows.pop()?;
    Ok(match end.try_get("ending")? {
        "pruned" => Read::Pruned,
        "unknown" => Read::Unknown,
        ending => {
            let next = EventId::new(end.try_get("position")?, end.try_get("at")?);
            let items = rows.0.iter().map(event).collect::<Stored<_>>()?;
            Read::Page { page: EventPage { items, next }, is_last: ending == "last" }
        }
    })
}

fn event(row: &Row) -> Stored<Event> {
    let stored = StoredEvent {
        position: row.try_get("position")?,
        at: row.try_get("at")?,
        kind: row.try_get("type")?,
        by: row.try_get("caller")?,
        app: row.try_get("app")?,
        data: row.try_get::<_, Json<_>>("data")?.0,
    };
    Event::try_from(stored).map_err(|error| StoreError::Unknown(error.to_string()))
}
