//! Pauses between retries.

use std::time::Duration;

use super::Result;

/// Pauses that double, from `first` up to `longest`. Up to half of each is taken off at random, so that retries spread out.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The pause after so many failures in a row.
    pub fn pause(self, failures: u32) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.longest);
        full.mul_f64(1.0 - fastrand::f64() / 2.0)
    }

    /// Repeats `attempt` until it succeeds. The caller bounds the time.
    pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(self, mut attempt: impl FnMut() -> F) -> T {
        let mut failures = 0u32;
        loop {
            if let Ok(value) = attempt().await {
                return value;
            }
            failures = failures.saturating_add(1);
            tokio::time::sleep(self.pause(failures)).await;
        }
    }
}
