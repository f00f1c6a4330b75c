//! The watchdog process. Its standard input is a socket to its replica. Its standard output is the
//! pipe that the command writes to, and its standard error is the reading end of that pipe.
//! For an attached command, that pipe can be a pseudo-terminal, and an [`Attachment`] names the other streams.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::{
            net,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Command, ExitStatus},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{F_SETFD, F_SETFL, FdFlag, OFlag, fcntl},
    libc,
    sys::{
        prctl,
        signal::{SigHandler, Signal},
    },
    unistd::{Pid, dup2_stdin, dup2_stdout, getsid, setpgid, setsid, tcsetpgrp},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{UnixStream, unix::OwnedReadHalf},
    signal::unix::{SignalKind, signal},
};

use super::{
    alarm::Alarm,
    filters::Carriers,
    is_shortage,
    protocol::{Attachment, Exit, Instruction, Leftovers, Report, line, monotonic},
    run_lock,
    table::descendants,
    terminal::without_job_control,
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

/// The streams that an [`Attachment`] names.
#[derive(Default)]
struct Inherited {
    input: Option<OwnedFd>,
    error: Option<OwnedFd>,
    terminal: Option<OwnedFd>,
    readers: Vec<OwnedFd>,
}

impl Inherited {
    fn take() -> io::Result<Self> {
        let Ok(text) = std::env::var(Attachment::VARIABLE) else { return Ok(Self::default()) };
        let Attachment { input, error, terminal, readers } = serde_json::from_str(&text)?;
        let own = |descriptor| {
            // SAFETY: it was opened for this process, and is named only once.
            let file = unsafe { OwnedFd::from_raw_fd(descriptor) };
            fcntl(&file, F_SETFD(FdFlag::FD_CLOEXEC)).map(|_| file)
        };
        Ok(Self {
            input: Some(own(input)?),
            error: Some(own(error)?),
            terminal: terminal.map(own).transpose()?,
            readers: readers.into_iter().map(own).collect::<Result<_, _>>()?,
        })
    }
}

pub fn main(grace: Duration, command: &[OsString]) -> io::Result<()> {
    let mut streams = Inherited::take()?;
    let readers = std::mem::take(&mut streams.readers);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(grace, command, streams))?;
    discard_output(readers)
}

async fn run(grace: Duration, command: &[OsString], streams: Inherited) -> io::Result<()> {
    // Under another name, `pkill soloist` does not take the watchdogs along with their replica.
    prctl::set_name(c"build-watchdog")?;
    // The command's orphans come here, so all that it started stays below this process.
    prctl::set_child_subreaper(true)?;
    let _unheeded = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let (children, alarm) = (signal(SignalKind::child())?, Alarm::new()?);
    let socket = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (instructions, mut reports) = UnixStream::from_std(socket.try_clone()?)?.into_split();
    let mut instructions = BufReader::new(instructions).lines();

    let lock = run_lock::take();
    let ended = |exit: Exit| Report::Ended { exit, leftovers: Leftovers::default() };
    let report = match (next(&mut instructions).await, next(&mut instructions).await) {
        (Some(Instruction::Variables(variables)), Some(Instruction::Until(deadline))) if deadline > monotonic() => {
            match spawn(command, variables, socket, streams) {
                Ok((leader, session)) => {
                    let watched = Watched {
                        leader,
                        session,
                        deadline,
                        grace,
                        exit: None,
                        is_patient: true,
                        phase: Phase::Running,
                    };
                    watched.watch(&mut instructions, children, alarm).await
                }
                Err(error) if is_shortage(&error) => Report::Shortage(error.raw_os_error().unwrap_or_default()),
                Err(error) => ended(Exit::not_started(&error)),
            }
        }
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

/// Reads each stream for as long as a daemon has it, or the daemon would die at its next write.
fn discard_output(readers: Vec<OwnedFd>) -> io::Result<()> {
    // A command has at most three, so they take the places of the standard streams, which stay open below.
    let (count, mut readers) = (readers.len(), readers.into_iter());
    let mut next = || readers.next().map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok);
    dup2_stdin(next()?)?;
    dup2_stdout(next()?)?;
    // SAFETY: no handler is installed, and once the runtime's handlers are gone nothing uses the other descriptors.
    // They are closed because one is the lock that would show the replica's builds as still running.
    unsafe {
        nix::sys::signal::signal(Signal::SIGCHLD, SigHandler::SigIgn)?;
        for ending in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
            nix::sys::signal::signal(ending, SigHandler::SigDfl)?;
        }
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
    }
    let discard = |reader: BorrowedFd| {
        fcntl(reader, F_SETFL(OFlag::empty()))?;
        io::copy(&mut File::from(reader.try_clone_to_owned()?), &mut io::sink()).map(drop)
    };
    std::thread::scope(|scope| {
        if count > 0 {
            scope.spawn(|| discard(io::stdin().as_fd()));
        }
        if count > 1 {
            scope.spawn(|| discard(io::stdout().as_fd()));
        }
        discard(io::stderr().as_fd())
    })
}

/// Gives the command's process and its session.
fn spawn(
    command: &[OsString],
    variables: Vec<(String, OsString)>,
    mut replica: net::UnixStream,
    streams: Inherited,
) -> io::Result<(Pid, Pid)> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let Inherited { input, error, terminal, .. } = streams;
    dup2_stdin(input.map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok)?)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).env_remove(run_lock::VARIABLE).env_remove(Attachment::VARIABLE);
    command.stderr(error.map_or_else(|| io::stdout().as_fd().try_clone_to_owned(), Ok)?);
    // The exit of a session's leader sends SIGHUP to those at its terminal, which would end the command's filters
    // before their last lines. So with a terminal, this process leads the session.
    let own_session = terminal.is_some().then(Pid::this);
    if let Some(terminal) = &terminal {
        // SAFETY: the descriptor is open, and TIOCSCTTY takes a number.
        Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) })?;
    }
    // The leader reports itself before it runs, so its session is known whenever this process is killed.
    let prepare = move || {
        let session = match &terminal {
            Some(terminal) => {
                setpgid(Pid::this(), Pid::this())?;
                without_job_control(|| tcsetpgrp(terminal, Pid::this()))?;
                getsid(None)?
            }
            None => setsid()?,
        };
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let mut report = [b' '; 32];
        serde_json::to_writer(&mut report[..31], &Report::Started(session.as_raw()))?;
        report[31] = b'\n';
        replica.write_all(&report)
    };
    // SAFETY: its calls are async-signal-safe, and it allocates nothing, since any report fits.
    unsafe { command.pre_exec(prepare) };
    let leader = Pid::from_raw(command.spawn()?.id() as i32);
    Ok((leader, own_session.unwrap_or(leader)))
}

struct Watched {
    leader: Pid,
    session: Pid,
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
    Killing(Option<Interruption>),
}

#[derive(Clone, Copy)]
enum Interruption {
    Stopped,
    Expired,
}

impl Watched {
    async fn watch(
        mut self,
        instructions: &mut Instructions,
        mut children: tokio::signal::unix::Signal,
        alarm: Alarm,
    ) -> Report {
        let mut replica_lives = true;
        while self.reap() {
            let left = self.deadline.saturating_sub(monotonic());
            if left.is_zero() && !matches!(self.phase, Phase::Killing(_)) {
                self.phase =
                    Phase::Killing(self.interruption().or(self.exit.is_none().then_some(Interruption::Expired)));
            }
            // It checks twice, since one reading of the table can miss a process that forks and exits meanwhile.
            if self.advance().unwrap_or(false) && self.advance().unwrap_or(false) {
                break;
            }
            tokio::select! {
                instruction = next(instructions), if replica_lives => match instruction {
                    Some(Instruction::Until(deadline)) => self.deadline = deadline,
                    Some(Instruction::Stop) => if self.reap() && matches!(self.phase, Phase::Running) {
                        let all = descendants().unwrap_or_default();
                        self.phase = Phase::Stopping(Termination::begin(&all, self.grace, FLUSH_TIME));
                    } else {
                        // It has exited by itself, so its result and its daemons stand.
                        self.is_patient = false;
                    },
                    Some(Instruction::Variables(_)) => {}
                    None => (replica_lives, self.deadline) = (false, Duration::ZERO),
                },
                _ = children.recv() => {}
                () = alarm.sleep(if matches!(self.phase, Phase::Running) { left } else { CHECK }) => {}
            }
        }
        let exit = self.exit.take().unwrap_or(Exit::Signal(libc::SIGKILL));
        let exit = match self.interruption() {
            Some(Interruption::Stopped) => Exit::Stopped(exit.status()),
            Some(Interruption::Expired) if exit != Exit::Code(0) => Exit::Expired,
            _ => exit,
        };
        let leftovers = match self.phase {
            Phase::EndingLeftovers(termination, carriers) => {
                Leftovers { stopped: termination.signalled, cut: termination.cut, holding: carriers.holding }
            }
            _ => Leftovers::default(),
        };
        Report::Ended { exit, leftovers }
    }

    fn interruption(&self) -> Option<Interruption> {
        match &self.phase {
            Phase::Stopping(_) => Some(Interruption::Stopped),
            Phase::Killing(interruption) => *interruption,
            _ => None,
        }
    }

    /// Sends the signals that are due. Tells whether only daemons are left, and may stay.
    fn advance(&mut self) -> io::Result<bool> {
        match &mut self.phase {
            Phase::Running => {}
            Phase::Settling(since) => {
                let (all, waited) = (descendants()?, monotonic() - *since);
                let members: Vec<_> = all.iter().filter(|process| process.session == self.session).collect();
                if members.is_empty() {
                    return Ok(true);
                }
                let is_busy = self.is_patient && members.iter().any(|member| member.is_busy);
                if waited > if is_busy { LONGEST_SETTLE } else { SETTLE } {
                    let termination = Termination::after_exit(&leftovers(all, self.session).0, self.grace);
                    self.phase = Phase::EndingLeftovers(termination, Carriers::default());
                }
            }
            Phase::EndingLeftovers(termination, carriers) => {
                let (leftovers, staying) = leftovers(descendants()?, self.session);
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
            let mut status = 0;
            // SAFETY: it writes one int. nix's wrapper would lose the status after a real-time signal.
            match Errno::result(unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) }) {
                Ok(id) if id == self.leader.as_raw() => {}
                Err(Errno::ECHILD) => return false,
                Ok(0) | Err(_) => return true,
                Ok(_) => continue,
            }
            let status = ExitStatus::from_raw(status);
            self.exit = status.code().map(Exit::Code).or(status.signal().map(Exit::Signal));
            if matches!(self.phase, Phase::Running) {
                self.phase = Phase::Settling(monotonic());
            }
        }
    }
}
