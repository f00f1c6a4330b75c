//! Runs a command in a session and process group of its own, under a watchdog process.
//!
//! The watchdog is fed each renewed deadline. It kills the command when the deadline passes or its
//! replica is gone, so a frozen or killed replica leaves nothing running past its lease.

mod session;
pub mod watchdog;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    os::fd::OwnedFd,
    path::PathBuf,
    time::Duration,
};

use nix::{sys::signal::Signal, unistd::Pid};
use soloist_actors::Deadline;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixStream, unix::pipe},
    process::Command,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

pub use self::watchdog::Exit;
use self::{
    session::Session,
    watchdog::{Order, Report},
};

/// A shorter secret, such as a password `postgres`, also stands in variables that have nothing to do with it.
const DISTINCTIVE: usize = 12;
const PIPE_SIZE: usize = 1 << 20;

pub struct Program {
    arguments: Vec<String>,
    folder: PathBuf,
    /// Between SIGTERM and SIGKILL.
    grace: Duration,
    environment: Vec<(OsString, OsString)>,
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
            let names_password = name.contains("PASS") || name.contains("AUTH");
            let holds = |secret: &String| {
                if secret.len() >= DISTINCTIVE { value.contains(secret) } else { names_password && value == secret }
            };
            name.starts_with("SOLOIST_") || withheld.iter().any(holds)
        };
        let inherited =
            std::env::vars_os().filter(|(name, value)| !is_ours(&name.to_string_lossy(), &value.to_string_lossy()));
        let environment = inherited.chain(given.map(|(name, value)| (name.into(), value.into()))).collect();
        Self { arguments, folder, grace, environment }
    }

    pub fn name(&self) -> &str {
        self.arguments.first().map_or("", String::as_str)
    }

    pub fn is_installed(&self) -> bool {
        which::which_in(self.name(), std::env::var_os("PATH"), &self.folder).is_ok()
    }

    /// Returns when all its processes are gone. Dropping the future kills them.
    pub async fn run(
        &self,
        variables: Vec<(String, OsString)>,
        deadline: Deadline,
        stop: &CancellationToken,
        output: impl Fn(&[u8]),
    ) -> Exit {
        self.supervise(variables, deadline, stop, output)
            .await
            .unwrap_or_else(|error| Exit::NotStarted(error.to_string()))
    }

    async fn supervise(
        &self,
        variables: Vec<(String, OsString)>,
        mut deadline: Deadline,
        stop: &CancellationToken,
        output: impl Fn(&[u8]),
    ) -> io::Result<Exit> {
        if stop.is_cancelled() {
            return Ok(Exit::Stopped);
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reports, mut orders) = UnixStream::from_std(ours)?.into_split();
        let (reader, writer) = io::pipe()?;
        let _ = nix::fcntl::fcntl(&reader, nix::fcntl::F_SETPIPE_SZ(PIPE_SIZE as i32));
        let mut pipe = pipe::Receiver::from_owned_fd(reader.into())?;
        // This path still leads to the running program after an upgrade has replaced the file.
        let mut child = Command::new("/proc/self/exe")
            .arg0("build-watchdog")
            .args(["watchdog", &self.grace.as_millis().to_string(), "--"])
            .args(&self.arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.iter().cloned())
            .envs(variables)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;

        let (mut reports, mut buffer) = (BufReader::new(reports).lines(), vec![0; 64 * 1024]);
        let (mut order, mut stopping, mut open, mut session) = (Some(Order::until(deadline.at())), false, true, None);
        let exit = loop {
            if let Some(order) = order.take() {
                let _ = orders.write_all(watchdog::line(&order).as_bytes()).await;
            }
            tokio::select! {
                read = pipe.read(&mut buffer), if open => match read {
                    Ok(count @ 1..) => output(&buffer[..count]),
                    _ => open = false,
                },
                () = deadline.moved() => order = Some(Order::until(deadline.at())),
                () = stop.cancelled(), if !stopping => (order, stopping) = (Some(Order::Stop), true),
                report = reports.next_line() => match report.ok().flatten().and_then(|line| serde_json::from_str(&line).ok()) {
                    Some(Report::Started(id)) => session = Some(Session(Pid::from_raw(id))),
                    Some(Report::Ended(exit)) => break exit,
                    None => break kill_orphans(session).await,
                },
            }
        };
        let _ = child.wait().await;
        // A daemon that left the session may keep the pipe open, so take what is there and do not wait.
        if let Ok(pipe) = pipe.into_nonblocking_fd() {
            buffer.clear();
            let _ = File::from(pipe).take(PIPE_SIZE as u64).read_to_end(&mut buffer);
            output(&buffer);
        }
        Ok(exit)
    }
}

/// The watchdog itself was killed.
async fn kill_orphans(session: Option<Session>) -> Exit {
    while let Some(session) = session.filter(|session| !session.is_gone()) {
        session.signal(Signal::SIGKILL);
        sleep(Duration::from_millis(10)).await;
    }
    Exit::WatchdogLost
}

impl Exit {
    /// What went wrong, if anything did.
    pub fn error(&self, program: &Program) -> Option<String> {
        let name = program.name();
        Some(match self {
            Self::Code(0) => return None,
            Self::Code(code) => format!("{name} exited with status {code}. Its output has the cause."),
            Self::Signal(signal) => format!("{name} was killed by {signal}."),
            Self::Stopped => format!("{name} was stopped."),
            Self::NotStarted(cause) => {
                format!("{name} could not be started: {cause}. Check that it exists and is executable.")
            }
            Self::Expired => format!("{name} was killed because its lease could not be renewed in time."),
            Self::WatchdogLost => format!("{name} was killed because its watchdog died."),
        })
    }
}
