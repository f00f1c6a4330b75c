//! Finds the leases that a statement granted although its reply was lost.
//!
//! Such a statement can commit long after its caller gave up, so its token is looked for until a
//! lease granted to it would have run out.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Builds,
    builds::{Bid, Grant},
};
use crate::availability::Stored;

/// How long a doubt keeps its slots. Most are settled by then; the rest take a free slot.
const RESERVED_FOR: Duration = Duration::from_secs(5);

pub(super) struct Doubt {
    bid: Bid,
    since: Instant,
    launched: HashSet<Uuid>,
}

#[derive(Deserialize)]
struct Found {
    token: Uuid,
    grant: Grant,
}

impl Builds {
    pub(super) fn doubt(&self, bid: Bid) {
        self.doubts.lock().insert(bid.token, Doubt { bid, since: Instant::now(), launched: HashSet::new() });
        self.shared.hints.dispatch.notify_one();
    }

    pub(super) async fn settle_doubts(self: &Arc<Self>) -> Stored<()> {
        let tokens = self.open_doubts();
        if tokens.is_empty() {
            return Ok(());
        }
        for Found { token, grant } in self.shared.db.list("granted_to", &[&tokens]).await? {
            if let Some(Doubt { bid, launched, .. }) = self.doubts.lock().get_mut(&token)
                && !launched.contains(&grant.deployment.id)
            {
                if bid.slots.num_permits() == 0 {
                    let Some(spare) = self.bid(1, false) else { continue };
                    bid.slots.merge(spare.slots);
                }
                launched.insert(grant.deployment.id);
                self.launch(bid, grant);
            }
        }
        Ok(())
    }

    fn open_doubts(&self) -> Vec<Uuid> {
        let mut doubts = self.doubts.lock();
        doubts.retain(|_, doubt| doubt.bid.asked.elapsed() < self.shared.settings.publish.terms.lease.0);
        for Doubt { bid, .. } in doubts.values_mut().filter(|doubt| doubt.since.elapsed() > RESERVED_FOR) {
            drop(bid.slots.split(bid.slots.num_permits()));
        }
        doubts.keys().copied().collect()
    }
}
