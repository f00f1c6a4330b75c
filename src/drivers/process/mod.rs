//! Runs a command in a session and process group of its own, under a watchdog process.
//!
//! The watchdog is fed each renewed deadline. It kills the command when the deadline passes or its
//! replica is gone, so a frozen or killed replica leaves nothing running past its lease.
//! For an attached command, `soloist run` takes the replica's place.

mod alarm;
mod filters;
mod local;
mod protocol;
mod run_lock;
mod script;
mod streams;
mod table;
mod terminal;
mod termination;
pub mod watchdog;

use std::{
    borrow::Cow,
    ffi::OsString,
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    sync::Mutex,
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::Signal,
    unistd::Pid,
};
use soloist_actors::{Deadline, Stream};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, unix::AsyncFd},
    net::UnixStream,
    process::Command,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use uuid::Uuid;

pub use self::{
    protocol::{Clocks, Exit},
    run_lock::hand_down_lock,
};
use self::{
    protocol::{Instruction, Leftovers, Report},
    streams::Streams,
};

/// Marks a command's processes, so that they are found even if their watchdog is killed.
const MARK: &str = "SOLOIST_WATCHDOG";
/// A shorter secret, such as a password `postgres`, also stands in variables that have nothing to do with it.
const DISTINCTIVE: usize = 12;
/// How long a slow reader of an attached command's last output may delay the result.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

pub struct Program {
    arguments: Vec<OsString>,
    folder: PathBuf,
    /// Between SIGTERM and SIGKILL.
    grace: Duration,
    environment: Vec<(OsString, OsString)>,
    /// Only if it is attached: the threads that show its output.
    local_writers: Option<TaskTracker>,
    /// Only if it is attached: when its lease was asked for, since a laptop can be suspended before it starts.
    asked: Option<Clocks>,
    prepared: Mutex<Option<Watchdog>>,
}

/// One that waits for its first instructions. If it is dropped, it ends and has run nothing.
struct Watchdog {
    socket: UnixStream,
    streams: Streams,
    mark: Uuid,
}

impl Program {
    /// The program inherits the environment, less `SOLOIST_*` and whatever holds one of `withheld`.
    pub fn new(
        arguments: Vec<String>,
        folder: PathBuf,
        grace: Duration,
        withheld: &[String],
        given: impl Iterator<Item = (String, String)>,
    ) -> Self {
        let is_ours = |name: &str, value: &str| {
            let names_password = ["PASSWORD", "PASSWD", "_PASS", "REDISCLI_AUTH"].iter().any(|end| name.ends_with(end));
            let holds = |secret: &String| {
                if secret.len() >= DISTINCTIVE { value.contains(secret) } else { names_password && value == secret }
            };
            name.starts_with("SOLOIST_") || withheld.iter().any(holds)
        };
        let inherited =
            std::env::vars_os().filter(|(name, value)| !is_ours(&name.to_string_lossy(), &value.to_string_lossy()));
        let environment = inherited.chain(given.map(|(name, value)| (name.into(), value.into()))).collect();
        let arguments = arguments.into_iter().map(OsString::from).collect();
        Self { arguments, folder, grace, environment, local_writers: None, asked: None, prepared: Mutex::default() }
    }

    /// A program with this process's folder, environment, standard streams and terminal.
    pub fn attached(arguments: Vec<OsString>, grace: Duration) -> Self {
        // Those of an enclosing build would pass for params of this deployment.
        let environment =
            std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SOLOIST_PARAM_")).collect();
        let writers = TaskTracker::new();
        writers.close();
        Self {
            arguments,
            folder: ".".into(),
            grace,
            environment,
            local_writers: Some(writers),
            asked: None,
            prepared: Mutex::default(),
        }
    }

    /// Starts the watchdog ahead of [`run`](Self::run), which otherwise spends a third of its time on that.
    pub fn prepare(&mut self) {
        self.prepared = Mutex::new(self.start_watchdog().ok());
    }

    pub fn under_lease_asked(self, asked: Clocks) -> Self {
        Self { asked: Some(asked), ..self }
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.arguments.first().map(|name| name.to_string_lossy()).unwrap_or_default()
    }

    /// Resolves when all that an attached program has printed is written to this process's own streams. That takes
    /// as long as their readers do, so [`run`](Self::run) does not wait for it.
    pub async fn output_shown(&self) {
        if let Some(writers) = &self.local_writers {
            writers.wait().await;
        }
    }

    /// Why it cannot run, if that shows without trying.
    pub fn defect(&self) -> Option<String> {
        if which::which_in(&*self.name(), std::env::var_os("PATH"), &self.folder).is_err() {
            return Some(format!(
                "{} was not found, or is not executable. Paths start at the config file's folder.",
                self.name()
            ));
        }
        self.script_defect()
    }

    fn script_defect(&self) -> Option<String> {
        // The last one counts, since a command's secrets can replace the inherited one.
        let search_path = self.environment.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value.as_os_str());
        let arguments: Vec<_> = self.arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
        script::defect(&arguments, &self.folder, search_path)
    }

    /// Returns when all its processes are gone, but for daemons that a command leaves as it exits by itself.
    /// Dropping the future kills them all.
    pub async fn run(
        &self,
        variables: Vec<(String, OsString)>,
        deadline: Deadline,
        stop: &CancellationToken,
        output: impl Fn(Stream, &[u8]),
    ) -> Exit {
        let attempt = || self.supervise(&variables, deadline.clone(), stop, &output);
        match outlast_shortage(stop, attempt).await {
            Some(result) => result.unwrap_or_else(|error| Exit::not_started(&error)),
            None => Exit::NEVER_STARTED,
        }
    }

    fn start_watchdog(&self) -> io::Result<Watchdog> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (socket, mark) = (UnixStream::from_std(ours)?, Uuid::new_v4());
        // This path still leads to the running program after an upgrade has replaced the file.
        let mut watchdog = Command::new("/proc/self/exe");
        watchdog
            .arg0("build-watchdog")
            .args(["watchdog", &self.grace.as_millis().to_string(), "--"])
            .args(&self.arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.iter().cloned())
            .envs(run_lock::variable())
            .env(MARK, mark.to_string())
            .stdin(OwnedFd::from(theirs));
        let streams = match &self.local_writers {
            Some(writers) => Streams::attached(&mut watchdog, writers)?,
            None => Streams::captured(&mut watchdog)?,
        };
        let mut child = watchdog.spawn()?;
        // It holds the watchdog's end of the socket, which would hide the watchdog's death.
        drop(watchdog);
        // It stays for as long as a daemon has the pipe.
        tokio::spawn(async move { child.wait().await });
        Ok(Watchdog { socket, streams, mark })
    }

    /// An error means that the command has not run.
    async fn supervise(
        &self,
        variables: &[(String, OsString)],
        mut deadline: Deadline,
        stop: &CancellationToken,
        output: impl Fn(Stream, &[u8]),
    ) -> io::Result<Exit> {
        let prepared = self.prepared.lock().ok().and_then(|mut prepared| prepared.take());
        let prepared = prepared.filter(Watchdog::is_alive);
        let mut clocks = self.asked.unwrap_or_else(Clocks::read);
        let Watchdog { socket, mut streams, mark } = prepared.map_or_else(|| self.start_watchdog(), Ok)?;
        let (reports, mut instructions) = socket.into_split();
        streams.take_terminal();
        let _ = instructions.write_all(protocol::line(&Instruction::Variables(variables.into())).as_bytes()).await;
        let mut reports = BufReader::new(reports).lines();
        let (mut next, mut stopping, mut session) = (Some(clocks.until(deadline.at())), false, None);
        let (exit, leftovers) = loop {
            if let Some(instruction) = next.take() {
                let _ = instructions.write_all(protocol::line(&instruction).as_bytes()).await;
            }
            tokio::select! {
                () = streams.relay(&output) => {}
                () = deadline.moved() => next = Some(clocks.until(deadline.at())),
                () = stop.cancelled(), if !stopping => (next, stopping) = (Some(Instruction::Stop), true),
                report = reports.next_line() => match report.ok().flatten().and_then(|line| serde_json::from_str(&line).ok()) {
                    Some(Report::Started(id)) => session = Some(Pid::from_raw(id)),
                    Some(Report::Shortage(code)) => return Err(io::Error::from_raw_os_error(code)),
                    Some(Report::Ended { exit, leftovers }) => break (exit, leftovers),
                    None => break (kill_orphans(session, mark).await, Leftovers::default()),
                },
            }
        };
        let notices: String = leftovers.notices(&self.name()).map(|notice| format!("\n[{notice}]\n")).collect();
        let terminal = streams.finish(&notices, &output);
        let _ = timeout(LAST_OUTPUT, self.output_shown()).await;
        drop(terminal);
        // A command that was written for Soloist means its status. A caller's script was not, and one with
        // `trap 'clean_up; exit' TERM` gives 0 half-way.
        Ok(if exit == Exit::Stopped(0) && self.local_writers.is_none() { Exit::Code(0) } else { exit })
    }
}

impl Watchdog {
    /// It has nothing to say yet, so its socket is readable only if that is closed.
    fn is_alive(&self) -> bool {
        poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
    }
}

impl Leftovers {
    /// What the log says about them.
    fn notices(self, program: &str) -> impl Iterator<Item = String> {
        let [stopped, cut, holding] = [self.stopped, self.cut, self.holding]
            .map(|names| (!names.is_empty()).then(|| Vec::from_iter(names).join(", ")));
        let stopped = stopped.map(|names| {
            format!(
                "Soloist stopped what {program} left running: {names}. To keep a process running, start it with \
                 setsid; & and nohup are not enough."
            )
        });
        let cut = cut.map(|names| {
            format!(
                "The log is cut short: {program} had exited, and Soloist stopped a filter that had not finished: \
                 {names}. Use a faster filter, or have the script wait for it."
            )
        });
        let holding = holding.map(|names| {
            format!(
                "Lines may be missing: a daemon keeps the input of a filter open, so the filter may still hold \
                 output: {names}. Redirect the daemon's output, as in: setsid ./server >server.log 2>&1 &"
            )
        });
        [stopped, cut, holding].into_iter().flatten()
    }
}

/// The watchdog itself was killed.
async fn kill_orphans(session: Option<Pid>, mark: Uuid) -> Exit {
    let (mark, mut empty_readings) = (format!("{MARK}={mark}"), 0);
    // One reading of the table can miss a process that forks and exits meanwhile.
    while empty_readings < 2 {
        sleep(Duration::from_millis(10)).await;
        let Ok(mut orphans) = table::all() else { continue };
        orphans.retain(|process| Some(process.session) == session || process.was_started_with(&mark));
        orphans.iter().for_each(|orphan| orphan.signal(Signal::SIGKILL));
        empty_readings = if orphans.is_empty() { empty_readings + 1 } else { 0 };
    }
    Exit::WatchdogLost
}

/// Has the runtime tell when `file` is ready.
fn register(file: impl Into<OwnedFd>, interest: Interest) -> io::Result<AsyncFd<File>> {
    // SAFETY: a `File` owns its descriptor, and nothing replaces it.
    Ok(unsafe { AsyncFd::register_with_interest(File::from(file.into()), interest) }?)
}

/// Whether the process or the machine is out of file descriptors, processes or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error().map(Errno::from_raw),
        Some(Errno::EMFILE | Errno::ENFILE | Errno::EAGAIN | Errno::ENOMEM)
    )
}

/// Repeats `attempt` while it fails for a shortage. None if `stop` fires first.
pub async fn outlast_shortage<T, F: Future<Output = io::Result<T>>>(
    stop: &CancellationToken,
    mut attempt: impl FnMut() -> F,
) -> Option<io::Result<T>> {
    let mut is_logged = false;
    while !stop.is_cancelled() {
        match attempt().await {
            Err(error) if is_shortage(&error) => {
                if !std::mem::replace(&mut is_logged, true) {
                    tracing::warn!(%error, "a command waits for resources; raise the limits on open files and processes");
                }
                stop.run_until_cancelled(sleep(Duration::from_millis(fastrand::u64(50..250)))).await;
            }
            result => return Some(result),
        }
    }
    None
}

impl Exit {
    /// What went wrong, if anything did.
    pub fn error(&self, program: &Program) -> Option<String> {
        let name = program.name();
        if matches!(self, Self::Code(1..) | Self::NotStarted { .. })
            && let Some(defect) = program.script_defect()
        {
            let what = if let Self::Code(code) = self {
                format!("exited with status {code}")
            } else {
                "could not be started".into()
            };
            return Some(format!("{name} {what}: {defect}"));
        }
        Some(match self {
            Self::Code(0) => return None,
            Self::Code(code) => format!("{name} exited with status {code}. Its output has the cause."),
            Self::Signal(number) => {
                format!("{name} was killed by {}.", Signal::try_from(*number).map_or("a signal", Signal::as_str))
            }
            Self::Stopped(_) => format!("{name} was stopped."),
            Self::NotStarted { cause, .. } => {
                format!("{name} could not be started: {cause}. Check that it exists and is executable.")
            }
            Self::Expired => format!("{name} was killed because its lease could not be renewed in time."),
            Self::WatchdogLost => format!("{name} was killed because its watchdog died."),
        })
    }
}
