//! Alerts as Prometheus sends them, 64 to a request. Soloist and Alertmanager get the same bodies.

use std::{net::SocketAddr, time::Instant};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Load,
    client::{Traffic, new_key, request},
    length,
    receiver::Receiver,
    support::until,
};

pub const AT_ONCE: usize = 64;
const KNOWN_REQUESTS: usize = 16;

pub fn post(keys: impl Iterator<Item = String>, start: Timestamp, end: Timestamp) -> String {
    let alert = |key: String| {
        let labels = format!(
            r#"{{"alertname":"DiskFull","instance":"{key}:9100","job":"node","mount":"/var","severity":"warning"}}"#
        );
        let notes = format!(
            r#"{{"summary":"The disk of {key} is almost full","description":"Less than 5% of /var is free."}}"#
        );
        let source = "http://prometheus:9090/graph?g0.expr=node_filesystem_avail_ratio+%3C+0.05&g0.tab=1";
        format!(
            r#"{{"labels":{labels},"annotations":{notes},"startsAt":"{start}","endsAt":"{end}","generatorURL":"{source}"}}"#
        )
    };
    request("POST", "/api/v2/alerts", &format!("[{}]", keys.map(alert).collect::<Vec<_>>().join(",")))
}

/// Alerts a second.
pub async fn rate(load: Load, servers: &[SocketAddr], receiver: &Receiver) -> f64 {
    let (now, hour, before) = (Timestamp::now(), SignedDuration::from_hours(1), receiver.alerts());
    let (start, prefix) = (now - hour, new_key());
    if load == Load::Firings {
        let (traffic, began) =
            (Traffic::new(200, "", move || post((0..AT_ONCE).map(|_| new_key()), start, now + hour)), Instant::now());
        traffic.drive(servers, load.connections(), length()).await;
        return (receiver.alerts() - before) / began.elapsed().as_secs_f64();
    }
    let known = |end: Timestamp| {
        let one = |part: usize| post((0..AT_ONCE).map(|n| format!("{prefix}-{part}-{n}")), start, end);
        let (requests, turn): (Vec<String>, _) = ((0..KNOWN_REQUESTS).map(one).collect(), std::cell::Cell::new(0));
        Traffic::new(200, "", move || requests[turn.replace(turn.get() + 1) % KNOWN_REQUESTS].clone())
    };
    known(now + hour).times(servers[0], 1, KNOWN_REQUESTS as u64).await;
    until("all have fired", async || receiver.alerts() - before >= (AT_ONCE * KNOWN_REQUESTS) as f64).await;
    let traffic = known(if load == Load::Resolves { now } else { now + hour });
    traffic.drive(servers, load.connections(), length()).await.rate() * AT_ONCE as f64
}
