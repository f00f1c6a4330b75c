//! A lease as its owner holds it.

use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Weak},
    task::Poll,
    time::Duration,
};

use futures_util::FutureExt;
use serde::Deserialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use uuid::Uuid;

use crate::{
    store::{Stored, UNTIL_STORED},
    value::{LeaseTerms, Result},
};

/// Names one grant of a lease. Every write under the lease checks it in its `WHERE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct LeaseKey {
    pub id: Uuid,
    pub token: Uuid,
}

/// When the owner of a build or a job run must have stopped. Each renewal moves it on.
#[derive(Clone, Debug)]
pub struct Deadline(watch::Receiver<Instant>);

impl Deadline {
    /// One that no test will reach.
    pub(crate) fn distant() -> Self {
        Self(watch::channel(Instant::now() + Duration::from_hours(24)).1)
    }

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

    /// Resolves when the deadline has passed.
    pub async fn passed(mut self) {
        while !self.has_passed() {
            let at = self.at();
            tokio::select! {
                () = sleep_until(at) => {}
                () = self.moved() => {}
            }
        }
    }
}

/// Moves the [`Deadline`] of a lease that its owner renews by itself, such as over HTTP.
///
/// Each `asked` is a time from before the request was sent. If all clones are dropped, the deadline stands.
#[derive(Clone, Debug)]
pub struct LeaseClock {
    length: Duration,
    deadline: Arc<watch::Sender<Instant>>,
}

impl LeaseClock {
    pub fn granted(asked: Instant, length: Duration) -> Self {
        Self { length, deadline: Arc::new(watch::Sender::new(deadline_after(asked, length))) }
    }

    pub fn deadline(&self) -> Deadline {
        Deadline(self.deadline.subscribe())
    }

    /// Once the deadline has passed, this revives nothing.
    pub fn renewed(&self, asked: Instant) {
        move_deadline(&self.deadline, deadline_after(asked, self.length));
    }

    /// For when an answer has shown that the lease is another's.
    pub fn lose(&self) {
        self.deadline.send_replace(Instant::now());
    }
}

/// The right to work. It is renewed until it is dropped.
pub(crate) struct Lease {
    pub key: LeaseKey,
    terms: LeaseTerms,
    asked: Instant,
    clock: LeaseClock,
}

/// A lease as the HeartbeatActor keeps it.
pub(crate) struct Renewal {
    pub(super) key: LeaseKey,
    pub(super) terms: LeaseTerms,
    renewed: Instant,
    deadline: Weak<watch::Sender<Instant>>,
}

/// The user's code panicked.
pub(crate) struct Panicked;

/// Counts from before the statement was sent, less a tenth, so the owner stops before the
/// database's clock lets anyone else start.
fn deadline_after(asked: Instant, length: Duration) -> Instant {
    asked + length * 9 / 10
}

fn move_deadline(deadline: &watch::Sender<Instant>, to: Instant) {
    deadline.send_if_modified(|at| (*at > Instant::now()).then(|| *at = to).is_some());
}

impl Lease {
    /// The database granted `key` to a statement that was sent after `asked`.
    pub fn granted(key: LeaseKey, asked: Instant, terms: LeaseTerms) -> Self {
        Self { key, terms, asked, clock: LeaseClock::granted(asked, terms.lease.0) }
    }

    pub fn renewal(&self) -> Renewal {
        Renewal {
            key: self.key,
            terms: self.terms,
            renewed: self.asked,
            deadline: Arc::downgrade(&self.clock.deadline),
        }
    }

    pub fn deadline(&self) -> Deadline {
        self.clock.deadline()
    }

    /// For when a write has found that the lease is another's.
    pub fn lose(&self) {
        self.clock.lose();
    }

    /// The life of a lease: does `work`, and then repeats `finish` until the store has the result.
    /// Neither is polled past the deadline. False if that came first.
    pub async fn run<T, F: Future<Output = Stored<()>>>(
        &self,
        work: impl Future<Output = T>,
        finish: impl Fn(Arc<T>) -> F,
    ) -> bool {
        let life = async {
            let result = Arc::new(work.await);
            UNTIL_STORED.retry(|| finish(result.clone())).await;
        };
        tokio::select! {
            biased;
            finished = before(|| *self.clock.deadline.borrow(), life) => finished.is_some(),
            () = self.deadline().passed() => false,
        }
    }
}

impl Renewal {
    /// None once the lease is dropped or its deadline has passed. A late renewal revives nothing.
    pub(super) fn deadline(&self) -> Option<Instant> {
        Some(*self.deadline.upgrade()?.borrow()).filter(|deadline| *deadline > Instant::now())
    }

    pub(super) fn is_due_by(&self, time: Instant) -> bool {
        self.renewed + self.terms.heartbeat.0 <= time
    }

    pub(super) fn renewed(&mut self, asked: Instant) {
        self.renewed = asked;
        self.move_deadline(deadline_after(asked, self.terms.lease.0));
    }

    pub(super) fn lost(&self) {
        self.move_deadline(Instant::now());
    }

    fn move_deadline(&self, to: Instant) {
        if let Some(deadline) = self.deadline.upgrade() {
            move_deadline(&deadline, to);
        }
    }
}

/// Runs the user's code, so that a panic fails only this attempt.
pub(crate) async fn catch_panic<F: Future>(work: impl FnOnce() -> F) -> Result<F::Output, Panicked> {
    AssertUnwindSafe(async { work().await }).catch_unwind().await.map_err(|_| Panicked)
}

/// Polls `work` only before `deadline`. A timer alone is not enough: after a freeze, a socket can
/// be ready before the timer has fired.
pub(crate) async fn before<T>(deadline: impl Fn() -> Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    poll_fn(|cx| if deadline() <= Instant::now() { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) }).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Period;

    const TERMS: LeaseTerms = LeaseTerms { heartbeat: Period::secs(30), lease: Period::secs(300) };

    #[tokio::test(start_paused = true)]
    async fn work_stops_before_the_lease_ends_and_a_late_renewal_revives_nothing() {
        let lease = Lease::granted(LeaseKey { id: Uuid::nil(), token: Uuid::nil() }, Instant::now(), TERMS);
        let (mut renewal, stored) = (lease.renewal(), |_| async { Ok(()) });
        tokio::time::sleep(Duration::from_secs(30)).await;
        let asked = Instant::now();
        assert!(renewal.is_due_by(asked));
        renewal.renewed(asked);
        assert!(lease.run(async {}, stored).await);
        assert!(!lease.run(std::future::pending::<()>(), stored).await);
        assert_eq!(asked.elapsed().as_secs(), 270);
        renewal.renewed(Instant::now());
        assert!(!lease.run(async {}, stored).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_clock_counts_from_the_request_and_stays_passed() {
        let [slow, lost] = [(); 2].map(|()| LeaseClock::granted(Instant::now(), Duration::from_secs(100)));
        lost.lose();
        tokio::time::sleep(Duration::from_secs(30)).await;
        let asked = Instant::now();
        tokio::time::sleep(Duration::from_secs(20)).await;
        slow.renewed(asked);
        lost.renewed(asked);
        assert!(lost.deadline().has_passed());
        slow.deadline().passed().await;
        assert_eq!(asked.elapsed().as_secs(), 90);
        slow.renewed(Instant::now());
        assert!(slow.deadline().has_passed());
    }
}
