//! Whether a store answers. An outage is logged when it begins and when it ends.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) struct Availability {
    pub store: &'static str,
    outage: Mutex<Option<Outage>>,
}

struct Outage {
    since: Instant,
    silent: bool,
    cause: String,
}

impl Availability {
    pub fn new(store: &'static str) -> Self {
        Self { store, outage: Mutex::new(None) }
    }

    pub fn answered(&self) {
        if let Some(outage) = self.outage.lock().take() {
            tracing::info!(store = self.store, after = ?outage.since.elapsed(), "store is back");
        }
    }

    pub fn failed(&self, cause: &str) {
        self.note(cause, false);
    }

    /// The next call would probably wait too, so the store counts as silent.
    pub fn timed_out(&self) -> StoreError {
        let cause = "no answer in time";
        self.note(cause, true);
        StoreError::Unknown(cause.into())
    }

    fn note(&self, cause: &str, silent: bool) {
        let mut outage = self.outage.lock();
        if outage.is_none() {
            tracing::warn!(store = self.store, cause, "store is unavailable");
        }
        let since = outage.as_ref().map_or_else(Instant::now, |outage| outage.since);
        *outage = Some(Outage { since, silent, cause: cause.to_owned() });
    }

    /// Callers in a hurry skip a silent store until a background call finds it back.
    pub fn is_silent(&self) -> bool {
        self.outage.lock().as_ref().is_some_and(|outage| outage.silent)
    }

    /// The length and the latest cause of the present outage.
    pub fn outage(&self) -> Option<(Duration, String)> {
        self.outage.lock().as_ref().map(|outage| (outage.since.elapsed(), outage.cause.clone()))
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
    /// Rolled back for a reason that a retry will not mend.
    #[error("{0}")]
    Refused(String),
    #[error("too many calls are waiting")]
    Overloaded,
}

pub(crate) type Stored<T> = Result<T, StoreError>;

impl From<StoreError> for crate::Error {
    fn from(error: StoreError) -> Self {
        use crate::Code;
        match error {
            StoreError::NotSent(_) | StoreError::Contended => {
                Self::new(Code::Unavailable, "The database is unavailable, and nothing was changed. Try again shortly.")
            }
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

/// An error and its sources on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
