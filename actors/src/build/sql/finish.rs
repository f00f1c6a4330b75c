//! Records how builds ended, together with the alert about each that went wrong.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use uuid::Uuid;

use crate::{
    alert::{OwnAlert, OwnAlerts},
    lease::LeaseKey,
    runtime::Outcomes,
    store::{Batch, Db, IfLocked, Stored, Wakeup, Wakeups, call, column},
    value::Status,
};

pub(crate) struct FinalState {
    pub status: Status,
    pub url: Option<String>,
    pub error: Option<String>,
}

pub(crate) struct Finish {
    pub lease: LeaseKey,
    pub end: Arc<FinalState>,
    /// It does not come from the owner, and holds only if the lease has run out.
    pub if_expired: bool,
}

pub(crate) struct Finishes {
    pub db: Db,
    pub wakeups: Wakeups,
    pub own: OwnAlerts,
    pub outcomes: Outcomes,
    /// Then the end of a build can let one start on a replica that has had room all along.
    pub limits_tenants: bool,
}

impl Batch for Finishes {
    type Item = Finish;
    type Reply = ();
    const SPACING: Duration = Duration::from_millis(16);

    async fn run(&self, all: &[Finish], if_locked: IfLocked) -> Stored<Vec<()>> {
        // The statement takes a deployment once. Its owner and another replica can both finish it,
        // and then each gets a statement of its own.
        let mut ids = column(all, |finish| finish.lease.id);
        ids.sort_unstable();
        let shares_id = ids.windows(2).any(|pair| pair[0] == pair[1]);
        for finishes in all.chunks(if shares_id { 1 } else { all.len() }) {
            self.finish(&self.db.if_locked(if_locked), finishes).await?;
        }
        Ok(vec![(); all.len()])
    }
}

impl Finishes {
    async fn finish(&self, db: &Db, finishes: &[Finish]) -> Stored<()> {
        let alerts = self.alerts(db, finishes).await?;
        let has_alerts = !alerts.is_empty();
        let row = call!(db, finish(
            ids: column(finishes, |finish| finish.lease.id),
            tokens: column(finishes, |finish| finish.lease.token),
            statuses: column(finishes, |finish| finish.end.status.as_str()),
            urls: column(finishes, |finish| finish.end.url.as_deref()),
            errors: column(finishes, |finish| finish.end.error.as_deref()),
            if_expired: Vec::from_iter(finishes.iter().filter(|finish| finish.if_expired).map(|finish| finish.lease.id)),
            alerts: Value::from(alerts),
        ))
        .row()?;
        let (ended, apps): (Vec<Uuid>, Vec<Option<&str>>) = (row.try_get("ended")?, row.try_get("app_ids")?);
        for (Finish { lease, end, .. }, app) in
            finishes.iter().zip(apps).filter(|(finish, _)| ended.contains(&finish.lease.id))
        {
            let (status, app) = (end.status.as_str(), app.unwrap_or_default());
            match &end.error {
                Some(error) => tracing::warn!(deployment = %lease.id, %app, status, error, "build ended"),
                None => tracing::info!(deployment = %lease.id, %app, status, "build ended"),
            }
            self.outcomes.count(status);
        }
        let promoted = row.try_get::<_, Vec<Uuid>>("promoted")?;
        let dispatch =
            (!promoted.is_empty()).then_some(Wakeup::Dispatch).or(self.limits_tenants.then_some(Wakeup::Queued));
        self.wakeups.send(ended.into_iter().chain(promoted).map(Wakeup::Changed).chain(dispatch));
        self.wakeups.wrote_events();
        if has_alerts {
            self.own.sinks.wake();
        }
        Ok(())
    }

    /// An alert names the app, so a build that went wrong costs one more read.
    async fn alerts(&self, db: &Db, finishes: &[Finish]) -> Stored<Vec<Value>> {
        let went_wrong = Vec::from_iter(finishes.iter().filter_map(|finish| match finish.end.status {
            Status::Failed => Some((finish, OwnAlert::PUBLISH_FAILED)),
            Status::Abandoned => Some((finish, OwnAlert::PUBLISH_ABANDONED)),
            _ => None,
        }));
        if went_wrong.is_empty() {
            return Ok(Vec::new());
        }
        let apps = apps_of(db, &column(&went_wrong, |(finish, _)| finish.lease.id)).await?;
        let alerts = went_wrong.into_iter().zip(apps).filter_map(|((Finish { lease, end, .. }, kind), app)| {
            let (app, id) = (app?, lease.id);
            let message = format!(
                "The publish of {app} ended as {}. {}",
                end.status.as_str(),
                end.error.as_deref().unwrap_or_default()
            );
            Some(self.own.for_statement(id, kind.about(&format!("{app}/{id}"), message)))
        });
        Ok(alerts.collect())
    }
}

/// Each deployment's app, in order.
async fn apps_of(db: &Db, ids: &[Uuid]) -> Stored<Vec<Option<String>>> {
    Ok(call!(db, apps_of(ids)).row()?.try_get(0)?)
}
