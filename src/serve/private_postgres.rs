//! The operating system's PostgreSQL, run for one replica that has no `database_url`.
//!
//! It listens only on a socket in a closed folder, restarts if it dies, and stops with Soloist,
//! also when Soloist is killed.

use std::{
    fs::{self, File},
    os::unix::fs::{DirBuilderExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use nix::{
    sys::{
        prctl,
        signal::{Signal, kill},
    },
    unistd::{AccessFlags, Pid, User, access, geteuid},
};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

/// A socket's whole path may have about 100 bytes.
const LONGEST_SOCKET_FOLDER: usize = 85;
const DRAFT: &str = "postgres.new";
const SETTINGS: [&str; 6] = [
    "listen_addresses=",
    "log_checkpoints=off",
    "log_line_prefix=",
    "log_min_error_statement=panic",
    "autovacuum_naptime=10s",
    "max_wal_size=2GB",
];

pub struct PrivatePostgres {
    data_dir: PathBuf,
    cluster: PathBuf,
    socket_folder: PathBuf,
    /// PostgreSQL refuses to run as root.
    user: Option<User>,
}

pub struct Running {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// The folder of `postgres` and `initdb`: for an existing cluster its own major version, else the newest.
fn find_programs(data_dir: &Path) -> Result<PathBuf> {
    let wanted = fs::read_to_string(data_dir.join("postgres/PG_VERSION")).ok();
    let majors = wanted.as_ref().and_then(|major| major.trim().parse().ok()).map_or(14..=40, |major| major..=major);
    let packaged =
        majors.rev().flat_map(|major| [format!("/usr/lib/postgresql/{major}/bin"), format!("/usr/pgsql-{major}/bin")]);
    let on_path = which::which("initdb").ok().and_then(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
    packaged.map(PathBuf::from).chain(on_path).find(|folder| folder.join("postgres").exists()).ok_or_else(|| {
        let version = wanted.as_deref().map_or("14 or later", str::trim);
        anyhow!("PostgreSQL {version} is not installed. Install it (on Debian: apt-get install postgresql), or set database_url.")
    })
}

impl PrivatePostgres {
    pub fn locate(data_dir: &Path) -> Result<Self> {
        let other = || ["postgres", "nobody"].iter().find_map(|name| User::from_name(name).ok().flatten());
        let user = geteuid()
            .is_root()
            .then(|| other().context("There is no user postgres or nobody to run PostgreSQL as."))
            .transpose()?;
        let cluster = data_dir.join("postgres");
        let socket_folder = match cluster.as_os_str().len() {
            ..=LONGEST_SOCKET_FOLDER => cluster.clone(),
            _ => Path::new("/tmp").join(format!("soloist-{}", uuid::Uuid::new_v4().simple())),
        };
        Ok(Self { data_dir: data_dir.to_owned(), cluster, socket_folder, user })
    }

    pub fn url(&self) -> String {
        let folder = percent_encode(self.socket_folder.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        format!("postgres://soloist@{folder}/postgres")
    }

    /// Whether it could start, without changing anything.
    pub fn check(&self) -> Result<()> {
        find_programs(&self.data_dir)?;
        let nearest = self.data_dir.ancestors().find(|folder| folder.exists()).unwrap_or(&self.data_dir);
        ensure!(
            access(nearest, AccessFlags::W_OK).is_ok(),
            "Cannot write to {}. Set data_dir to a folder that you can write to.",
            nearest.display()
        );
        if let Some(user) = &self.user {
            let entered =
                self.command("/bin/sh".into()).args(["-c", "cd \"$0\""]).arg(nearest).as_std_mut().output()?;
            ensure!(
                entered.status.success(),
                "The user {} cannot enter {}. Set data_dir to a folder that it can reach.",
                user.name,
                nearest.display()
            );
        }
        Ok(())
    }

    /// Call it on the main thread: PostgreSQL is told to stop when the thread that spawned it ends.
    pub async fn start(self) -> Result<Running> {
        let place =
            || format!("Cannot use data_dir {}. Choose a folder that you can write to", self.data_dir.display());
        self.check()?;
        // Whatever the umask, PostgreSQL's user must get through the folders that are made here.
        for folder in self.data_dir.ancestors().filter(|folder| !folder.exists()).collect::<Vec<_>>().into_iter().rev()
        {
            fs::create_dir_all(folder)
                .and_then(|()| fs::set_permissions(folder, fs::Permissions::from_mode(0o711)))
                .with_context(place)?;
        }
        let lock = File::create(self.data_dir.join("postgres.lock")).with_context(place)?;
        let began = Instant::now();
        // A process that was killed just now can take a moment to let go.
        while lock.try_lock().is_err() {
            ensure!(
                began.elapsed() < Duration::from_secs(2),
                "Another soloist runs the private database in {}. Stop it, or give all replicas one database_url.",
                self.data_dir.display()
            );
            sleep(Duration::from_millis(20)).await;
        }
        let programs = find_programs(&self.data_dir)?;
        if !self.cluster.exists() {
            self.create(&programs).await?;
        }
        self.remove_drafts();
        if self.socket_folder != self.cluster {
            self.make_folder(&self.socket_folder)?;
        }
        let mut child = self.launch(&programs).await?;
        tracing::info!(folder = %self.cluster.display(), "started a private PostgreSQL");
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let task = actix::spawn(async move {
            while stopped.run_until_cancelled(child.wait()).await.is_some() {
                sleep(Duration::from_secs(1)).await;
                match self.launch(&programs).await {
                    Ok(next) => child = next,
                    Err(error) => tracing::error!(%error, "the private PostgreSQL could not be restarted"),
                }
            }
            if let Some(id) = child.id() {
                let _ = kill(Pid::from_raw(id as i32), Signal::SIGINT);
                let _ = child.wait().await;
            }
            if self.socket_folder != self.cluster {
                let _ = fs::remove_dir_all(&self.socket_folder);
            }
            drop(lock);
        });
        Ok(Running { stop, task })
    }

    fn make_folder(&self, folder: &Path) -> std::io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(folder)?;
        self.user.as_ref().map_or(Ok(()), |user| chown(folder, Some(user.uid.as_raw()), Some(user.gid.as_raw())))
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        // SAFETY: prctl is async-signal-safe, and the closure allocates nothing.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGINT)?)) };
        command
    }

    fn remove_drafts(&self) {
        for entry in fs::read_dir(&self.data_dir).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(DRAFT) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Under another name at first, so that an interrupted start leaves no half-made cluster. The name is
    /// new each time, since an interrupted `initdb` may still be writing to its own.
    async fn create(&self, programs: &Path) -> Result<()> {
        let draft = self.data_dir.join(format!("{DRAFT}-{}", uuid::Uuid::new_v4().simple()));
        self.make_folder(&draft)?;
        let mut initdb = self.command(programs.join("initdb"));
        let output = initdb
            .args(["--username=soloist", "--auth=trust", "--encoding=UTF8", "--locale=C"])
            .arg(&draft)
            .output()
            .await?;
        ensure!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        fs::rename(&draft, &self.cluster)?;
        Ok(File::open(&self.data_dir)?.sync_all()?)
    }

    /// After a crash the previous server may still be on its way out, so a failed start is tried again.
    async fn launch(&self, programs: &Path) -> Result<Child> {
        let began = Instant::now();
        loop {
            let mut postgres = self.command(programs.join("postgres"));
            postgres
                .arg("-D")
                .arg(&self.cluster)
                .arg("-c")
                .arg(format!("unix_socket_directories=\"{}\"", self.socket_folder.display()));
            let mut child = postgres.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).spawn()?;
            let mut lines = BufReader::new(child.stderr.take().context("PostgreSQL has no output")?).lines();
            let mut said = String::new();
            while let Some(line) = lines.next_line().await? {
                if line.contains("ready to accept connections") {
                    actix::spawn(async move {
                        while let Some(line) = lines.next_line().await.transpose() {
                            let line = line.unwrap_or_default();
                            if line.starts_with("PANIC")
                                || line.starts_with("WARNING")
                                || line.contains("terminated by")
                            {
                                tracing::warn!(line, "the private PostgreSQL");
                            }
                        }
                    });
                    return Ok(child);
                }
                said = format!("{said}\n{line}");
            }
            child.wait().await?;
            let is_passing = said.contains("already exists") || said.contains("still in use");
            ensure!(
                is_passing && began.elapsed() < Duration::from_secs(30),
                "The private PostgreSQL did not start:{said}"
            );
            sleep(Duration::from_millis(100)).await;
        }
    }
}

impl Running {
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}
