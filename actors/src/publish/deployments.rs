//! Reading a deployment, waiting for it and cancelling it, whichever replica runs it.

use std::sync::Arc;

use tokio::{
    runtime::Handle,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{LogFrom, LogPage, ReadLog, sql};
use crate::{
    runtime::POLL,
    store::{Batcher, Db, Wakeup, Wakeups},
    value::{Deployment, Error, Period, Rest, Result, UserName, caller_name},
};

/// How long a forced cancel lets the build end in the ordinary way.
const LAST_CHANCE: Period = Period::secs(1);

/// Reads a deployment, waiting up to `wait` for a final state.
#[derive(Clone, Debug)]
pub struct GetDeployment {
    pub id: Uuid,
    pub wait: Period,
}

/// Reads the deployment that holds the result of deployment `id`, waiting up to `wait` for a final state.
///
/// That is the deployment itself, unless an equal request has superseded it. Then that one's result counts.
#[derive(Clone, Debug)]
pub struct GetResult {
    pub id: Uuid,
    pub wait: Period,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl GetResult {
    pub fn new(id: Uuid, wait: Period) -> Self {
        Self { id, wait, _rest: Rest }
    }
}

/// Cancels a deployment. A running one keeps its app until the build has stopped.
#[derive(Clone, Debug)]
pub struct Cancel {
    pub id: Uuid,
    pub by: String,
    pub on_behalf_of: Option<UserName>,
    /// Free the app even if the build may still be running, relying on the fence.
    pub force: bool,
    /// If it holds its app, also cancel the successor, which would otherwise start next.
    pub with_successor: bool,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Cancel {
    pub fn new(id: Uuid, by: impl Into<String>) -> Self {
        Self { id, by: by.into(), on_behalf_of: None, force: false, with_successor: false, _rest: Rest }
    }
}

/// Answers the requests about deployments.
pub(crate) struct Deployments {
    db: Db,
    wakeups: Wakeups,
    follows: Batcher<sql::Follows>,
    /// Ends all waits.
    released: CancellationToken,
}

impl Deployments {
    pub fn new(db: Db, wakeups: Wakeups, released: CancellationToken, runtime: &Handle) -> Self {
        Self { follows: Batcher::start(sql::Follows(db.clone()), runtime), db, wakeups, released }
    }

    pub async fn get(&self, GetDeployment { id, wait }: GetDeployment) -> Result<Deployment> {
        self.get_until(id, wait.end_of_wait()?).await
    }

    pub async fn result(&self, GetResult { id, wait, .. }: GetResult) -> Result<Deployment> {
        let until = wait.end_of_wait()?;
        let mut deployment = self.get_until(id, until).await?;
        while let Some(later) = deployment.replaced_by
            && deployment.is_repeated_by(&self.get_until(later, Instant::now()).await?)
        {
            deployment = self.get_until(later, until).await?;
        }
        Ok(deployment)
    }

    pub async fn read_log(&self, read: ReadLog) -> Result<Arc<LogPage>> {
        let after = match read.from {
            LogFrom::After(line) => i64::try_from(line).unwrap_or(i64::MAX),
            LogFrom::Last(lines) => -i64::from(lines.get()),
        };
        let is_news = |page: &LogPage| {
            let status = page.deployment.status;
            page.has_lines() || status.is_final() || read.status.is_some_and(|seen| seen != status)
        };
        self.follow(read.id, Some(after), read.wait.end_of_wait()?, is_news).await
    }

    pub async fn cancel(&self, cancel: Cancel) -> Result<Deployment> {
        let (id, by, force) = (cancel.id, caller_name(&cancel.by)?, cancel.force);
        let deployment = self.store_cancel(&cancel, false).await?;
        tracing::info!(by, deployment = %id, app = %deployment.app, force, "cancel requested");
        if !force || deployment.status.is_final() {
            return Ok(deployment);
        }
        self.get(GetDeployment { id, wait: LAST_CHANCE }).await?;
        let deployment = self.store_cancel(&cancel, true).await?;
        self.wakeups.send([Wakeup::Renew]);
        Ok(deployment)
    }

    async fn store_cancel(&self, cancel: &Cancel, force: bool) -> Result<Deployment> {
        let (id, cancelled) = (cancel.id, sql::cancel(&self.db, cancel, force).await?);
        let (deployment, successor) = cancelled.ok_or_else(|| unknown_deployment(id))?;
        self.wakeups.send([Wakeup::Dispatch, Wakeup::Changed(id)].into_iter().chain(successor.map(Wakeup::Changed)));
        self.wakeups.wrote_events();
        Ok(deployment)
    }

    async fn get_until(&self, id: Uuid, until: Instant) -> Result<Deployment> {
        Ok(self.follow(id, None, until, |page| page.deployment.status.is_final()).await?.deployment.clone())
    }

    async fn follow(
        &self,
        id: Uuid,
        after: Option<i64>,
        until: Instant,
        done: impl Fn(&LogPage) -> bool,
    ) -> Result<Arc<LogPage>> {
        loop {
            let changed = (Instant::now() < until).then(|| self.wakeups.watch(id));
            let page = self.follows.call((id, after)).await?.ok_or_else(|| unknown_deployment(id))?;
            let Some(changed) = changed.filter(|_| !done(&page) && !self.released.is_cancelled()) else {
                return Ok(page);
            };
            // A wake-up can be lost, so it also polls.
            let _ = timeout_at(until.min(Instant::now() + POLL), self.released.run_until_cancelled(changed)).await;
        }
    }
}

fn unknown_deployment(id: Uuid) -> Error {
    Error::not_found(format!("There is no deployment {id}. Check the id; old deployments are pruned."))
}
