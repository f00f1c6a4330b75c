//! What a replica and a watchdog tell each other, as one line of JSON each.

use std::{collections::BTreeSet, ffi::OsString, io, os::fd::RawFd, time::Duration};

use nix::{
    libc,
    time::{ClockId, clock_gettime},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// The descriptors that the watchdog of an attached command inherits, beyond its standard three.
#[derive(Serialize, Deserialize)]
pub(super) struct Attachment {
    pub input: RawFd,
    pub error: RawFd,
    /// To become the command's controlling terminal.
    pub terminal: Option<RawFd>,
    /// The reading ends of all streams but standard output.
    pub readers: Vec<RawFd>,
}

impl Attachment {
    pub const VARIABLE: &str = "SOLOIST_WATCHDOG_ATTACHMENT";
}

#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    /// Comes first. They are not in the watchdog's own environment, since it can be started before they are known.
    Variables(Vec<(String, OsString)>),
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
    Signal(i32),
    /// It was told to stop, and ended with this status.
    Stopped(u8),
    NotStarted {
        cause: String,
        is_missing: bool,
    },
    Expired,
    WatchdogLost,
}

impl Exit {
    /// For a command that was told to stop before it had started.
    pub const NEVER_STARTED: Self = Self::Stopped(128 + libc::SIGTERM as u8);

    pub(super) fn not_started(error: &io::Error) -> Self {
        Self::NotStarted { cause: error.to_string(), is_missing: error.kind() == io::ErrorKind::NotFound }
    }

    /// The exit status, as a shell would give it.
    pub fn status(&self) -> u8 {
        match *self {
            Self::Code(code) => code as u8,
            Self::Signal(signal) => 128 + signal as u8,
            Self::Stopped(0) => 128 + libc::SIGTERM as u8,
            Self::Stopped(status) => status,
            Self::NotStarted { is_missing: true, .. } => 127,
            Self::NotStarted { is_missing: false, .. } => 126,
            Self::Expired | Self::WatchdogLost => 128 + libc::SIGKILL as u8,
        }
    }
}

/// One moment on two clocks: the watchdog's, and that of `Instant`, which stands still while the machine is suspended.
#[derive(Clone, Copy)]
pub struct Clocks(Duration, Instant);

impl Clocks {
    pub fn read() -> Self {
        // In this order, a freeze between the two readings makes a deadline earlier, never later.
        Self(monotonic(), Instant::now())
    }

    pub fn instant(&self) -> Instant {
        self.1
    }

    /// Counts from the previous reading, since the machine may have been suspended while the renewal was on its way.
    pub(super) fn until(&mut self, deadline: Instant) -> Instruction {
        let Self(clock, instant) = std::mem::replace(self, Self::read());
        Instruction::Until(clock + deadline.saturating_duration_since(instant))
    }
}

/// It also runs while the machine is suspended, as a lease does.
pub(super) fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).expect("Linux has a boot clock")
}

pub(super) fn line(message: &impl Serialize) -> String {
    format!("{}\n", serde_json::json!(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_that_spans_a_suspension_gains_no_time() {
        let (suspended, lease) = (Duration::from_secs(2), Duration::from_secs(10));
        let mut clocks = Clocks(monotonic() - suspended, Instant::now());
        let mut left = || match clocks.until(Instant::now() + lease) {
            Instruction::Until(deadline) => deadline - monotonic(),
            _ => unreachable!(),
        };
        assert!(left() <= lease - suspended);
        assert!(left() > lease - suspended);
    }
}
