//! The two statements that give PostgreSQL's word on alerts: the claim, and the read that explains a lost one.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    Notification,
    outbox::{Bid, Lane, TAKEN_FOR, Taken},
    policy::Draft,
};
use crate::{
    availability::Stored,
    batch::{Batch, column},
    postgres::Db,
    postgres::IfLocked,
};

pub(super) enum Verdict {
    Accepted,
    Held {
        by: Uuid,
        rest: Duration,
    },
    /// It takes the other statement to tell.
    Open,
}

pub(super) struct Records {
    pub db: Db,
    pub lanes: Vec<Arc<Lane>>,
}

impl Batch for Records {
    type Item = Arc<Draft>;
    type Reply = Verdict;

    fn weight(draft: &Arc<Draft>) -> usize {
        draft.weight()
    }

    async fn run(&self, drafts: &[Arc<Draft>], if_locked: IfLocked) -> Stored<Vec<Verdict>> {
        let token = Uuid::new_v4();
        let wanted = |lane: &Lane, drafts: &[&Draft]| drafts.iter().filter(|draft| lane.route.takes(draft)).count();
        let drafts = &column(drafts, |draft| &**draft)[..];
        let bids: Vec<Option<Bid>> = column(&self.lanes, |lane| lane.bid_for_new(token, wanted(lane, drafts)));
        let rows = self
            .db
            .if_locked(if_locked)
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
                    &column(&self.lanes, |lane| lane.route.name.as_str()),
                    &column(&self.lanes, |lane| lane.route.floor as i16),
                    &bids.iter().flatten().map(Bid::sink).collect::<Vec<_>>(),
                    &token,
                    &TAKEN_FOR.as_secs_f64(),
                ],
            )
            .await?;
        let Some(row) = rows.first() else { return Ok(Vec::new()) };
        let (ids, raised_at): (Vec<Uuid>, Timestamp) = (row.try_get("accepted")?, row.try_get("at")?);
        let (taken, sinks, turns): (Vec<Uuid>, Vec<&str>, Vec<i64>) =
            (row.try_get("taken")?, row.try_get("sinks")?, row.try_get("turns")?);
        let accepted: Vec<&Draft> = drafts.iter().copied().filter(|draft| ids.contains(&draft.id)).collect();
        for (lane, bid) in self.lanes.iter().zip(bids) {
            let ours = || (0..taken.len()).filter(|at| sinks[*at] == lane.route.name.as_str());
            if let Some(bid) = bid {
                bid.deliver(ours().filter_map(|at| {
                    let draft = accepted.iter().find(|draft| draft.id == taken[at])?;
                    Some(Taken::first(turns[at], Notification::of(draft, raised_at)))
                }));
            }
            if ours().count() < wanted(lane, &accepted) {
                lane.route.wake.notify_one();
            }
        }
        Ok(column(drafts, |draft| if ids.contains(&draft.id) { Verdict::Accepted } else { Verdict::Open }))
    }
}

pub(super) struct Lookups(pub Db);

impl Batch for Lookups {
    type Item = Arc<Draft>;
    type Reply = Verdict;
    const WAITS_FOR_CROWD: bool = true;

    async fn run(&self, drafts: &[Arc<Draft>], if_locked: IfLocked) -> Stored<Vec<Verdict>> {
        let rows = self
            .0
            .if_locked(if_locked)
            .call(
                "find_windows",
                &[
                    &column(drafts, |draft| draft.key),
                    &column(drafts, |draft| draft.severity as i16),
                    &column(drafts, |draft| draft.started_at),
                ],
            )
            .await?;
        let Some(row) = rows.first() else { return Ok(Vec::new()) };
        let (holders, remaining): (Vec<Option<Uuid>>, Vec<Option<f64>>) =
            (row.try_get("holders")?, row.try_get("remaining")?);
        let verdict = |((draft, holder), rest): ((&Arc<Draft>, Option<Uuid>), Option<f64>)| match holder.zip(rest) {
            // An earlier attempt, whose reply was lost, got it on record.
            Some((by, _)) if by == draft.id => Verdict::Accepted,
            Some((by, rest)) => Verdict::Held { by, rest: Duration::try_from_secs_f64(rest).unwrap_or_default() },
            None => Verdict::Open,
        };
        Ok(drafts.iter().zip(holders).zip(remaining).map(verdict).collect())
    }
}
