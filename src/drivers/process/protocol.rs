//! What a replica and a watchdog tell each other, as one line of JSON each.

use std::{collections::BTreeSet, time::Duration};

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    /// A point on the machine's monotonic clock, so that an instruction that was held up gains no time.
    Until(Duration),
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started(i32),
    /// The machine has no room for another process just now.
    Shortage(i32),
    /// All its processes are gone, but for any daemons.
    Ended {
        exit: Exit,
        leftovers: Leftovers,
    },
}

/// The names of the processes that were still there after the command had exited.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Leftovers {
    pub stopped: BTreeSet<String>,
    /// Filters that were stopped in the middle of their work.
    pub cut: BTreeSet<String>,
    /// Filters that live on for a daemon, and may hold lines of the log.
    pub holding: BTreeSet<String>,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(String),
    /// It was told to stop, and did not succeed.
    Stopped,
    NotStarted(String),
    Expired,
    WatchdogLost,
}

impl Instruction {
    pub fn until(deadline: Instant) -> Self {
        // In this order, a freeze between the two readings makes the deadline earlier, never later.
        let clock = monotonic();
        Self::Until(clock + deadline.saturating_duration_since(Instant::now()))
    }
}

pub(super) fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).expect("Linux has a monotonic clock")
}

pub(super) fn line(message: &impl Serialize) -> String {
    format!("{}\n", serde_json::json!(message))
}
