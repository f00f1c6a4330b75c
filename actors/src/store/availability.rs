//! Whether a store can be used. An outage is logged when it begins and when it ends.
//!
//! Only a write ends an outage, since a store can answer reads while it takes no writes.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::value::{Backoff, Code, Error, Result};

/// A call that times out while others are answered is stuck alone. An idle replica calls once a second.
const SILENT_AFTER: Duration = Duration::from_millis(1200);
/// On a full disk some writes still fit, so it counts as full until none has failed for this long.
const FULL_FOR: Duration = Duration::from_secs(5);

pub(crate) struct Availability {
    pub store: &'static str,
    state: Mutex<State>,
    went_down: Notify,
}

#[derive(Default)]
struct State {
    answered: Option<Instant>,
    outage: Option<Outage>,
}

struct Outage {
    since: Instant,
    silent: bool,
    /// When a write last failed for want of space.
    full: Option<Instant>,
    cause: String,
}

impl Availability {
    pub fn new(store: &'static str) -> Self {
        Self { store, state: Mutex::default(), went_down: Notify::new() }
    }

    pub fn answered(&self) {
        self.state.lock().answered = Some(Instant::now());
    }

    pub fn took_write(&self, needed_space: bool) {
        let outage = &mut self.state.lock().outage;
        let is_over = |outage: &mut Outage| {
            outage.silent = false;
            outage.full.is_none_or(|failed| needed_space && failed.elapsed() > FULL_FOR)
        };
        if let Some(outage) = outage.take_if(is_over) {
            tracing::info!(store = self.store, after = ?outage.since.elapsed(), "store is back");
        }
    }

    pub fn failed(&self, cause: &str) {
        self.note(cause, |outage| outage.silent = false);
    }

    pub fn ran_out_of_space(&self, cause: &str) {
        self.note(cause, |outage| (outage.silent, outage.full) = (false, Some(Instant::now())));
    }

    /// Unless other calls are being answered, the next would probably wait too, so the store counts as silent.
    pub fn timed_out(&self) -> StoreError {
        if self.state.lock().answered.is_some_and(|answered| answered.elapsed() < SILENT_AFTER) {
            return StoreError::Unknown("no answer in time".into());
        }
        self.fell_silent()
    }

    /// For a call that waits for nothing but the store.
    pub fn fell_silent(&self) -> StoreError {
        let cause = "no answer in time";
        self.note(cause, |outage| outage.silent = true);
        StoreError::Unknown(cause.into())
    }

    fn note(&self, cause: &str, change: impl FnOnce(&mut Outage)) {
        let mut state = self.state.lock();
        let outage = state.outage.get_or_insert_with(|| {
            tracing::warn!(store = self.store, cause, "store is unavailable");
            self.went_down.notify_one();
            Outage { since: Instant::now(), silent: false, full: None, cause: String::new() }
        });
        cause.clone_into(&mut outage.cause);
        change(outage);
    }

    /// Waits for an outage, and tells whether it is time to try a write that needs space.
    pub async fn worth_probing(&self) -> bool {
        loop {
            if let Some(outage) = &self.state.lock().outage {
                return outage.full.is_some_and(|failed| failed.elapsed() > FULL_FOR);
            }
            self.went_down.notified().await;
        }
    }

    /// Callers in a hurry skip a silent store until a background call finds it back.
    pub fn is_silent(&self) -> bool {
        self.state.lock().outage.as_ref().is_some_and(|outage| outage.silent)
    }

    /// The length and the latest cause of the present outage.
    pub fn outage(&self) -> Option<(Duration, String)> {
        self.state.lock().outage.as_ref().map(|outage| (outage.since.elapsed(), outage.cause.clone()))
    }
}

/// Why a call to a store gave no result.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("{0}")]
    NotSent(String),
    /// The call may or may not have taken effect.
    #[error("{0}")]
    Unknown(String),
    /// Rolled back because of a rival's write or lock.
    #[error("another transaction was in the way")]
    Contended,
    /// Rolled back because of a lock that it was not to wait for.
    #[error("a row is locked")]
    Locked,
    /// Rolled back for a reason that a retry will not mend.
    #[error("{0}")]
    Refused(String),
    #[error("too many calls are waiting")]
    Overloaded,
}

pub(crate) type Stored<T> = Result<T, StoreError>;

/// For a write that is repeated until the store takes it.
pub(crate) const UNTIL_STORED: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotSent(_) => {
                Self::new(Code::Unavailable, "The database is unavailable, and nothing was changed. Try again shortly.")
            }
            StoreError::Contended | StoreError::Locked => Self::new(
                Code::Unavailable,
                "Another transaction in the database holds a lock that this request needs, and nothing was changed. \
                 Try again shortly.",
            ),
            StoreError::Unknown(_) => Self::new(
                Code::Unavailable,
                "The database did not answer, so the request may or may not have taken effect. Repeat it shortly; \
                 repeat a publish with the same Idempotency-Key.",
            ),
            StoreError::Refused(_) => {
                Self::new(Code::Internal, "The database refused the request. This replica's log has the cause.")
            }
            StoreError::Overloaded => Self::overloaded(),
        }
    }
}
