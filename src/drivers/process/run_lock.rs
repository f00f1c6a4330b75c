//! A run's share in the lock that shows its replica as alive.
//!
//! A lock belongs to an opening of a file, and unlocking it there ends it for all who inherited that opening.
//! So each run has an opening of its own: its processes hold it if the watchdog is killed, and the daemons
//! that it leaves on purpose do not.

use std::{
    fs::File,
    os::fd::{AsRawFd, BorrowedFd, RawFd},
    sync::OnceLock,
};

use nix::fcntl::{F_SETFD, FdFlag, fcntl};

/// Tells a watchdog under which descriptor it has inherited the replica's lock.
pub(super) const VARIABLE: &str = "SOLOIST_WATCHDOG_LOCK";

static REPLICA_LOCK: OnceLock<RawFd> = OnceLock::new();

/// Has all watchdogs inherit `file`, which has a shared lock and stays open while commands are started.
pub fn hand_down_lock(file: &File) -> std::io::Result<()> {
    fcntl(file, F_SETFD(FdFlag::empty()))?;
    let _ = REPLICA_LOCK.set(file.as_raw_fd());
    Ok(())
}

pub(super) fn variable() -> Option<(&'static str, String)> {
    REPLICA_LOCK.get().map(|descriptor| (VARIABLE, descriptor.to_string()))
}

/// In a watchdog. If this fails, the command inherits the replica's own opening, which errs on the safe side.
pub(super) fn take() -> Option<File> {
    let inherited: RawFd = std::env::var(VARIABLE).ok()?.parse().ok()?;
    let own = File::open(format!("/proc/self/fd/{inherited}")).ok()?;
    own.try_lock_shared().ok()?;
    fcntl(&own, F_SETFD(FdFlag::empty())).ok()?;
    // SAFETY: it has just been found open, and nothing closes it before the run has ended.
    fcntl(unsafe { BorrowedFd::borrow_raw(inherited) }, F_SETFD(FdFlag::FD_CLOEXEC)).ok()?;
    Some(own)
}
