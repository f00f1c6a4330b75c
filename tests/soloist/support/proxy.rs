//! A TCP proxy that breaks on request.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

use super::own_address;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// Connections are closed.
    Cut,
    /// Nothing passes for now. What was sent arrives late.
    Stall,
    /// Requests arrive, and the connection is closed in place of the reply.
    DropReplies,
    /// The same, once, for the next request that holds this text.
    DropReplyTo(&'static str),
    /// Once, the next request that holds this text is kept back for so many seconds.
    Delay(&'static str, u64),
    /// Each connection carries at most about a megabyte a second.
    Slow,
    /// Each request is answered with the fatal error with which Supavisor reports an outage.
    PoolerError,
}

pub struct Proxy {
    pub address: SocketAddr,
    target: SocketAddr,
    fault: watch::Sender<Fault>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Stands before the server that `url` names.
    pub async fn before(url: &str) -> Self {
        let (target, address) = (url::Url::parse(url).unwrap().socket_addrs(|| None).unwrap()[0], own_address());
        let (listener, fault) = (TcpListener::bind(address).await.unwrap(), watch::Sender::new(Fault::None));
        let faults = fault.clone();
        let task = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, target, faults.clone()));
            }
        });
        Self { address, target, fault, _task: AbortOnDropHandle::new(task) }
    }

    /// The same text, leading through the proxy.
    pub fn through(&self, text: &str) -> String {
        text.replace(&self.target.to_string(), &self.address.to_string())
    }

    pub fn database(&self, url: &str) -> String {
        format!("database_url = '{}'\n", self.through(url))
    }

    pub fn set(&self, fault: Fault) {
        self.fault.send_replace(fault);
    }

    pub fn fault(&self) -> Fault {
        *self.fault.borrow()
    }
}

async fn relay(near: TcpStream, target: SocketAddr, fault: watch::Sender<Fault>) -> std::io::Result<()> {
    let far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.into_split(), far.into_split());
    let (doomed, mut changes) = (AtomicBool::new(false), fault.subscribe());
    let pace =
        |bytes: &[u8]| Duration::from_micros(if *fault.borrow() == Fault::Slow { bytes.len() as u64 } else { 0 });
    let request = |bytes: &[u8]| {
        let (present, holds) =
            (*fault.borrow(), |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes()));
        let delay = match present {
            Fault::DropReplyTo(text) if holds(text) => {
                doomed.store(true, SeqCst);
                0
            }
            Fault::Delay(text, seconds) if holds(text) => seconds,
            _ => return Some(pace(bytes)),
        };
        fault.send_replace(Fault::None);
        Some(Duration::from_secs(delay))
    };
    let reply = |bytes: &[u8]| (*fault.borrow() != Fault::DropReplies && !doomed.load(SeqCst)).then(|| pace(bytes));
    let mut errors = fault.subscribe();
    tokio::select! {
        biased;
        () = async { drop(errors.wait_for(|fault| *fault == Fault::PoolerError).await) } => {}
        () = async { drop(changes.wait_for(|fault| *fault == Fault::Cut).await) } => return Ok(()),
        result = pump(&mut from_near, &mut to_far, fault.subscribe(), request) => return result,
        result = pump(&mut from_far, &mut to_near, fault.subscribe(), reply) => return result,
    }
    let fields = b"SFATAL\0VFATAL\0CXX000\0MDbHandler exited\0\0";
    let _ = from_near.read(&mut [0; 32 * 1024]).await?;
    to_near.write_all(&[&b"E"[..], &(fields.len() as u32 + 4).to_be_bytes(), fields].concat()).await
}

async fn pump(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    mut fault: watch::Receiver<Fault>,
    delay: impl Fn(&[u8]) -> Option<Duration>,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let count = from.read(&mut buffer).await?;
        let _ = fault.wait_for(|fault| *fault != Fault::Stall).await;
        match delay(&buffer[..count]).filter(|_| count > 0) {
            None => return Ok(()),
            Some(Duration::ZERO) => {}
            Some(delay) => tokio::time::sleep(delay).await,
        }
        to.write_all(&buffer[..count]).await?;
    }
}
