//! The windows that this replica knows of. It decides only when both stores are down.
//!
//! Each entry keeps its own expiry. When it is full, the entry that would end soonest goes.

use std::collections::{BTreeSet, HashMap};

use tokio::time::Instant;
use uuid::Uuid;

use super::WindowKey;
use crate::store::WindowState;

const CAPACITY: usize = 100_000;

#[derive(Default)]
pub(super) struct Memory {
    entries: HashMap<WindowKey, (Instant, WindowState)>,
    by_expiry: BTreeSet<(Instant, WindowKey)>,
}

impl Memory {
    /// What a claim would meet.
    pub fn find(&self, window: WindowKey, now: Instant) -> WindowState {
        self.entries.get(&window).filter(|(until, _)| *until > now).map_or(WindowState::Free, |(_, state)| *state)
    }

    pub fn set(&mut self, window: WindowKey, state: WindowState, until: Instant, now: Instant) {
        self.forget(window);
        self.entries.insert(window, (until, state));
        self.by_expiry.insert((until, window));
        while let Some(&(until, window)) = self.by_expiry.first()
            && (until <= now || self.entries.len() > CAPACITY)
        {
            self.forget(window);
        }
    }

    pub fn resolve(&mut self, key: Uuid) {
        WindowKey::all(key).into_iter().for_each(|window| self.forget(window));
    }

    pub fn forget(&mut self, window: WindowKey) {
        if let Some((until, _)) = self.entries.remove(&window) {
            self.by_expiry.remove(&(until, window));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn window(n: u128) -> WindowKey {
        WindowKey { key: Uuid::from_u128(n), severity: crate::value::Severity::P2 }
    }

    #[test]
    fn b13_a_day_long_key_survives_other_alerts_twenty_minutes_later() {
        let (mut memory, start, minute) = (Memory::default(), Instant::now(), Duration::from_secs(60));
        memory.set(window(0), WindowState::Held, start + minute * 24 * 60, start);
        memory.set(window(1), WindowState::Held, start + minute * 15, start);
        let later = start + minute * 20;
        for others in [600, CAPACITY as u128 * 2] {
            (2..2 + others).for_each(|n| memory.set(window(n), WindowState::Held, later + minute * 15, later));
            assert_eq!(memory.find(window(0), later), WindowState::Held);
            assert_eq!(memory.find(window(1), later), WindowState::Free);
        }
        assert_eq!((memory.entries.len(), memory.by_expiry.len()), (CAPACITY, CAPACITY));
        assert_eq!(memory.find(window(0), start + minute * 24 * 60), WindowState::Free);
    }
}
