//! Reads a log as it is now, page by page, so that an endless build makes no endless reply.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use soloist_actors::{Error, LogPage, Period};

use crate::http::Session;

/// Gives `first`, and the pages that follow it up to the last line that was stored when it was read.
pub fn starting_with(first: Arc<LogPage>, session: Session) -> impl Stream<Item = Result<Arc<LogPage>, Error>> {
    let end = first.stored_lines();
    let rest = stream::try_unfold((session, first.clone()), move |(session, page)| async move {
        if page.position() >= end || !page.has_more() {
            return Ok(None);
        }
        let next = session.send(page.next(Period::default())).await?;
        Ok(Some((next.clone(), (session, next))))
    });
    stream::iter([Ok(first)]).chain(rest)
}
