//! What to do next about an alert, given what a store has just said.

use std::time::Duration;

use uuid::Uuid;

use crate::{
    store::{STORE_LIMIT, StoreError, WindowState},
    value::{Code, Error},
};

/// Long enough for a rival's whole attempt.
const RIVAL_LIMIT: Duration = Duration::from_secs(14);

/// What has just been learnt.
#[derive(Clone, Debug)]
pub(crate) enum Finding {
    /// It is a P0, which has no window.
    NoWindow,
    /// As far as this replica knows. A silenced alert holds no window in memory or Redis, which would outlast the silence.
    Silenced,
    /// What this replica remembers of the window.
    Memory(WindowState),
    /// Whether Redis granted the claim. None if it did not answer.
    Redis(Option<bool>),
    /// PostgreSQL has the alert.
    Recorded,
    /// PostgreSQL has it, and keeps it from the sinks until its silence ends.
    Withheld,
    /// PostgreSQL did not take the alert, since its window is held.
    NotRecorded,
    WindowHeld(Window),
    WindowFree,
    PostgresFailed(StoreError),
    /// What Redis, or else this replica's memory, says in PostgreSQL's place.
    WithoutPostgres(WindowState),
}

/// A window that another alert holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub holder: Uuid,
    pub rest: Duration,
    /// The database has counted this repeat already.
    pub is_counted: bool,
    pub is_silenced: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    ClaimInRedis,
    Record,
    FindWindow,
    ClaimWithoutPostgres,
    /// A rival is sending it, and may yet fail.
    WaitAndFindWindow,
    DeliverDirectly,
    Accept,
    Withhold,
    /// With the window, if PostgreSQL showed it.
    Suppress(Option<Window>),
    Refuse(Error),
}

/// While PostgreSQL answers, memory and Redis only choose which statement it gets first.
pub(super) fn decide(finding: Finding, elapsed: Duration) -> Step {
    match finding {
        Finding::Recorded => Step::Accept,
        Finding::Withheld => Step::Withhold,
        Finding::WindowHeld(window) => Step::Suppress(Some(window)),
        Finding::WithoutPostgres(WindowState::Held) => Step::Suppress(None),
        Finding::WithoutPostgres(WindowState::Free) => Step::DeliverDirectly,
        Finding::PostgresFailed(StoreError::Overloaded) => Step::Refuse(Error::overloaded()),
        _ if elapsed > RIVAL_LIMIT => Step::Refuse(Error::new(
            Code::Unavailable,
            "Another caller is still sending this alert. Raise it again shortly.",
        )),
        Finding::Silenced | Finding::Memory(WindowState::Held) | Finding::Redis(Some(false)) | Finding::NotRecorded => {
            Step::FindWindow
        }
        Finding::Memory(_) => Step::ClaimInRedis,
        Finding::NoWindow | Finding::Redis(_) | Finding::WindowFree => Step::Record,
        Finding::PostgresFailed(StoreError::Contended) if elapsed < STORE_LIMIT => Step::Record,
        Finding::PostgresFailed(_) => Step::ClaimWithoutPostgres,
        Finding::WithoutPostgres(WindowState::Pending) => Step::WaitAndFindWindow,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(finding: Finding) -> Step {
        decide(finding, Duration::ZERO)
    }

    #[test]
    fn b9_a_new_alert_is_claimed_in_redis_before_it_is_recorded() {
        assert_eq!(step(Finding::Memory(WindowState::Free)), Step::ClaimInRedis);
        assert_eq!(step(Finding::Redis(Some(true))), Step::Record);
    }

    #[test]
    fn b11_b12_neither_memory_nor_redis_suppresses_while_postgres_answers() {
        assert_eq!(
            [Finding::Memory(WindowState::Held), Finding::Redis(Some(false))].map(step),
            [Step::FindWindow, Step::FindWindow]
        );
        assert_eq!(
            [Finding::Redis(None), Finding::WindowFree, Finding::NoWindow].map(step),
            [Step::Record, Step::Record, Step::Record]
        );
    }

    #[test]
    fn without_postgres_the_claim_decides_and_a_wait_for_a_rival_ends() {
        assert_eq!(step(Finding::PostgresFailed(StoreError::Unknown(String::new()))), Step::ClaimWithoutPostgres);
        assert_eq!(step(Finding::WithoutPostgres(WindowState::Pending)), Step::WaitAndFindWindow);
        std::assert_matches!(decide(Finding::WithoutPostgres(WindowState::Pending), RIVAL_LIMIT * 2), Step::Refuse(_));
        assert_eq!(decide(Finding::WithoutPostgres(WindowState::Free), RIVAL_LIMIT * 2), Step::DeliverDirectly);
    }
}
