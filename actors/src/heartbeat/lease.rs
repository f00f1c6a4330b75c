//! A lease as its owner holds it.

use std::{collections::HashMap, future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use uuid::Uuid;

use crate::{LeaseTerms, availability::Stored};

/// Names one grant of a lease. Every write under the lease checks it in its `WHERE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LeaseKey {
    pub id: Uuid,
    pub token: Uuid,
}

/// When the owner of a build or a job run must have stopped. Each renewal moves it on.
#[derive(Clone, Debug)]
pub struct Deadline(watch::Receiver<Instant>);

impl Deadline {
    pub fn at(&self) -> Instant {
        *self.0.borrow()
    }

    /// Resolves when the deadline has moved.
    pub async fn moved(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub fn has_passed(&self) -> bool {
        self.at() <= Instant::now()
    }

    async fn passed(mut self) {
        while !self.has_passed() {
            let at = self.at();
            tokio::select! {
                () = sleep_until(at) => {}
                () = self.moved() => {}
            }
        }
    }
}

struct Held {
    terms: LeaseTerms,
    renewed: Instant,
    deadline: watch::Sender<Instant>,
}

/// The leases that this replica renews. It outlives a restart of the HeartbeatActor.
#[derive(Clone, Default)]
pub(crate) struct Leases(Arc<Mutex<HashMap<LeaseKey, Held>>>);

/// The right to work. It is renewed until it is dropped.
pub(crate) struct Lease {
    pub key: LeaseKey,
    pub deadline: Deadline,
    leases: Leases,
}

/// Counts from before the statement was sent, less a tenth, so the owner stops before the
/// database's clock lets anyone else start.
fn deadline_after(asked: Instant, terms: LeaseTerms) -> Instant {
    asked + terms.lease.0 * 9 / 10
}

impl Leases {
    /// For stores only: the database granted `key` to a statement that was sent after `asked`.
    pub fn granted(&self, key: LeaseKey, asked: Instant, terms: LeaseTerms) -> Lease {
        let (sender, receiver) = watch::channel(deadline_after(asked, terms));
        self.0.lock().insert(key, Held { terms, renewed: asked, deadline: sender });
        Lease { key, deadline: Deadline(receiver), leases: self.clone() }
    }

    /// The leases to renew at `now`, with their lengths. One whose deadline has passed is let go.
    pub(super) fn due(&self, now: Instant, early: Duration) -> Vec<(LeaseKey, Duration)> {
        let held = self.0.lock();
        let due = |held: &Held| held.renewed + held.terms.heartbeat.0 <= now + early && *held.deadline.borrow() > now;
        held.iter().filter(|(_, held)| due(held)).map(|(key, held)| (*key, held.terms.lease.0)).collect()
    }

    pub(super) fn renewed(&self, key: LeaseKey, asked: Instant) {
        if let Some(held) = self.0.lock().get_mut(&key)
            && *held.deadline.borrow() > Instant::now()
        {
            held.renewed = asked;
            held.deadline.send_replace(deadline_after(asked, held.terms));
        }
    }

    pub fn lost(&self, key: LeaseKey) {
        if let Some(held) = self.0.lock().remove(&key) {
            held.deadline.send_replace(Instant::now());
        }
    }

    /// How many leases are held, and the least time that any has left.
    pub fn margin(&self) -> (usize, Option<Duration>) {
        let held = self.0.lock();
        let soonest = held.values().map(|held| *held.deadline.borrow()).min();
        (held.len(), soonest.map(|at| at.saturating_duration_since(Instant::now())))
    }
}

impl Lease {
    /// Runs `work` until it ends or the deadline passes. It is never polled past the deadline.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            result = before(|| self.deadline.at(), work) => result,
            () = self.deadline.clone().passed() => None,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.0.lock().remove(&self.key);
    }
}

/// Polls `work` only before `deadline`. A timer alone is not enough: after a freeze, a socket can
/// be ready before the timer has fired.
pub(crate) async fn before<T>(deadline: impl Fn() -> Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    poll_fn(|cx| if deadline() <= Instant::now() { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) }).await
}

/// Repeats a write until the store takes it. The caller bounds the time.
pub(crate) async fn persist<T, F: Future<Output = Stored<T>>>(mut write: impl FnMut() -> F) -> T {
    let mut pause = Duration::from_millis(20);
    loop {
        if let Ok(value) = write().await {
            return value;
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Period;

    const TERMS: LeaseTerms = LeaseTerms { heartbeat: Period::secs(30), lease: Period::secs(300) };

    #[tokio::test(start_paused = true)]
    async fn work_stops_before_the_lease_ends_and_a_late_renewal_revives_nothing() {
        let (leases, key) = (Leases::default(), LeaseKey { id: Uuid::nil(), token: Uuid::nil() });
        let lease = leases.granted(key, Instant::now(), TERMS);
        sleep(Duration::from_secs(30)).await;
        let asked = Instant::now();
        assert_eq!(leases.due(asked, Duration::ZERO).len(), 1);
        leases.renewed(key, asked);
        assert_eq!(lease.guard(std::future::pending::<()>()).await, None);
        assert_eq!(asked.elapsed().as_secs(), 270);
        leases.renewed(key, Instant::now());
        assert_eq!(lease.guard(async {}).await, None);
    }
}
