//! Counters for the metrics.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// A counter for each outcome. All start at zero, so that a rule sees the first increase.
#[derive(Clone)]
pub(crate) struct Outcomes(Arc<[(&'static str, AtomicU64)]>);

impl Outcomes {
    pub fn new(names: &[&'static str]) -> Self {
        Self(names.iter().map(|name| (*name, AtomicU64::new(0))).collect())
    }

    pub fn count(&self, outcome: &str) {
        if let Some((_, counter)) = self.0.iter().find(|(name, _)| *name == outcome) {
            counter.fetch_add(1, Relaxed);
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = (String, u64)> {
        self.0.iter().map(|(name, counter)| ((*name).to_owned(), counter.load(Relaxed)))
    }
}
