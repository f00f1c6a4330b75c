//! The far side, for every contestant: a webhook receiver that counts, and an orchestrator that
//! answers `succeeded` at once. A build of an app named `slow-…` never ends.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tokio::{io::AsyncWriteExt, net::TcpSocket};
use tokio_util::task::AbortOnDropHandle;

use crate::{client::read_message, support::own_address};

pub struct Receiver {
    pub address: SocketAddr,
    alerts: Arc<AtomicU64>,
    _task: AbortOnDropHandle<()>,
}

impl Receiver {
    pub fn start() -> Self {
        let (address, alerts, socket) = (own_address(), Arc::new(AtomicU64::new(0)), TcpSocket::new_v4().unwrap());
        socket.bind(address).unwrap();
        let (listener, counter) = (socket.listen(4096).unwrap(), alerts.clone());
        let task = tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let (counter, mut buffer) = (counter.clone(), Vec::with_capacity(4096));
                tokio::spawn(async move {
                    while read_message(&mut socket, &mut buffer).await.is_some() {
                        counter.fetch_add(u64::from(buffer.starts_with(b"POST")), Relaxed);
                        let slow =
                            buffer.starts_with(b"GET") || std::str::from_utf8(&buffer).unwrap().contains("\"slow-");
                        let reply = match slow {
                            true => "HTTP/1.1 200 OK\r\ncontent-length: 21\r\n\r\n{\"status\":\"building\"}",
                            false => "HTTP/1.1 200 OK\r\ncontent-length: 22\r\n\r\n{\"status\":\"succeeded\"}",
                        };
                        let _ = socket.write_all(reply.as_bytes()).await;
                    }
                });
            }
        });
        Self { address, alerts, _task: AbortOnDropHandle::new(task) }
    }

    pub fn alerts(&self) -> f64 {
        self.alerts.load(Relaxed) as f64
    }
}
