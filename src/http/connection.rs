//! Clients that stop reading, and clients that leave without a word.

use std::{
    any::Any,
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
    time::Duration,
};

use actix_web::{HttpRequest, dev::Extensions, rt::net::TcpStream};
use socket2::SockRef;

const STALLED_LIMIT: Duration = Duration::from_secs(30);
const MAX_UNSENT: u32 = 64 * 1024;
const CHECK_EVERY: Duration = Duration::from_millis(500);

/// Has the kernel keep little for each reader, and drop one that reads nothing. Accepted sockets inherit this.
pub fn limit_stalled_readers(listener: &impl AsFd) -> io::Result<()> {
    let socket = SockRef::from(listener);
    socket.set_tcp_notsent_lowat(MAX_UNSENT)?;
    socket.set_tcp_user_timeout(Some(STALLED_LIMIT))
}

/// The client of a connection.
#[derive(Clone, Copy)]
pub struct Client(Option<RawFd>);

impl Client {
    pub fn remember(connection: &dyn Any, data: &mut Extensions) {
        data.insert(Self(connection.downcast_ref::<TcpStream>().map(AsRawFd::as_raw_fd)));
    }

    /// For use in that request's handler or body only.
    pub fn of(request: &HttpRequest) -> Self {
        request.conn_data().copied().unwrap_or(Self(None))
    }

    /// Resolves when the client has closed its side. The server lets a handler run on after that, so that
    /// no write is cut short; a wait must watch for it, or it keeps its place for nobody.
    pub async fn leaves(self) {
        let Some(descriptor) = self.0 else { return std::future::pending().await };
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            // SAFETY: the connection owns its handlers and bodies, so its socket is open while they are polled.
            let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
            match SockRef::from(&socket).peek(&mut [MaybeUninit::uninit()]) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return,
            }
        }
    }
}
