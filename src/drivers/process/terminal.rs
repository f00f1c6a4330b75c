//! Joins the caller's terminal to a pseudo-terminal for the command.
//!
//! While this process is in the foreground, keys pass through unprocessed, so the command's own modes decide on echo
//! and editing. The interrupt key still signals this process. In the background the terminal is only written to.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::OpenOptionsExt,
    },
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use nix::{
    fcntl::OFlag,
    libc,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::{
        signal::{SigSet, SigmaskHow, Signal, killpg},
        termios::{
            _POSIX_VDISABLE, InputFlags, LocalFlags, OutputFlags, SetArg,
            SpecialCharacterIndices::{VMIN, VQUIT, VSUSP, VTIME},
            Termios, tcgetattr, tcsetattr,
        },
    },
    unistd::{getpgrp, tcgetpgrp},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    time::{Instant, sleep_until},
};

use super::{is_shortage, local::write_or_drop, register};

/// No signal tells a running job that it has come to the foreground, so that is checked, and the window's size with it.
const CHECK: Duration = Duration::from_millis(50);

/// Dropping it restores the terminal's modes.
pub(super) struct Terminal {
    outer: Arc<Outer>,
    /// None once the terminal has hung up.
    keyboard: Option<AsyncFd<File>>,
    master: AsyncFd<File>,
    command_side: File,
    pub command_path: String,
    /// Keys for which the pseudo-terminal has had no room yet.
    typed: Vec<u8>,
    size: [u16; 4],
    next_check: Instant,
}

/// The caller's terminal.
struct Outer {
    file: File,
    changed: Mutex<Option<Change>>,
}

struct Change {
    before: Termios,
    after: Termios,
}

impl Terminal {
    /// The controlling terminal or else the first among `streams`. None if there is neither, or no pseudo-terminal.
    pub fn open(streams: [&File; 3]) -> io::Result<Option<Self>> {
        let others = streams.into_iter().filter(|file| file.is_terminal());
        for path in
            ["/dev/tty".into()].into_iter().chain(others.map(|file| format!("/proc/self/fd/{}", file.as_raw_fd())))
        {
            match Self::at(&path) {
                Ok(terminal) => return Ok(Some(terminal)),
                Err(error) if is_shortage(&error) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    fn at(path: &str) -> io::Result<Self> {
        let open =
            |path: &str, flags| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY | flags).open(path);
        let outer = Arc::new(Outer { file: open(path, 0)?, changed: Mutex::new(None) });
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let command_path = ptsname_r(&master)?;
        let command_side = open(&command_path, 0)?;
        // Other modes are those of some program that is reading keys, such as the shell behind a background job.
        if let Some(modes) = outer.ordinary_modes() {
            tcsetattr(&command_side, SetArg::TCSANOW, &modes)?;
        }
        Ok(Self {
            keyboard: Some(register(open(path, libc::O_NONBLOCK)?, Interest::READABLE)?),
            master: register(master, Interest::WRITABLE)?,
            outer,
            command_side,
            command_path,
            typed: Vec::new(),
            size: [0; 4],
            next_check: Instant::now(),
        })
    }

    /// Whether `file` leads to the caller's terminal, by whatever name it was opened.
    pub fn is(&self, file: &File) -> bool {
        file.is_terminal() && device(file) == device(&self.outer.file)
    }

    pub fn command_side(&self) -> io::Result<OwnedFd> {
        self.command_side.try_clone().map(OwnedFd::from)
    }

    /// Gives what the command shows on its terminal.
    pub fn reader(&self) -> io::Result<OwnedFd> {
        self.master.get_ref().try_clone().map(OwnedFd::from)
    }

    /// Shows that on the caller's. It can block.
    pub fn writer(&self) -> impl FnMut(&[u8]) + Send + use<> {
        let outer = self.outer.clone();
        move |bytes| outer.show(bytes)
    }

    /// Dropping the future loses nothing.
    pub async fn relay_keys(&mut self) -> ! {
        loop {
            if Instant::now() >= self.next_check {
                self.check();
            }
            let keyboard = self.keyboard.as_ref().filter(|_| self.typed.is_empty() && self.outer.is_ours());
            let mut keys = [0; 1024];
            let read = async {
                let read = |mut file: &File| without_job_control(|| file.read(&mut keys));
                Some(keyboard?.async_io(Interest::READABLE, read).await)
            };
            let write = self.master.async_io(Interest::WRITABLE, |mut file| file.write(&self.typed));
            tokio::select! {
                Some(read) = read => match read {
                    Ok(count @ 1..) => self.take_keys(&keys[..count]),
                    _ if self.outer.is_ours() => self.keyboard = None,
                    _ => {}
                },
                written = write, if !self.typed.is_empty() => {
                    self.typed.drain(..written.unwrap_or(self.typed.len()));
                }
                () = sleep_until(self.next_check) => {}
            }
        }
    }

    /// The keys that suspend or quit are meant for this process too.
    fn take_keys(&mut self, keys: &[u8]) {
        let modes = tcgetattr(&self.command_side).ok().filter(|modes| modes.local_flags.contains(LocalFlags::ISIG));
        for &key in keys {
            let is_key = |index| {
                key != _POSIX_VDISABLE && modes.as_ref().is_some_and(|modes| modes.control_chars[index as usize] == key)
            };
            if is_key(VSUSP) {
                let note = "\r\nA deploy cannot be suspended, since its lease would end. Ctrl-C stops it.\r\n";
                // This opening does not block, so a stalled terminal cannot delay a renewal.
                let _ = self.keyboard.as_ref().map(|keyboard| keyboard.get_ref().write(note.as_bytes()));
            } else if is_key(VQUIT) {
                let _ = killpg(getpgrp(), Signal::SIGQUIT);
            } else {
                self.typed.push(key);
            }
        }
    }

    /// Takes the keyboard if this process is in the foreground, and passes the window's size on.
    pub fn check(&mut self) {
        self.next_check = Instant::now() + CHECK;
        if self.outer.is_ours() {
            self.outer.pass_keys_through();
        }
        let mut size = self.size;
        // SAFETY: both descriptors are open, and a `winsize` is four `u16`.
        unsafe {
            if libc::ioctl(self.outer.file.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) == 0 && size != self.size {
                libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &raw const size);
            }
        }
        self.size = size;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.outer.restore();
    }
}

impl Outer {
    /// Whether this process may read it. One that does not control this process has no foreground to respect.
    fn is_ours(&self) -> bool {
        tcgetpgrp(&self.file).map_or(true, |group| group == getpgrp())
    }

    fn ordinary_modes(&self) -> Option<Termios> {
        tcgetattr(&self.file).ok().filter(|modes| modes.local_flags.contains(LocalFlags::ICANON))
    }

    fn changed(&self) -> MutexGuard<'_, Option<Change>> {
        self.changed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, modes: &Termios) {
        let _ = without_job_control(|| tcsetattr(&self.file, SetArg::TCSANOW, modes));
    }

    /// Output is still processed, since this process's remarks and the rest of a pipeline go there too.
    fn pass_keys_through(&self) {
        let mut changed = self.changed();
        let Some(before) = self.ordinary_modes() else { return };
        let mut after = before.clone();
        after.input_flags -= InputFlags::ICRNL | InputFlags::INLCR | InputFlags::IGNCR | InputFlags::IXON;
        after.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ECHONL | LocalFlags::IEXTEN;
        for (index, value) in [(VMIN, 1), (VTIME, 0), (VSUSP, _POSIX_VDISABLE), (VQUIT, _POSIX_VDISABLE)] {
            after.control_chars[index as usize] = value;
        }
        self.set(&after);
        *changed = Some(Change { before, after });
    }

    /// Modes that another program has set since, such as the shell, stay.
    fn restore(&self) {
        if let Some(change) = self.changed().take().filter(|change| self.has(change)) {
            self.set(&change.before);
        }
    }

    fn has(&self, Change { after, .. }: &Change) -> bool {
        tcgetattr(&self.file)
            .is_ok_and(|now| (now.local_flags, now.control_chars) == (after.local_flags, after.control_chars))
    }

    /// The pseudo-terminal has processed `bytes` already, which must not happen twice.
    fn show(&self, bytes: &[u8]) {
        let adds_returns = tcgetattr(&self.file)
            .is_ok_and(|modes| modes.output_flags.contains(OutputFlags::OPOST | OutputFlags::ONLCR));
        if !adds_returns {
            return write_or_drop(&self.file, bytes);
        }
        let lines = || bytes.split_inclusive(|byte| *byte == b'\n');
        // A full-screen program moves the cursor straight down with a bare line feed.
        if lines().any(|line| line.ends_with(b"\n") && !line.ends_with(b"\r\n")) && self.process_output(false) {
            write_or_drop(&self.file, bytes);
            self.process_output(true);
        } else {
            let parts = lines().flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |text| [text, b"\n"]));
            write_or_drop(&self.file, &parts.collect::<Vec<_>>().concat());
        }
    }

    /// False if the modes are not this process's to change.
    fn process_output(&self, is_on: bool) -> bool {
        let changed = self.changed();
        let Some(change) = changed.as_ref().filter(|change| self.has(change)) else { return false };
        let mut modes = change.after.clone();
        modes.output_flags.set(OutputFlags::OPOST, is_on);
        self.set(&modes);
        true
    }
}

fn device(terminal: &File) -> libc::c_uint {
    let mut device = 0;
    // SAFETY: the descriptor is open, and TIOCGDEV writes one unsigned int.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGDEV, &raw mut device) };
    device
}

/// Keeps `action` from stopping a process that is in the background. It is async-signal-safe.
pub(super) fn without_job_control<T>(action: impl FnOnce() -> T) -> T {
    let before = SigSet::from_iter([Signal::SIGTTIN, Signal::SIGTTOU]).thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = action();
    let _ = before.and_then(|mask| mask.thread_set_mask());
    result
}
