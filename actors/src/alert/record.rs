//! The statement that gives PostgreSQL's word on alerts.

use std::{sync::Arc, time::Duration};

use uuid::Uuid;

use super::policy::Draft;
use crate::{
    availability::Stored,
    batch::{Batch, column},
    shared::Shared,
};

pub(super) enum Recorded {
    Accepted,
    Held {
        by: Uuid,
        rest: Duration,
    },
    /// A rival got in between. Asking again shows it.
    Raced,
}

pub(super) struct Records(pub Arc<Shared>);

impl Batch for Records {
    type Item = Arc<Draft>;
    type Reply = Recorded;

    fn weight(draft: &Arc<Draft>) -> usize {
        1 + draft.size() / 16_384
    }

    async fn run(&self, drafts: &[Arc<Draft>]) -> Stored<Vec<Recorded>> {
        let Shared { db, routes, .. } = &*self.0;
        let rows = db
            .call(
                "record_alerts",
                &[
                    &column(drafts, |draft| draft.id),
                    &column(drafts, |draft| draft.key),
                    &column(drafts, |draft| draft.severity as i16),
                    &column(drafts, |draft| draft.window.as_secs_f64()),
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
        let (holders, remaining): (Vec<Option<Uuid>>, Vec<Option<f64>>) =
            (row.try_get("holders")?, row.try_get("remaining")?);
        let accepted: Vec<Uuid> = row.try_get("accepted")?;
        if !accepted.is_empty() {
            routes.wake();
        }
        let recorded = |((draft, holder), rest): ((&Arc<Draft>, Option<Uuid>), Option<f64>)| match holder.zip(rest) {
            // An earlier attempt, whose reply was lost, got it on record.
            Some((by, _)) if by == draft.id => Recorded::Accepted,
            Some((by, rest)) => Recorded::Held { by, rest: Duration::try_from_secs_f64(rest).unwrap_or_default() },
            None if accepted.contains(&draft.id) => Recorded::Accepted,
            None => Recorded::Raced,
        };
        Ok(drafts.iter().zip(holders).zip(remaining).map(recorded).collect())
    }
}
