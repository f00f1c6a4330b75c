//! Shows an attached command's output where this process's own would go.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::mpsc::{OwnedPermit, Sender, channel};
use tokio_util::task::TaskTracker;

const QUEUED_CHUNKS: usize = 4;

/// Writes on a thread of its own, since a reader can stall for any time.
pub(super) struct LocalWriter {
    queue: Sender<Vec<u8>>,
    /// Keeps a place for the end of the output, so that the command's result never waits for the reader.
    last: OwnedPermit<Vec<u8>>,
}

impl LocalWriter {
    pub fn start(mut write: impl FnMut(&[u8]) + Send + 'static, writers: &TaskTracker) -> io::Result<Self> {
        let (queue, mut chunks) = channel::<Vec<u8>>(QUEUED_CHUNKS + 1);
        let (last, running) = (queue.clone().try_reserve_owned().map_err(io::Error::other)?, writers.token());
        std::thread::Builder::new().name("local-output".into()).spawn(move || {
            while let Some(chunk) = chunks.blocking_recv() {
                write(&chunk);
            }
            drop(running);
        })?;
        Ok(Self { queue, last })
    }

    /// Resolves when one more chunk can be sent.
    pub async fn room(&self) {
        let _ = self.queue.reserve().await;
    }

    pub fn send(&self, chunk: Vec<u8>) {
        let _ = self.queue.try_send(chunk);
    }

    pub fn finish(self, chunk: Vec<u8>) {
        self.last.send(chunk);
    }
}

/// What cannot be written is dropped: a reader that has left, as `head` does, is no reason to break off a release.
pub(super) fn write_or_drop(mut file: &File, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            // Another process that shares the opening, such as Node.js, has made it non-blocking.
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                let _ = poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
            }
            _ => return,
        }
    }
}
