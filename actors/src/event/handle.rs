//! Answers the request that reads the feed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, watch},
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{EventPage, ListEvents, Order, Since, Tail, sql};
use crate::{
    store::{Batcher, Db, Wakeups},
    value::{Code, Error, Paging, Result},
};

/// However many read the feed, most connections stay free for other requests.
const READS_AT_ONCE: usize = 4;

/// A caller whose clock is ahead by less than this means "now".
const CLOCKS_DIFFER: SignedDuration = SignedDuration::from_mins(15);

pub(crate) struct Feed {
    pub(super) db: Db,
    pub(super) sequencer: Batcher<sql::Sequencer>,
    pub(super) tail: watch::Sender<Arc<Tail>>,
    reads: Semaphore,
    /// Ends all waits.
    released: CancellationToken,
}

impl Feed {
    pub fn new(db: Db, wakeups: Wakeups, released: CancellationToken, runtime: &Handle) -> Self {
        Self {
            sequencer: Batcher::start(sql::Sequencer { db: db.clone(), wakeups }, runtime),
            tail: watch::Sender::default(),
            reads: Semaphore::new(READS_AT_ONCE),
            db,
            released,
        }
    }

    pub async fn list(&self, mut list: ListEvents) -> Result<EventPage> {
        let (until, limit) = (list.wait.end_of_wait()?, Paging::checked_limit(list.limit)?);
        list.check_filter()?;
        if list.order == Order::Newest && !list.wait.0.is_zero() {
            return Err(Error::invalid("Only a reader of the oldest first can wait. Leave out wait or order."));
        }
        let is_ahead =
            |time: Timestamp| self.db.clock().known().is_some_and(|now| time.duration_since(now) > CLOCKS_DIFFER);
        if matches!(list.since, Some(Since::Time(time)) if is_ahead(time)) {
            return Err(Error::invalid("since is a time that has not come. To start now, use since=0s."));
        }
        let mut tail = (!list.wait.0.is_zero()).then(|| self.tail.subscribe());
        loop {
            // The last read is the database's, so that an empty page is never an outage in disguise.
            let Some(tail) = tail.as_mut().filter(|_| Instant::now() < until && !self.released.is_cancelled()) else {
                return self.read(&mut list, limit).await;
            };
            let remembered = tail.borrow_and_update().clone().page(&list, limit as usize);
            let page = match remembered {
                Some(page) => page,
                None => self.read(&mut list, limit).await?,
            };
            if !page.items.is_empty() {
                return Ok(page);
            }
            list.cursor = Some(page.next);
            let _ = timeout_at(until, self.released.run_until_cancelled(tail.changed())).await;
        }
    }

    /// Reads until it has an event, or has come to the end.
    async fn read(&self, list: &mut ListEvents, limit: u32) -> Result<EventPage> {
        // So that callers see what they have just done. What is numbered can be read even if this fails.
        let _ = self.sequencer.call(()).await;
        loop {
            let _turn = self.reads.acquire().await;
            let cause = match sql::read_events(&self.db, list, limit).await? {
                sql::Read::Page { page, is_last } if is_last || !page.items.is_empty() => return Ok(page),
                sql::Read::Page { page, .. } => {
                    list.cursor = Some(page.next);
                    continue;
                }
                sql::Read::Pruned => "Events after this cursor are past the retention, and have been removed.",
                sql::Read::Unknown => "This cursor is from another database, or from a time that a restore has undone.",
            };
            let advice = "Get a new cursor with since=0s, then read the present state from /v1/apps, and go on from \
                          that cursor. With no cursor you get the oldest events that are kept.";
            return Err(Error::new(Code::CursorExpired, format!("{cause} {advice}")));
        }
    }
}
