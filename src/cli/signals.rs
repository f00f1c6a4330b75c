//! The signals that ask a command to stop.

use std::{
    fs::File,
    io,
    sync::atomic::{AtomicBool, Ordering},
};

use futures_util::future::select_all;
use nix::sys::signal::{self as raw, SigHandler};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// What [`Signals::next`] gives for Ctrl-C.
pub const INTERRUPTED: u8 = 130;

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    /// From now on they no longer end the process by themselves.
    pub fn listen() -> io::Result<Self> {
        // Under nohup a hang-up is ignored, and must stay so.
        let status = std::fs::read_to_string("/proc/self/status")?;
        let ignored =
            status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        let hangup = (ignored.unwrap_or(0) & 1 == 0).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()].into_iter().chain(hangup);
        kinds.map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// Gives the exit status by which a shell would report it.
    pub async fn next(&mut self) -> u8 {
        let at = select_all(self.0.iter_mut().map(|(_, signal)| Box::pin(signal.recv()))).await.1;
        let status = 128 + self.0[at].0.as_raw_value() as u8;
        WAS_INTERRUPTED.fetch_or(status == INTERRUPTED, Ordering::Relaxed);
        status
    }
}

/// After Ctrl-C at a terminal, ends this process by that signal. A shell script goes on to its next line, which may be
/// the next deploy, unless the command that it waited for has died so.
pub fn pass_interrupt_on() {
    if WAS_INTERRUPTED.load(Ordering::Relaxed) && File::open("/dev/tty").is_ok() {
        // SAFETY: no handler is installed.
        let _ = unsafe { raw::signal(raw::SIGINT, SigHandler::SigDfl) };
        let _ = raw::raise(raw::SIGINT);
    }
}
