//! The signals that ask a command to stop.

use std::io;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    /// From now on they no longer end the process by themselves.
    pub fn listen() -> io::Result<Self> {
        // Under nohup a hang-up is ignored, and must stay so.
        let status = std::fs::read_to_string("/proc/self/status")?;
        let ignored =
            status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        let hangup = (ignored.unwrap_or(0) & 1 == 0).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        kinds.map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// Gives the exit status by which a shell would report it.
    pub async fn next(&mut self) -> u8 {
        let at = select_all(self.0.iter_mut().map(|(_, signal)| Box::pin(signal.recv()))).await.1;
        128 + self.0[at].0.as_raw_value() as u8
    }
}
