//! Reads a deployment and its log, and waits for either to change, on any replica.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::{Deployment, Status};
use crate::{
    Error, Period, Result,
    availability::Stored,
    batch::{Batch, column},
    coordinator::Core,
    postgres::IfLocked,
    postgres::{Db, json},
    request::{Quota, request},
};

const LONGEST_WAIT: Period = Period::secs(600);

/// Reads a deployment, waiting up to `wait` for a final state.
#[derive(Clone, Debug)]
pub struct GetDeployment {
    pub id: Uuid,
    pub wait: Period,
}

request!(GetDeployment => Deployment, quota: |get| Quota::of_wait(get.wait), |self, core| {
    let page = follow(core, self.id, None, self.wait, |page| page.deployment.status.is_final()).await?;
    Ok(page.deployment.clone())
});

/// Where to start reading a log.
#[derive(Clone, Copy, Debug)]
pub enum LogFrom {
    /// After this line. The first is line 1.
    After(u64),
    /// This many lines before the end.
    Last(std::num::NonZeroU32),
}

/// Reads the next part of a log, waiting up to `wait` for new lines or a new state.
#[derive(Clone, Debug)]
pub struct ReadLog {
    pub id: Uuid,
    pub from: LogFrom,
    pub wait: Period,
    /// The state that the caller has seen.
    pub status: Option<Status>,
}

request!(ReadLog => Arc<LogPage>, quota: |read| Quota::of_wait(read.wait), |self, core| {
    let after = match self.from {
        LogFrom::After(line) => i64::try_from(line).unwrap_or(i64::MAX),
        LogFrom::Last(lines) => -i64::from(lines.get()),
    };
    let is_news = |page: &LogPage| {
        let status = page.deployment.status;
        !page.chunks.is_empty() || status.is_final() || self.status.is_some_and(|seen| seen != status)
    };
    follow(core, self.id, Some(after), self.wait, is_news).await
});

/// Part of a log, with the deployment as it was at the same moment.
#[derive(Debug, Deserialize)]
pub struct LogPage {
    pub deployment: Deployment,
    after: Option<u64>,
    last: u64,
    chunks: Vec<Chunk>,
}

#[derive(Debug, Deserialize)]
struct Chunk {
    first: u64,
    last: u64,
    text: String,
}

impl LogPage {
    /// The lines with their numbers. One line stands for any that the cap cut out.
    pub fn lines(&self) -> impl Iterator<Item = (u64, std::borrow::Cow<'_, str>)> {
        self.lines_after(0)
    }

    /// The same, from the one after line `after` on.
    pub fn lines_after(&self, after: u64) -> impl Iterator<Item = (u64, std::borrow::Cow<'_, str>)> {
        let mut shown = self.after.unwrap_or(0).max(after);
        self.chunks.iter().filter(move |chunk| chunk.last > after).flat_map(move |chunk| {
            let before = std::mem::replace(&mut shown, chunk.last);
            let cut = (chunk.first - 1).saturating_sub(before);
            let gap = (cut > 0)
                .then(|| (chunk.first - 1, format!("[{cut} lines were cut here: the log is over its cap]").into()));
            let skipped = before.saturating_sub(chunk.first - 1);
            let start = skipped
                .checked_sub(1)
                .and_then(|last| memchr::memchr_iter(b'\n', chunk.text.as_bytes()).nth(last as usize));
            let lines = chunk.text[start.map_or(0, |end| end + 1)..].split_terminator('\n').map(Into::into);
            gap.into_iter().chain((chunk.first + skipped..).zip(lines))
        })
    }

    pub fn text(&self) -> String {
        self.lines().fold(String::new(), |text, (_, line)| text + &line + "\n")
    }

    /// The message that reads on from here.
    pub fn next(&self, wait: Period) -> ReadLog {
        ReadLog {
            id: self.deployment.id,
            from: LogFrom::After(self.position()),
            wait,
            status: Some(self.deployment.status),
        }
    }

    /// The number of the log's last line, when this page was read.
    pub fn stored_lines(&self) -> u64 {
        self.last
    }

    /// The number of the last line read so far.
    pub fn position(&self) -> u64 {
        self.chunks.last().map_or(self.after.unwrap_or(0), |chunk| chunk.last)
    }

    /// Whether more lines are stored already.
    pub fn has_more(&self) -> bool {
        self.position() < self.last
    }

    /// Whether the deployment has ended and its whole log has been read.
    pub fn is_end(&self) -> bool {
        self.deployment.status.is_final() && !self.has_more()
    }
}

pub(super) fn unknown_deployment(id: Uuid) -> Error {
    Error::not_found(format!("There is no deployment {id}. Check the id; old deployments are pruned."))
}

async fn follow(
    core: &Core,
    id: Uuid,
    after: Option<i64>,
    wait: Period,
    done: impl Fn(&LogPage) -> bool,
) -> Result<Arc<LogPage>> {
    let until = Instant::now() + wait.within("wait", Period::secs(0), LONGEST_WAIT)?.0;
    let mut watch = core.shared.hints.watch(id);
    loop {
        let page = core.publishers.follows.call((id, after)).await?.ok_or_else(|| unknown_deployment(id))?;
        if done(&page) || Instant::now() >= until || core.shared.released.is_cancelled() {
            return Ok(page);
        }
        tokio::select! {
            () = watch.changed() => {}
            () = sleep_until(until) => {}
            () = core.shared.released.cancelled() => {}
        }
    }
}

pub(super) struct Follows(pub Db);

impl Batch for Follows {
    type Item = (Uuid, Option<i64>);
    type Reply = Option<Arc<LogPage>>;
    const LANES: usize = 2;

    /// Followers at the same place share one row.
    async fn run(&self, reads: &[Self::Item], if_locked: IfLocked) -> Stored<Vec<Self::Reply>> {
        let mut distinct = reads.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let rows = self
            .0
            .if_locked(if_locked)
            .call("follow", &[&column(&distinct, |read| read.0), &column(&distinct, |read| read.1)])
            .await?;
        let pages = rows.iter().map(json).collect::<Stored<Vec<Self::Reply>>>()?;
        let pages: HashMap<_, _> = distinct.iter().zip(pages).collect();
        Ok(column(reads, |read| pages.get(read).cloned().flatten()))
    }
}
