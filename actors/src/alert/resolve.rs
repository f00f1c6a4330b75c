//! Resolves. They need PostgreSQL: one sent past the outbox could overtake its alert.

use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use super::{
    ResolveOutcome,
    memory::Memory,
    policy::{Draft, Slot},
};
use crate::{
    availability::Stored,
    batch::{Batch, column},
    hint::Hint,
    postgres::IfLocked,
    shared::Shared,
};

pub(super) struct Resolves {
    pub shared: Arc<Shared>,
    pub memory: Arc<Mutex<Memory>>,
}

impl Batch for Resolves {
    type Item = Draft;
    type Reply = ResolveOutcome;

    fn weight(draft: &Draft) -> usize {
        draft.weight()
    }

    async fn run(&self, drafts: &[Draft], if_locked: IfLocked) -> Stored<Vec<ResolveOutcome>> {
        let Shared { db, routes, .. } = &*self.shared;
        let rows = db
            .if_locked(if_locked)
            .call(
                "resolve_alerts",
                &[
                    &column(drafts, |draft| draft.id),
                    &column(drafts, |draft| draft.key),
                    &column(drafts, |draft| draft.started_at),
                    &column(drafts, |draft| draft.name.as_str()),
                    &column(drafts, |draft| draft.subject.as_str()),
                    &column(drafts, |draft| draft.message.as_str()),
                    &column(drafts, |draft| draft.labels_json()),
                    &column(&routes.all, |route| route.name.as_str()),
                    &column(&routes.all, |route| route.floor as i16),
                ],
            )
            .await?;
        let Some(row) = rows.first() else { return Ok(Vec::new()) };
        let (resolved, outdated): (Vec<Uuid>, Vec<Uuid>) = (row.try_get("resolved")?, row.try_get("outdated")?);
        if !resolved.is_empty() {
            routes.wake();
        }
        let closed: Vec<Uuid> =
            drafts.iter().filter(|draft| !outdated.contains(&draft.id)).map(|draft| draft.key).collect();
        close_windows(&self.shared, &self.memory, &closed).await;
        Ok(column(drafts, |draft| match draft.id {
            id if resolved.contains(&id) => ResolveOutcome::Resolved,
            id if outdated.contains(&id) => ResolveOutcome::Outdated,
            _ => ResolveOutcome::NotFiring,
        }))
    }
}

/// Tells Redis and every replica's memory of resolves.
pub(super) async fn close_windows(shared: &Shared, memory: &Mutex<Memory>, keys: &[Uuid]) {
    for key in keys {
        memory.lock().resolve(*key);
        shared.hints.tell_peers(Hint::Resolved(*key));
    }
    if !keys.is_empty() {
        shared.windows.forget(keys.iter().copied().flat_map(Slot::all).map(Slot::redis_key)).await;
    }
}
