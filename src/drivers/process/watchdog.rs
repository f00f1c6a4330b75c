//! The watchdog process. Its standard input is a socket to its replica. Its standard output is the
//! pipe that the command writes to, and its standard error is the reading end of that pipe.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::{net, process::CommandExt},
    },
    process::{Command, Stdio},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{F_SETFL, OFlag, fcntl},
    sys::{
        prctl,
        signal::{SigHandler, Signal},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, dup2_stdout, setsid},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{UnixStream, unix::OwnedReadHalf},
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{
    filters::Carriers,
    is_shortage,
    protocol::{Exit, Instruction, Leftovers, Report, line, monotonic},
    run_lock,
    table::descendants,
    termination::{Termination, leftovers},
};

/// How often a command that is on its way out is checked.
const CHECK: Duration = Duration::from_millis(20);
/// What the last line started may be about to leave the session. It gets this long, and longer while it is busy.
const SETTLE: Duration = Duration::from_millis(250);
const LONGEST_SETTLE: Duration = Duration::from_secs(3);
/// In a stop, for a process that reads a pipe, once nothing writes to that.
const FLUSH_TIME: Duration = Duration::from_millis(200);

type Instructions = Lines<BufReader<OwnedReadHalf>>;

pub fn main(grace: Duration, command: &[String]) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(grace, command))?;
    discard_output()
}

async fn run(grace: Duration, command: &[String]) -> io::Result<()> {
    // Under another name, `pkill soloist` does not take the watchdogs along with their replica.
    prctl::set_name(c"build-watchdog")?;
    // The command's orphans come here, so all that it started stays below this process.
    prctl::set_child_subreaper(true)?;
    let _unheeded = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let children = signal(SignalKind::child())?;
    let socket = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (instructions, mut reports) = UnixStream::from_std(socket.try_clone()?)?.into_split();
    let mut instructions = BufReader::new(instructions).lines();

    let lock = run_lock::take();
    let ended = |exit: Exit| Report::Ended { exit, leftovers: Leftovers::default() };
    let report = match next(&mut instructions).await {
        Some(Instruction::Until(deadline)) if deadline > monotonic() => match spawn(command, socket) {
            Ok(leader) => {
                let watched = Watched { leader, deadline, grace, exit: None, is_patient: true, phase: Phase::Running };
                watched.watch(&mut instructions, children).await
            }
            Err(error) if is_shortage(&error) => Report::Shortage(error.raw_os_error().unwrap_or_default()),
            Err(error) => ended(Exit::NotStarted(error.to_string())),
        },
        _ => ended(Exit::Expired),
    };
    // Only daemons are left. Closing would not do, since they have the same opening.
    if let Some(lock) = lock {
        let _ = lock.unlock();
    }
    let _ = reports.write_all(line(&report).as_bytes()).await;
    // The replica closes the socket when it has read the last of the output.
    while next(&mut instructions).await.is_some() {}
    Ok(())
}

async fn next(instructions: &mut Instructions) -> Option<Instruction> {
    serde_json::from_str(&instructions.next_line().await.ok()??).ok()
}

/// Reads the pipe for as long as a daemon has it, or the daemon would die at its next write.
fn discard_output() -> io::Result<()> {
    dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    // SAFETY: no handler is installed, and once the runtime's handlers are gone nothing uses the other descriptors.
    // They are closed because one is the lock that would show the replica's builds as still running.
    unsafe {
        nix::sys::signal::signal(Signal::SIGCHLD, SigHandler::SigIgn)?;
        for ending in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
            nix::sys::signal::signal(ending, SigHandler::SigDfl)?;
        }
        nix::libc::syscall(nix::libc::SYS_close_range, 3, u32::MAX, 0);
    }
    let mut pipe = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    fcntl(&pipe, F_SETFL(OFlag::empty()))?;
    io::copy(&mut pipe, &mut io::sink()).map(drop)
}

fn spawn(command: &[String], mut replica: net::UnixStream) -> io::Result<Pid> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).env_remove(run_lock::VARIABLE).stdin(Stdio::null()).stderr(io::stdout());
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
    leader: Pid,
    deadline: Duration,
    grace: Duration,
    /// How the leader ended.
    exit: Option<Exit>,
    /// No stop has been asked for, so filters may take their time.
    is_patient: bool,
    phase: Phase,
}

enum Phase {
    Running,
    /// The leader exited by itself at this time.
    Settling(Duration),
    /// What it left in its session is being ended. Daemons live on.
    EndingLeftovers(Termination, Carriers),
    /// It was told to stop, so all that it started is being ended.
    Stopping(Termination),
    /// The lease is over, or the replica is gone. It holds the result, unless the leader got through.
    Killing(Option<Exit>),
}

impl Watched {
    async fn watch(mut self, instructions: &mut Instructions, mut children: tokio::signal::unix::Signal) -> Report {
        let mut replica_lives = true;
        while self.reap() {
            let left = self.deadline.saturating_sub(monotonic());
            if left.is_zero() && !matches!(self.phase, Phase::Killing(_)) {
                self.phase = Phase::Killing(self.interruption().or(self.exit.is_none().then_some(Exit::Expired)));
            }
            // It checks twice, since one reading of the table can miss a process that forks and exits meanwhile.
            if self.advance().unwrap_or(false) && self.advance().unwrap_or(false) {
                break;
            }
            tokio::select! {
                instruction = next(instructions), if replica_lives => match instruction {
                    Some(Instruction::Until(deadline)) => self.deadline = deadline,
                    Some(Instruction::Stop) => if matches!(self.phase, Phase::Running) {
                        let all = descendants().unwrap_or_default();
                        self.phase = Phase::Stopping(Termination::begin(&all, self.grace, FLUSH_TIME));
                    } else {
                        // It has exited by itself, so its result and its daemons stand.
                        self.is_patient = false;
                    },
                    None => (replica_lives, self.deadline) = (false, Duration::ZERO),
                },
                _ = children.recv() => {}
                () = sleep(if matches!(self.phase, Phase::Running) { left } else { CHECK }) => {}
            }
        }
        let exit = self.exit.take().unwrap_or(Exit::Signal("a signal".into()));
        let exit = self.interruption().filter(|_| exit != Exit::Code(0)).unwrap_or(exit);
        let leftovers = match self.phase {
            Phase::EndingLeftovers(termination, carriers) => {
                Leftovers { stopped: termination.signalled, cut: termination.cut, holding: carriers.holding }
            }
            _ => Leftovers::default(),
        };
        Report::Ended { exit, leftovers }
    }

    fn interruption(&self) -> Option<Exit> {
        match &self.phase {
            Phase::Stopping(_) => Some(Exit::Stopped),
            Phase::Killing(exit) => exit.clone(),
            _ => None,
        }
    }

    /// Sends the signals that are due. Tells whether only daemons are left, and may stay.
    fn advance(&mut self) -> io::Result<bool> {
        match &mut self.phase {
            Phase::Running => {}
            Phase::Settling(since) => {
                let (all, waited) = (descendants()?, monotonic() - *since);
                let members: Vec<_> = all.iter().filter(|process| process.session == self.leader).collect();
                if members.is_empty() {
                    return Ok(true);
                }
                let is_busy = self.is_patient && members.iter().any(|member| member.is_busy);
                if waited > if is_busy { LONGEST_SETTLE } else { SETTLE } {
                    let termination = Termination::after_exit(&leftovers(all, self.leader).0, self.grace);
                    self.phase = Phase::EndingLeftovers(termination, Carriers::default());
                }
            }
            Phase::EndingLeftovers(termination, carriers) => {
                let (leftovers, staying) = leftovers(descendants()?, self.leader);
                termination.advance(&leftovers, self.is_patient);
                return Ok(leftovers.is_empty() && (carriers.are_done(staying, self.grace / 2) || !self.is_patient));
            }
            Phase::Stopping(termination) => termination.advance(&descendants()?, false),
            Phase::Killing(_) => descendants()?.iter().for_each(|process| process.signal(Signal::SIGKILL)),
        }
        Ok(false)
    }

    /// Tells whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            let exit = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(id, code)) if id == self.leader => Exit::Code(code),
                Ok(WaitStatus::Signaled(id, signal, _)) if id == self.leader => Exit::Signal(signal.to_string()),
                Err(Errno::ECHILD) => return false,
                // nix has no name for a real-time signal, and reports such an end as an error.
                Err(Errno::EINVAL) => continue,
                Ok(WaitStatus::StillAlive) | Err(_) => return true,
                Ok(_) => continue,
            };
            self.exit = Some(exit);
            if matches!(self.phase, Phase::Running) {
                self.phase = Phase::Settling(monotonic());
            }
        }
    }
}
