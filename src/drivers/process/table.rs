//! The machine's living processes, as `/proc` shows them.

use std::{
    collections::HashMap,
    fs, io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
    },
};

use nix::{
    libc,
    sys::signal::{Signal, kill},
    unistd::Pid,
};

pub(super) struct Process {
    pub id: Pid,
    pub name: String,
    pub session: Pid,
    /// It is running or reading the disk, not waiting for something.
    pub is_busy: bool,
    pub parent: Pid,
}

/// An error means that some process may have been missed.
pub(super) fn all() -> io::Result<Vec<Process>> {
    let mut processes = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let Some(id) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        match fs::read(format!("/proc/{id}/stat")) {
            Ok(stat) => processes.extend(Process::parse(Pid::from_raw(id), &String::from_utf8_lossy(&stat))),
            Err(error) if super::is_shortage(&error) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(processes)
}

/// Those below this process, in whatever session. Each comes after its parent.
pub(super) fn descendants() -> io::Result<Vec<Process>> {
    let mut by_parent: HashMap<Pid, Vec<Process>> = HashMap::new();
    for process in all()? {
        by_parent.entry(process.parent).or_default().push(process);
    }
    let (mut found, mut parents) = (Vec::new(), vec![Pid::this()]);
    while let Some(parent) = parents.pop() {
        let children = by_parent.remove(&parent).unwrap_or_default();
        parents.extend(children.iter().map(|child| child.id));
        found.extend(children);
    }
    Ok(found)
}

/// The pipe that a process has under this descriptor.
pub(super) fn pipe(id: Pid, descriptor: u8) -> Option<u64> {
    let file = fs::metadata(format!("/proc/{id}/fd/{descriptor}")).ok()?;
    file.file_type().is_fifo().then(|| file.ino())
}

impl Process {
    /// None for one that has ended.
    fn parse(id: Pid, stat: &str) -> Option<Self> {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let pid = |at: usize| fields.get(at)?.parse().ok().map(Pid::from_raw);
        // A process whose first thread has ended shows as a zombie while its other threads work on.
        let has_ended = fields[0] == "Z" && *fields.get(17)? == "1";
        let process =
            Self { id, name: name.into(), parent: pid(1)?, session: pid(3)?, is_busy: matches!(fields[0], "R" | "D") };
        (!has_ended).then_some(process)
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill(self.id, signal);
    }

    /// The pipe that is its standard input, unless that is the command's own: reading that makes it no filter.
    pub fn input(&self) -> Option<u64> {
        self.pipe(0).filter(|input| Some(*input) != pipe(Pid::this(), 0))
    }

    /// The pipes that are its standard output and error.
    pub fn outputs(&self) -> impl Iterator<Item = u64> {
        [1, 2].into_iter().filter_map(|descriptor| self.pipe(descriptor))
    }

    pub fn pipe(&self, descriptor: u8) -> Option<u64> {
        pipe(self.id, descriptor)
    }

    pub fn open_input(&self) -> Option<fs::File> {
        self.input()?;
        fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(format!("/proc/{}/fd/0", self.id)).ok()
    }

    /// How many bytes wait in the pipe that is its standard input.
    pub fn unread(&self) -> Option<usize> {
        let pipe = self.open_input()?;
        let mut count: libc::c_int = 0;
        // SAFETY: the descriptor is open, and FIONREAD writes one int.
        (unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &raw mut count) } == 0).then_some(count as usize)
    }

    /// How many bytes it and its ended children have written.
    pub fn written(&self) -> Option<u64> {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.id)).ok()?;
        counts.lines().find_map(|line| line.strip_prefix("wchar: "))?.parse().ok()
    }

    /// `variable` is a whole NAME=value.
    pub fn was_started_with(&self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|given| given == variable.as_bytes())
    }
}
