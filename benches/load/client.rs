//! A lean HTTP/1.1 load generator. It checks every response.

use std::{
    cell::Cell,
    fmt::Write,
    net::SocketAddr,
    rc::Rc,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// A key that no earlier request had, in no order.
pub fn new_key() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("k{:016x}", NEXT.fetch_add(1, Relaxed).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

pub fn request(method: &str, path: &str, body: &str) -> String {
    let mut text = format!("{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n", body.len());
    if !body.is_empty() {
        text += "content-type: application/json\r\naccept: application/json, text/event-stream\r\n";
    }
    write!(text, "\r\n{body}").unwrap();
    text
}

/// What to send, and the status and text that each response must have.
#[derive(Clone)]
pub struct Traffic {
    next: Rc<dyn Fn() -> String>,
    status: u16,
    text: &'static str,
}

#[derive(Default)]
pub struct Sample {
    pub seconds: f64,
    pub latencies: Vec<Duration>,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.seconds
    }

    pub fn millis(&mut self, quantile: f64) -> f64 {
        self.latencies.sort_unstable();
        self.latencies[((self.latencies.len() - 1) as f64 * quantile).round() as usize].as_secs_f64() * 1000.0
    }
}

/// Runs `work` on each of `callers` tasks, again and again, for `length` or until `most` calls are made.
pub async fn repeat<W: AsyncFnMut() + 'static>(callers: Vec<W>, length: Duration, most: u64) -> Sample {
    let (began, made) = (Instant::now(), Rc::new(Cell::new(0)));
    let tasks = callers.into_iter().map(|mut work| {
        let made = made.clone();
        actix::spawn(async move {
            let (mut latencies, mut sent) = (Vec::new(), Instant::now());
            while sent - began < length && made.replace(made.get() + 1) < most {
                work().await;
                let previous = std::mem::replace(&mut sent, Instant::now());
                latencies.push(sent - previous);
            }
            latencies
        })
    });
    let latencies = join_all(tasks).await.into_iter().flat_map(Result::unwrap).collect();
    Sample { seconds: began.elapsed().as_secs_f64(), latencies }
}

/// No run on loopback comes near it.
pub const MOST_CALLS: u64 = 100_000_000;

impl Traffic {
    pub fn new(status: u16, text: &'static str, next: impl Fn() -> String + 'static) -> Self {
        Self { next: Rc::new(next), status, text }
    }

    pub async fn drive(&self, servers: &[SocketAddr], connections: usize, length: Duration) -> Sample {
        self.send(servers, connections, length, MOST_CALLS).await
    }

    pub async fn times(&self, server: SocketAddr, connections: usize, count: u64) -> Sample {
        self.send(&[server], connections, Duration::from_secs(600), count).await
    }

    async fn send(&self, servers: &[SocketAddr], connections: usize, length: Duration, most: u64) -> Sample {
        let mut callers = Vec::new();
        for server in servers.iter().cycle().take(connections) {
            let (mut socket, mut buffer, this) =
                (TcpStream::connect(server).await.unwrap(), Vec::with_capacity(4096), self.clone());
            socket.set_nodelay(true).unwrap();
            callers.push(async move || {
                socket.write_all((this.next)().as_bytes()).await.unwrap();
                read_message(&mut socket, &mut buffer).await.expect("the server closed the connection");
                let response = std::str::from_utf8(&buffer).unwrap();
                assert!(response[9..12].parse() == Ok(this.status) && response.contains(this.text), "{response}");
            });
        }
        repeat(callers, length, most).await
    }
}

/// Reads one whole request or response into `buffer`. Nothing is pipelined.
pub async fn read_message(socket: &mut TcpStream, buffer: &mut Vec<u8>) -> Option<()> {
    buffer.clear();
    loop {
        socket.read_buf(buffer).await.ok().filter(|count| *count > 0)?;
        let (start, mut headers) =
            (buffer.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1), [httparse::EMPTY_HEADER; 24]);
        if let Ok(httparse::Status::Complete((size, headers))) = httparse::parse_headers(&buffer[start..], &mut headers)
        {
            let header = |name: &str| headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            let length = header("content-length")
                .map_or(0, |header| std::str::from_utf8(header.value).unwrap().parse().unwrap());
            if buffer.len() >= start + size + length
                && (header("transfer-encoding").is_none() || buffer.ends_with(b"\r\n0\r\n\r\n"))
            {
                return Some(());
            }
        }
    }
}
