//! Processes that a test owns, and can kill, freeze and restart.

use std::{
    fs,
    net::SocketAddr,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, User, geteuid},
};
use tempfile::TempDir;

use super::{own_address, until};

pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(
            command
                .spawn()
                .unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs what is needed")),
        )
    }

    pub async fn listening(command: &mut Command, address: SocketAddr) -> Self {
        let mut process = Self::spawn(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
        until("the server listens", async || {
            assert!(process.0.try_wait().unwrap().is_none(), "{command:?} has exited");
            tokio::net::TcpStream::connect(address).await.is_ok()
        })
        .await;
        process
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.0.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.0.wait().unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the process exits", async || self.0.try_wait().unwrap()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs what is needed"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {out}{err}");
    out.trim().to_owned()
}

/// PostgreSQL and PgBouncer refuse to run as root.
pub fn unprivileged(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    if geteuid().is_root() {
        let user = User::from_name("nobody").unwrap().unwrap();
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).chain([folder.to_owned()]) {
            chown(path, Some(user.uid.as_raw()), None).unwrap();
        }
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    command.current_dir(folder);
    command
}

pub struct Redis {
    pub address: SocketAddr,
    pub process: Process,
}

impl Redis {
    pub async fn start() -> Self {
        Self::start_at(own_address()).await
    }

    pub async fn start_at(address: SocketAddr) -> Self {
        let mut command = Command::new("redis-server");
        command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string(), "--save", ""]);
        Self { address, process: Process::listening(command.args(["--protected-mode", "no"]), address).await }
    }

    pub fn setting(&self) -> String {
        format!("redis_url = 'redis://{}'\n", self.address)
    }

    pub fn call(&self, arguments: &[&str]) -> String {
        run(Command::new("redis-cli")
            .args(["-h", &self.address.ip().to_string(), "-p", &self.address.port().to_string()])
            .args(arguments))
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.call(&["keys", pattern]).lines().map(str::to_owned).collect()
    }
}

pub fn postgres_program(name: &str) -> PathBuf {
    let packaged = (14..40).rev().map(|major| PathBuf::from(format!("/usr/lib/postgresql/{major}/bin/{name}")));
    packaged.into_iter().find(|path| path.exists()).unwrap_or(name.into())
}

/// A PostgreSQL for one test alone.
pub struct Postgres {
    pub address: SocketAddr,
    folder: TempDir,
}

impl Postgres {
    /// `files` are copied beside the cluster, where `settings` can name them as `../NAME`.
    pub fn start_with(settings: &str, files: &[PathBuf]) -> Self {
        let this = Self { address: own_address(), folder: tempfile::tempdir().unwrap() };
        for file in files {
            fs::copy(file, this.folder.path().join(file.file_name().unwrap())).unwrap();
        }
        run(this.program("initdb").args([
            "--username=soloist",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]));
        let (ip, port) = (this.address.ip(), this.address.port());
        let own = format!("listen_addresses = '{ip}'\nport = {port}\nunix_socket_directories = ''\n{settings}\n");
        fs::write(this.folder.path().join("data/postgresql.auto.conf"), own).unwrap();
        this.start_again();
        this
    }

    pub fn start() -> Self {
        Self::start_with("", &[])
    }

    fn program(&self, name: &str) -> Command {
        let mut command = unprivileged(postgres_program(name), self.folder.path());
        command.args(["-D", "data"]);
        command
    }

    pub fn url(&self) -> String {
        format!("postgres://soloist@{}/postgres", self.address)
    }

    pub fn process_id(&self) -> u32 {
        fs::read_to_string(self.folder.path().join("data/postmaster.pid"))
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn start_again(&self) {
        run(self.program("pg_ctl").args(["start", "--log=log"]));
    }

    /// With no checkpoint, so that the next start is a crash recovery.
    pub fn crash(&self) {
        run(self.program("pg_ctl").args(["stop", "--mode=immediate"]));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.program("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}
