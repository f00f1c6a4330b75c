//! PostgreSQL's clock, carried forward between readings on this machine's monotonic one.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Clock(Mutex<Option<Reading>>);

struct Reading {
    time: Timestamp,
    asked: Instant,
    round_trip: Duration,
}

impl Clock {
    /// A reading that took long is vague, so it replaces a better one only once that has aged.
    pub fn set(&self, time: Timestamp, asked: Instant) {
        let (mut reading, round_trip) = (self.0.lock(), asked.elapsed());
        if reading.as_ref().is_none_or(|old| round_trip <= old.round_trip + old.asked.elapsed() / 100) {
            *reading = Some(Reading { time, asked, round_trip });
        }
    }

    /// It is ahead by up to one round trip, so a time that has just passed never seems yet to come.
    /// None until PostgreSQL has answered once.
    pub fn known(&self) -> Option<Timestamp> {
        self.0.lock().as_ref().and_then(|reading| reading.time.checked_add(reading.asked.elapsed()).ok())
    }

    /// A time that has certainly passed: that of the reading itself.
    pub fn earliest(&self) -> Option<Timestamp> {
        self.0.lock().as_ref().map(|reading| reading.time)
    }

    /// For times that are shown and decide nothing.
    pub fn now(&self) -> Timestamp {
        self.known().unwrap_or_else(Timestamp::now)
    }
}
