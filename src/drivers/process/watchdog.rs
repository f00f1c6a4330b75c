//! The watchdog process. Its standard input is a socket to its replica, and its output is the command's.

use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Command, Stdio},
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        prctl,
        signal::Signal,
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    time::{ClockId, clock_gettime},
    unistd::{Pid, setsid},
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{UnixStream, unix::OwnedReadHalf},
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};

use super::session::Session;

/// How often a command that is on its way out is checked.
const CHECK: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// A point on the machine's monotonic clock, so that an order that was held up gains no time.
    Until(Duration),
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started(i32),
    /// All its processes are gone.
    Ended(Exit),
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

impl Order {
    pub fn until(deadline: Instant) -> Self {
        // In this order, a freeze between the two readings makes the deadline earlier, never later.
        let clock = monotonic();
        Self::Until(clock + deadline.saturating_duration_since(Instant::now()))
    }
}

fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).expect("Linux has a monotonic clock")
}

pub(super) fn line(message: &impl Serialize) -> String {
    format!("{}\n", serde_json::json!(message))
}

async fn next_order(orders: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<Order> {
    serde_json::from_str(&orders.next_line().await.ok()??).ok()
}

pub async fn run(grace: Duration, command: &[String]) -> io::Result<()> {
    // Under another name, `pkill soloist` does not take the watchdogs along with their replica.
    prctl::set_name(c"build-watchdog")?;
    // The command's orphans come here to be reaped, so with no child left, none of it is left.
    prctl::set_child_subreaper(true)?;
    let _unheeded = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let children = signal(SignalKind::child())?;
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (orders, mut reports) = UnixStream::from_std(socket.try_clone()?)?.into_split();
    let mut orders = BufReader::new(orders).lines();

    let exit = match next_order(&mut orders).await {
        Some(Order::Until(deadline)) if deadline > monotonic() => match spawn(command, socket) {
            Ok(leader) => {
                Watched { session: Session(leader), deadline, grace, kill_at: None, exit: None }
                    .watch(orders, children)
                    .await
            }
            Err(error) => Exit::NotStarted(error.to_string()),
        },
        _ => Exit::Expired,
    };
    let _ = reports.write_all(line(&Report::Ended(exit)).as_bytes()).await;
    Ok(())
}

fn spawn(command: &[String], mut replica: std::os::unix::net::UnixStream) -> io::Result<Pid> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    // The leader reports itself before it runs, so its session is known whenever this process is killed.
    let prepare = move || {
        let session = setsid()?;
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let mut report = [b' '; 32];
        serde_json::to_writer(&mut report[..31], &Report::Started(session.as_raw()))?;
        report[31] = b'\n';
        replica.write_all(&report)
    };
    // SAFETY: its calls are async-signal-safe, and it allocates nothing, since any report fits.
    unsafe { command.pre_exec(prepare) };
    Ok(Pid::from_raw(command.spawn()?.id() as i32))
}

struct Watched {
    session: Session,
    deadline: Duration,
    grace: Duration,
    /// Set once SIGTERM was sent.
    kill_at: Option<Duration>,
    /// How the leader ended.
    exit: Option<Exit>,
}

impl Watched {
    async fn watch(
        mut self,
        mut orders: Lines<BufReader<OwnedReadHalf>>,
        mut children: tokio::signal::unix::Signal,
    ) -> Exit {
        let (mut replica_lives, mut interrupted) = (true, None);
        loop {
            let has_children = self.reap();
            if let Some(exit) = self.exit.clone() {
                if !has_children || self.session.is_gone() {
                    self.reap();
                    return interrupted.filter(|_| exit != Exit::Code(0)).unwrap_or(exit);
                }
                self.terminate();
            }
            let left = self.kill_at.unwrap_or(Duration::MAX).min(self.deadline).saturating_sub(monotonic());
            if left.is_zero() {
                self.session.signal(Signal::SIGKILL);
                interrupted = interrupted.or(self.exit.is_none().then_some(Exit::Expired));
            }
            tokio::select! {
                order = next_order(&mut orders), if replica_lives => match order {
                    Some(Order::Until(deadline)) => self.deadline = deadline,
                    Some(Order::Stop) => {
                        interrupted = interrupted.or(self.exit.is_none().then_some(Exit::Stopped));
                        self.terminate();
                    }
                    None => (replica_lives, self.deadline) = (false, Duration::ZERO),
                },
                _ = children.recv() => {}
                () = sleep(if left.is_zero() || self.kill_at.is_some() { CHECK } else { left }) => {}
            }
        }
    }

    fn terminate(&mut self) {
        if self.kill_at.is_none() {
            self.kill_at = Some(monotonic() + self.grace);
            self.session.signal(Signal::SIGTERM);
            self.session.signal(Signal::SIGCONT);
        }
    }

    /// Tells whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(id, code)) if id == self.session.0 => self.exit = Some(Exit::Code(code)),
                Ok(WaitStatus::Signaled(id, signal, _)) if id == self.session.0 => {
                    self.exit = Some(Exit::Signal(signal.to_string()))
                }
                Err(Errno::ECHILD) => return false,
                Ok(WaitStatus::StillAlive) | Err(_) => return true,
                Ok(_) => {}
            }
        }
    }
}
