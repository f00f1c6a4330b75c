//! Answers the requests about silences, and tells which of them holds an alert back.

use std::{sync::Arc, time::Duration};

use actix::Addr;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use uuid::Uuid;

use super::{CreateSilence, EndSilence, GetSilence, Known, ListSilences, Selector, SilenceActor, SilenceSet, Target};
use crate::{
    alert::sql,
    runtime::Tick,
    store::{Db, Wakeup, Wakeups},
    value::{Error, Page, Period, Result, Silence, SilenceState, prose},
};

/// An alert does not wait longer for a new copy of the silences.
const REFRESH_LIMIT: Duration = Duration::from_millis(700);
const LONGEST: Period = Period::days(366);
const MAX_REASON: usize = 4096;
/// Of those that have not ended. Every replica keeps them in memory.
const MAX_SILENCES: i64 = 10_000;

#[derive(Clone)]
pub(crate) struct Silences {
    pub(super) db: Db,
    pub(super) known: watch::Sender<Known>,
    actor: Addr<SilenceActor>,
    wakeups: Wakeups,
}

impl Silences {
    pub fn new(db: Db, wakeups: Wakeups, actor: Addr<SilenceActor>) -> Self {
        Self { db, known: watch::Sender::default(), actor, wakeups }
    }

    /// This replica's copy.
    pub fn current(&self) -> Arc<SilenceSet> {
        self.known.borrow().set.clone()
    }

    /// The same, after one more look at the database.
    pub async fn refreshed(&self) -> Arc<SilenceSet> {
        let (mut known, now) = (self.known.subscribe(), Some(Instant::now()));
        self.actor.do_send(Tick);
        let _ = timeout(REFRESH_LIMIT, async { known.wait_for(|known| known.tried >= now).await.is_ok() }).await;
        self.current()
    }

    /// A silence that holds the alert back, as far as this replica knows.
    pub fn holding(&self, target: Target) -> Option<Uuid> {
        let known = self.known.borrow();
        (!known.set.is_empty()).then(|| known.set.matching(target, self.db.clock().now()).next())?
    }

    pub async fn create(&self, request: CreateSilence, by: &str) -> Result<Silence> {
        let CreateSilence {
            name,
            subject,
            labels,
            matchers,
            starts_at,
            length,
            until,
            reason,
            on_behalf_of,
            replaces,
            ..
        } = request;
        let (now, reason) = (self.db.clock().now(), prose("reason", reason.trim(), MAX_REASON)?);
        if reason.is_empty() {
            return Err(Error::invalid("reason: it is empty. Say why these alerts are silenced."));
        }
        let starts_at = starts_at.filter(|start| *start > now);
        let start = starts_at.unwrap_or(now);
        let ends_at = match (length, until) {
            (Some(length), None) => start.checked_add(length.within("for", Period::secs(1), LONGEST)?.0).ok(),
            (None, Some(until)) => Some(until),
            _ => return Err(Error::invalid("A silence always ends. Give either `for`, such as 2h, or `until`.")),
        };
        let ends_at = ends_at.filter(|end| *end > start && *end <= now + LONGEST.0).ok_or_else(|| {
            Error::invalid(format!(
                "The silence must end after its start, and within {LONGEST} from now. Choose another end."
            ))
        })?;
        let mut silence = Silence {
            id: Uuid::now_v7(),
            state: SilenceState::Active,
            name,
            subject,
            labels: labels
                .into_iter()
                .flatten()
                .map(|(label, value)| (label.trim().into(), value.trim().into()))
                .collect(),
            matchers: matchers.unwrap_or_default(),
            reason: reason.into(),
            by: by.into(),
            on_behalf_of,
            starts_at: start,
            ends_at,
            updated_at: now,
        };
        // Matchers cannot say that a name is in any letter case, so a change that leaves them alone keeps the conditions.
        if let Some(id) = replaces
            && let Some(old) =
                sql::get_silence(&self.db, id).await?.filter(|old| old.all_matchers() == silence.all_matchers())
        {
            silence =
                Silence { name: old.name, subject: old.subject, labels: old.labels, matchers: old.matchers, ..silence };
        }
        if Selector::of(&silence)?.matches_anything() {
            return Err(Error::invalid(
                "This silence would match nearly every alert. Give a name, a subject or a label's value.",
            ));
        }
        match sql::put_silence(&self.db, &silence, starts_at, replaces, MAX_SILENCES).await? {
            sql::Put::Stored { silence } => Ok(self.announce("silence stored", *silence, by).await),
            sql::Put::Unknown => Err(unknown(replaces.unwrap_or_default())),
            sql::Put::TooMany => {
                Err(Error::invalid(format!("There are {MAX_SILENCES} silences. End some, or use patterns.")))
            }
        }
    }

    pub async fn get(&self, GetSilence(id): GetSilence) -> Result<Silence> {
        sql::get_silence(&self.db, id).await?.ok_or_else(|| unknown(id))
    }

    pub async fn list(&self, ListSilences { with_expired, paging, .. }: ListSilences) -> Result<Page<Silence>> {
        let silences =
            sql::list_silences(&self.db, with_expired, paging.position()?.unwrap_or(Uuid::max()), paging.rows()?)
                .await?;
        Ok(paging.page(silences, |silence| silence.id.to_string()))
    }

    pub async fn end(&self, EndSilence(id): EndSilence, by: &str) -> Result<Silence> {
        let silence = sql::end_silence(&self.db, id, by).await?.ok_or_else(|| unknown(id))?;
        Ok(self.announce("silence ended", silence, by).await)
    }

    /// Answers once this replica has it, so that it holds here even if PostgreSQL is taken down next.
    async fn announce(&self, act: &str, silence: Silence, by: &str) -> Silence {
        tracing::info!(by, silence = %silence.id, conditions = silence.conditions(), until = %silence.ends_at, "{act}");
        self.wakeups.tell_peers([Wakeup::Silences]);
        self.wakeups.wrote_events();
        self.refreshed().await;
        silence
    }
}

fn unknown(id: Uuid) -> Error {
    Error::not_found(format!("There is no silence {id}. List the silences to see their ids."))
}
