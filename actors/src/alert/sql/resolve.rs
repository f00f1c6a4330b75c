//! Ends windows, and queues the resolves.

use actix::Addr;
use uuid::Uuid;

use crate::{
    alert::{AlertActor, NewAlert, ResolveOutcome},
    delivery::{Sinks, WindowsEnded},
    store::{Batch, Db, IfLocked, Stored, call, column},
};

pub(crate) struct Resolves {
    pub db: Db,
    pub sinks: Sinks,
    pub actor: Addr<AlertActor>,
}

impl Batch for Resolves {
    type Item = NewAlert;
    type Reply = ResolveOutcome;

    fn weight(resolve: &NewAlert) -> usize {
        resolve.weight()
    }

    async fn run(&self, resolves: &[NewAlert], if_locked: IfLocked) -> Stored<Vec<ResolveOutcome>> {
        let (sinks, floors): (Vec<&str>, Vec<i16>) =
            self.sinks.iter().map(|sink| (sink.name.as_str(), sink.filter.min_severity as i16)).unzip();
        let row = call!(self.db.if_locked(if_locked), resolve_alerts(
            ids: column(resolves, |resolve| resolve.id),
            keys: column(resolves, |resolve| resolve.key),
            ends: column(resolves, |resolve| resolve.started_at),
            names: column(resolves, |resolve| resolve.name.as_str()),
            subjects: column(resolves, |resolve| resolve.subject.as_str()),
            messages: column(resolves, |resolve| resolve.message.as_str()),
            labels: column(resolves, |resolve| resolve.labels_json()),
            expiries: column(resolves, |resolve| resolve.ends_at),
            sinks,
            floors,
            wanted: Vec::from_iter(self.sinks.iter().map(|sink| NewAlert::wanted_by(sink, resolves.iter()))),
        ))
        .row()?;
        let (resolved, outdated): (Vec<Uuid>, Vec<Uuid>) = (row.try_get("resolved")?, row.try_get("outdated")?);
        if !resolved.is_empty() {
            self.sinks.wake();
        }
        let ended: Vec<Uuid> =
            resolves.iter().filter(|resolve| !outdated.contains(&resolve.id)).map(|resolve| resolve.key).collect();
        if !ended.is_empty() {
            let _ = self.actor.send(WindowsEnded(ended)).await;
        }
        Ok(column(resolves, |resolve| match resolve.id {
            id if resolved.contains(&id) => ResolveOutcome::Resolved,
            id if outdated.contains(&id) => ResolveOutcome::Outdated,
            _ => ResolveOutcome::NotFiring,
        }))
    }
}
