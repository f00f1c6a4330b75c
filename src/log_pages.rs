//! Reads a log as it is now, page by page, so that an endless build makes no endless reply.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use soloist_actors::{Coordinator, Error, LogPage, Period};

/// Gives `first`, and the pages that follow it up to the last line that was stored when it was read.
pub fn starting_with(first: Arc<LogPage>, soloist: Coordinator) -> impl Stream<Item = Result<Arc<LogPage>, Error>> {
    let end = first.stored_lines();
    let rest = stream::try_unfold((soloist, first.clone()), move |(soloist, page)| async move {
        if page.position() >= end || !page.has_more() {
            return Ok(None);
        }
        let next = soloist.send(page.next(Period::default())).await?;
        Ok(Some((next.clone(), (soloist, next))))
    });
    stream::iter([Ok(first)]).chain(rest)
}
