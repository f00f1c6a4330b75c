//! A timer that counts the time for which the machine is suspended, as Tokio's do not.

use std::{fs::File, io, os::fd::AsFd, time::Duration};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::{Interest, unix::AsyncFd};

use super::register;

pub(super) struct Alarm {
    timer: TimerFd,
    expiry: AsyncFd<File>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_BOOTTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        Ok(Self { expiry: register(timer.as_fd().try_clone_to_owned()?, Interest::READABLE)?, timer })
    }

    /// It can resolve early, so check the time afterwards.
    pub async fn sleep(&self, time: Duration) {
        // Zero would disarm it.
        let expiration = Expiration::OneShot(time.max(Duration::from_nanos(1)).into());
        if self.timer.set(expiration, TimerSetTimeFlags::empty()).is_ok()
            && let Ok(mut ready) = self.expiry.readable().await
        {
            ready.clear_ready();
        }
    }
}
