//! The windows that this replica knows of. It decides only when both stores are down.
//!
//! Each entry keeps its own expiry. When it is full, the entry that would end soonest goes.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use uuid::Uuid;

use super::policy::Slot;
use crate::window_claim::Claim;

const CAPACITY: usize = 100_000;

#[derive(Default)]
pub(super) struct Memory {
    entries: HashMap<Slot, (Instant, Claim)>,
    by_expiry: BTreeSet<(Instant, Slot)>,
}

impl Memory {
    /// What a claim would meet.
    pub fn find(&self, slot: Slot, now: Instant) -> Claim {
        self.entries.get(&slot).filter(|(until, _)| *until > now).map_or(Claim::Won, |(_, state)| *state)
    }

    pub fn set(&mut self, slot: Slot, state: Claim, until: Instant, now: Instant) {
        self.forget(slot);
        self.entries.insert(slot, (until, state));
        self.by_expiry.insert((until, slot));
        while let Some(&(until, slot)) = self.by_expiry.first()
            && (until <= now || self.entries.len() > CAPACITY)
        {
            self.forget(slot);
        }
    }

    pub fn resolve(&mut self, key: Uuid) {
        Slot::all(key).into_iter().for_each(|slot| self.forget(slot));
    }

    pub fn forget(&mut self, slot: Slot) {
        if let Some((until, _)) = self.entries.remove(&slot) {
            self.by_expiry.remove(&(until, slot));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn slot(n: u128) -> Slot {
        Slot { key: Uuid::from_u128(n), severity: crate::Severity::P2 }
    }

    #[test]
    fn b13_a_day_long_key_survives_other_alerts_twenty_minutes_later() {
        let (mut memory, start, minute) = (Memory::default(), Instant::now(), Duration::from_secs(60));
        memory.set(slot(0), Claim::Held, start + minute * 24 * 60, start);
        memory.set(slot(1), Claim::Held, start + minute * 15, start);
        let later = start + minute * 20;
        for others in [600, CAPACITY as u128 * 2] {
            (2..2 + others).for_each(|n| memory.set(slot(n), Claim::Held, later + minute * 15, later));
            assert_eq!(memory.find(slot(0), later), Claim::Held);
            assert_eq!(memory.find(slot(1), later), Claim::Won);
        }
        assert_eq!((memory.entries.len(), memory.by_expiry.len()), (CAPACITY, CAPACITY));
        assert_eq!(memory.find(slot(0), start + minute * 24 * 60), Claim::Won);
    }
}
