//! A command's standard streams, as the process that started its watchdog sees them.

use std::{
    fs::File,
    future::{pending, poll_fn},
    io::{self, IsTerminal, Read},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    task::Poll,
};

use nix::{
    fcntl::{F_SETFD, F_SETFL, F_SETPIPE_SZ, FdFlag, OFlag, fcntl},
    unistd::setsid,
};
use soloist_actors::Stream;
use tokio::{
    io::{Interest, unix::AsyncFd},
    process::Command,
};
use tokio_util::task::TaskTracker;

use super::{
    local::{LocalWriter, write_or_drop},
    protocol::Attachment,
    register,
    terminal::Terminal,
};

const PIPE_SIZE: usize = 1 << 20;
/// More than an ordinary pipe or a terminal holds, so one reading takes all that an attached command has written.
const CHUNK: usize = 128 * 1024;

pub(super) struct Streams {
    /// Standard output is first.
    sources: Vec<Source>,
    terminal: Option<Terminal>,
}

struct Source {
    /// None for `/dev/tty` alone: what a command shows only there, as a prompt, is not for any log.
    stream: Option<Stream>,
    reader: AsyncFd<File>,
    is_open: bool,
    local: Option<LocalWriter>,
}

impl Streams {
    /// No input, and one pipe for all output.
    pub fn captured(watchdog: &mut Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let _ = fcntl(&reader, F_SETPIPE_SZ(PIPE_SIZE as i32));
        watchdog.process_group(0).stdout(writer).stderr(reader.try_clone()?);
        Ok(Self { sources: vec![Source::new(Some(Stream::Output), reader.into(), None)?], terminal: None })
    }

    /// Those of this process. Its output passes through pipes, and its terminal through a pseudo-terminal.
    pub fn attached(watchdog: &mut Command, writers: &TaskTracker) -> io::Result<Self> {
        let own = |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from);
        let (input, output, error) =
            (own(io::stdin().as_fd())?, own(io::stdout().as_fd())?, own(io::stderr().as_fd())?);
        let terminal = Terminal::open([&output, &error, &input])?;
        if let Some(terminal) = terminal.as_ref().filter(|_| std::env::var_os("GPG_TTY").is_some()) {
            // GnuPG would ask at the caller's terminal, whose keys this process takes.
            watchdog.env("GPG_TTY", &terminal.command_path);
        }
        let terminal_at = |file: &File| terminal.as_ref().filter(|terminal| terminal.is(file));
        let through_terminal = |stream: Option<Stream>, terminal: &Terminal| {
            Source::new(stream, terminal.reader()?, Some(LocalWriter::start(terminal.writer(), writers)?))
        };
        let mut sources = Vec::new();
        let mut connect = |stream: Stream, file: &File| -> io::Result<OwnedFd> {
            if let Some(terminal) = terminal_at(file) {
                sources.push(through_terminal(Some(stream), terminal)?);
                return terminal.command_side();
            }
            let ((reader, writer), file) = (io::pipe()?, file.try_clone()?);
            let local = LocalWriter::start(move |bytes| write_or_drop(&file, bytes), writers)?;
            sources.push(Source::new(Some(stream), reader.into(), Some(local))?);
            Ok(writer.into())
        };
        let (on_terminal, command_output) = ([&output, &error].map(terminal_at), connect(Stream::Output, &output)?);
        // Only one pipe for both keeps the order of what goes to one place.
        let command_error = if on_terminal.iter().all(Option::is_some) || is_same_file(&output, &error)? {
            command_output.try_clone()?
        } else {
            connect(Stream::Error, &error)?
        };
        if let Some(terminal) = terminal.as_ref().filter(|_| on_terminal.iter().all(Option::is_none)) {
            sources.push(through_terminal(None, terminal)?);
        }
        let command_input = terminal_at(&input).map_or_else(|| Ok(input.into()), Terminal::command_side)?;
        let controlling = terminal.as_ref().map(Terminal::command_side).transpose()?;
        let mut readers =
            sources.iter().map(|source| source.reader.as_fd().try_clone_to_owned()).collect::<io::Result<Vec<_>>>()?;
        watchdog.stdout(command_output).stderr(readers.remove(0));
        let attachment = Attachment {
            input: command_input.as_raw_fd(),
            error: command_error.as_raw_fd(),
            terminal: controlling.as_ref().map(AsRawFd::as_raw_fd),
            readers: readers.iter().map(AsRawFd::as_raw_fd).collect(),
        };
        watchdog.env(Attachment::VARIABLE, serde_json::to_string(&attachment)?);
        let inherited: Vec<_> = [command_input, command_error].into_iter().chain(controlling).chain(readers).collect();
        let prepare = move || {
            // Nothing that the caller's terminal sends, such as Ctrl-Z, may reach the watchdog.
            setsid()?;
            Ok(inherited.iter().try_for_each(|file| fcntl(file, F_SETFD(FdFlag::empty())).map(drop))?)
        };
        // SAFETY: its calls are async-signal-safe, and it allocates nothing.
        unsafe { watchdog.pre_exec(prepare) };
        Ok(Self { sources, terminal })
    }

    /// Call it just before the command starts.
    pub fn take_terminal(&mut self) {
        self.terminal.iter_mut().for_each(Terminal::check);
    }

    /// Passes on the next output, and meanwhile what is typed. Dropping the future loses nothing.
    pub async fn relay(&mut self, output: impl Fn(Stream, &[u8])) {
        let keys = async {
            match &mut self.terminal {
                Some(terminal) => terminal.relay_keys().await,
                None => pending().await,
            }
        };
        tokio::select! {
            never = keys => never,
            () = output_is_ready(&self.sources) => {}
        }
        let chunks = self.read(CHUNK, output);
        for (source, chunk) in self.sources.iter().zip(chunks).filter(|(_, chunk)| !chunk.is_empty()) {
            if let Some(local) = &source.local {
                local.send(chunk);
            }
        }
        // The caller may renew the lease on this thread, which a flood of output must not delay.
        tokio::task::yield_now().await;
    }

    /// Takes what is there and does not wait, since a daemon may keep a stream open. The `notices` follow on standard
    /// error. The terminal keeps its modes until the result is dropped.
    pub fn finish(mut self, notices: &str, output: impl Fn(Stream, &[u8])) -> Option<Terminal> {
        let mut chunks = self.read(PIPE_SIZE, &output);
        if !notices.is_empty() {
            let error = self.sources.iter().position(|source| source.stream == Some(Stream::Error)).unwrap_or(0);
            output(self.sources[error].stream.unwrap_or(Stream::Output), notices.as_bytes());
            // What comes from a pseudo-terminal has its carriage returns already.
            let line_end = if self.sources[error].reader.get_ref().is_terminal() { "\r\n" } else { "\n" };
            chunks[error].extend(notices.replace('\n', line_end).bytes());
        }
        for (source, chunk) in self.sources.into_iter().zip(chunks) {
            if let Some(local) = source.local {
                local.finish(chunk);
            }
        }
        self.terminal
    }

    /// Standard output is read last and passed on first, so that an `::add-mask::` there comes before
    /// whatever the command has written to another stream afterwards.
    fn read(&mut self, limit: usize, output: impl Fn(Stream, &[u8])) -> Vec<Vec<u8>> {
        let mut chunks: Vec<_> = self.sources.iter_mut().rev().map(|source| source.read(limit)).collect();
        chunks.reverse();
        for (source, chunk) in self.sources.iter().zip(&chunks).filter(|(_, chunk)| !chunk.is_empty()) {
            source.stream.inspect(|stream| output(*stream, chunk));
        }
        chunks
    }
}

/// While a local reader stalls, nothing is read, so the command waits as it would without Soloist.
async fn output_is_ready(sources: &[Source]) {
    for local in sources.iter().filter_map(|source| source.local.as_ref()) {
        local.room().await;
    }
    poll_fn(|context| {
        let mut open = sources.iter().filter(|source| source.is_open);
        if open.any(|source| source.reader.poll_read_ready(context).is_ready()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok((one.dev(), one.ino()) == (other.dev(), other.ino()))
}

impl Source {
    fn new(stream: Option<Stream>, reader: OwnedFd, local: Option<LocalWriter>) -> io::Result<Self> {
        fcntl(&reader, F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { stream, reader: register(reader, Interest::READABLE)?, is_open: true, local })
    }

    fn read(&mut self, limit: usize) -> Vec<u8> {
        let mut chunk = Vec::new();
        let mut read = |file: &File| file.take(limit as u64).read_to_end(&mut chunk);
        // The runtime may not have heard of the latest bytes yet, so its word that there are none does not count.
        let mut is_tried = false;
        let mut result = self.reader.try_io(Interest::READABLE, |file| {
            is_tried = true;
            read(file)
        });
        if !is_tried {
            result = read(self.reader.get_ref());
        }
        self.is_open = chunk.len() == limit || result.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        chunk
    }
}
