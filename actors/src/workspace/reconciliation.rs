//! The built-in job that makes each workspace's state match its sandbox's.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::{Change, Drift, sql};
use crate::{
    job::{Job, JobRun},
    store::{Db, Stored, Wakeups},
    value::{Mask, Rest, Result, WorkspaceState},
};

const READ_AT_ONCE: usize = 20_000;
const WRITE_AT_ONCE: usize = 2000;
const CONFIRM_AT_ONCE: usize = 16;
/// How many changes and unowned sandboxes a run's report names.
const REPORTED: usize = 200;
const SEVERAL: usize = 5;

/// Where sandboxes run. It is only read: nothing is ever started or destroyed.
#[async_trait]
pub trait SandboxProvider: Send + Sync + 'static {
    /// Every sandbox. A listing that failed part-way must be an error.
    async fn list(&self) -> Result<Vec<Sandbox>, String>;

    /// One sandbox's state: `Gone` if it certainly does not exist, `None` if the state is not known.
    async fn get(&self, id: &str) -> Result<Option<WorkspaceState>, String>;
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    pub id: String,
    /// `None` for a passing or unknown state, which changes nothing.
    pub state: Option<WorkspaceState>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Sandbox {
    pub fn new(id: impl Into<String>, state: Option<WorkspaceState>) -> Self {
        Self { id: id.into(), state, _rest: Rest }
    }
}

pub(crate) struct Reconciliation {
    pub db: Db,
    pub wakeups: Wakeups,
    pub mask: Mask,
    pub provider: Arc<dyn SandboxProvider>,
}

#[async_trait]
impl Job for Reconciliation {
    async fn run(&self, run: JobRun) -> Result<(), String> {
        run.stop.run_until_cancelled(self.pass(&run)).await.unwrap_or_else(|| Err("The replica was stopped.".into()))
    }
}

impl Reconciliation {
    async fn pass(&self, run: &JobRun) -> Result<(), String> {
        let stored = |error| format!("The database failed: {error}");
        let started = Instant::now();
        let began = sql::clock(&self.db).await.map_err(stored)?;
        let (listing, listing_time) = timed(self.provider.list()).await;
        let listing = listing.map_err(|error| format!("The listing failed, so nothing was changed: {error}"))?;
        let mut drift = Drift::new(&listing);
        let compared = self.compare(&mut drift).await.map_err(stored)?;
        let unowned = drift.unowned();
        let asked = drift.unlisted.len();
        let ((confirmed, unconfirmed), confirming_time) = timed(self.confirm(drift.unlisted)).await;
        drift.changes.extend(confirmed);
        let changed = self.correct(run, began, drift.changes).await.map_err(stored)?;

        let provider_time = listing_time + confirming_time;
        let (listed, changes, strays) = (listing.len(), changed.len(), unowned.len());
        run.output.write(
            format!("{listed} sandboxes, {compared} workspaces, {changes} changed, {strays} unowned\n").as_bytes(),
        );
        let named: Vec<String> = unowned.iter().take(REPORTED).map(|id| id.escape_debug().to_string()).collect();
        run.output.report(json!({
            "sandboxes": listed, "workspaces": compared,
            "changed": changes, "changes": changed[..changes.min(REPORTED)],
            "unowned": strays, "unowned_sandboxes": named, "unconfirmed": unconfirmed.len(),
            "provider_seconds": provider_time.as_secs_f64(),
            "own_seconds": started.elapsed().saturating_sub(provider_time).as_secs_f64(),
        }));
        for failure in unconfirmed.iter().take(REPORTED) {
            run.output.write(format!("left alone: {failure}\n").as_bytes());
        }
        // One bad id must not fail every pass. A provider that answers for none is in trouble.
        match &unconfirmed[..] {
            [first, ..] if unconfirmed.len() == asked && unconfirmed.len() >= SEVERAL => Err(format!(
                "None of {asked} unlisted sandboxes could be confirmed, so they were left alone. The first: {first}"
            )),
            _ => Ok(()),
        }
    }

    /// Gives the number of workspaces compared.
    async fn compare(&self, drift: &mut Drift<'_>) -> Stored<usize> {
        let (mut after, mut compared) = (Some(String::new()), 0);
        while let Some(from) = after {
            let compare = |id: &str, sandbox: &str, state: WorkspaceState| {
                drift.compare(id, sandbox, state);
                compared += 1;
            };
            after = sql::live_workspaces(&self.db, &from, READ_AT_ONCE, compare).await?;
        }
        // A listed sandbox revives its gone workspace.
        let unowned: Vec<&str> = drift.unowned().into_iter().filter(|id| !id.contains('\0')).collect();
        for ids in unowned.chunks(WRITE_AT_ONCE) {
            for owner in sql::owners(&self.db, ids).await? {
                drift.compare(owner.id.as_str(), owner.sandbox_id.as_str(), owner.state);
                compared += 1;
            }
        }
        Ok(compared)
    }

    /// Asks for each unlisted sandbox by id. Gives the real changes, and the errors.
    async fn confirm(&self, unlisted: Vec<Change>) -> (Vec<Change>, Vec<String>) {
        let ask = |change: Change| async move { (self.provider.get(&change.sandbox_id).await, change) };
        let mut answers = stream::iter(unlisted).map(ask).buffer_unordered(CONFIRM_AT_ONCE);
        let (mut changes, mut failures) = (Vec::new(), Vec::new());
        while let Some((answer, change)) = answers.next().await {
            match answer {
                Ok(state) => changes.extend(state.filter(|to| *to != change.from).map(|to| Change { to, ..change })),
                Err(error) => failures.push(format!(
                    "sandbox {} of workspace {}: {}",
                    change.sandbox_id,
                    change.workspace,
                    self.mask.summary(&error)
                )),
            }
        }
        (changes, failures)
    }

    /// Gives the changes that were made.
    async fn correct(&self, run: &JobRun, began: Timestamp, mut changes: Vec<Change>) -> Stored<Vec<Change>> {
        let mut made = HashSet::<String>::new();
        for part in changes.chunks(WRITE_AT_ONCE) {
            made.extend(sql::correct_workspaces(&self.db, run.lease, began, part).await?);
            self.wakeups.wrote_events();
        }
        changes.retain(|change| made.contains(&change.workspace));
        Ok(changes)
    }
}

async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let started = Instant::now();
    (work.await, started.elapsed())
}
