//! Clients that publish, cancel and raise at random, and remember what they were told.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use crate::support::*;

pub const APPS: u64 = 6;

#[derive(Default)]
pub struct Told {
    /// Each accepted deployment, with every final state that any replica showed for it.
    pub deployments: HashMap<String, Vec<Value>>,
    /// An alert's message is its raise's place in this list.
    pub raises: Vec<Raise>,
    /// When a replica left a request unanswered.
    pub silences: Vec<(usize, Range<Instant>)>,
}

#[derive(Debug)]
pub struct Raise {
    pub subject: String,
    pub replica: usize,
    pub sent: Instant,
    /// When it was answered with 202 or 200.
    pub taken: Option<Instant>,
}

pub struct Load {
    urls: Vec<String>,
    client: reqwest::Client,
    began: Instant,
    /// The percentage of raises that are P0, and so go out as if deduplication were broken.
    unguarded_alerts: u8,
    told: RefCell<Told>,
}

impl Load {
    pub fn new(urls: Vec<String>, unguarded_alerts: u8) -> Self {
        Self { urls, unguarded_alerts, client: http_client(), began: Instant::now(), told: RefCell::default() }
    }

    pub fn told(self) -> Told {
        self.told.into_inner()
    }

    async fn send(&self, replica: usize, path: &str, body: Option<Value>) -> Option<Reply> {
        let (url, sent) = (format!("{}/v1/{path}", self.urls[replica]), Instant::now());
        let request = body.map_or(self.client.get(&url), |body| self.client.post(&url).json(&body));
        let reply = Reply::try_of(request.timeout(Duration::from_secs(1))).await;
        if reply.as_ref().is_err_and(reqwest::Error::is_timeout) {
            self.told.borrow_mut().silences.push((replica, sent..Instant::now()));
        }
        let reply = reply.ok()?;
        assert!(
            matches!(reply.status, 200 | 202 | 503) || reply.json["code"] == "publish_in_progress",
            "{path}: {reply:?}"
        );
        Some(reply)
    }

    pub async fn run(&self, seed: u64, most_requests: u64, done: &Cell<bool>) {
        let (random, mut latest) = (&mut fastrand::Rng::with_seed(seed), None::<String>);
        for _ in (0..most_requests).take_while(|_| !done.get()) {
            match (random.u8(..10), &latest) {
                (0, Some(id)) if random.bool() => {
                    drop(self.send(random.usize(..3), &format!("deployments/{id}/cancel"), Some(json!({}))).await)
                }
                (1 | 2, Some(id)) => {
                    if let Some(reply) = self
                        .send(random.usize(..3), &format!("deployments/{id}"), None)
                        .await
                        .filter(|reply| reply.json["finished_at"].is_string())
                    {
                        self.told.borrow_mut().deployments.get_mut(id).unwrap().push(reply.json);
                    }
                }
                (3..=5, _) => self.raise(random).await,
                _ => latest = self.publish(random).await.or(latest),
            }
            pause(random.u64(..60)).await;
        }
    }

    async fn raise(&self, random: &mut fastrand::Rng) {
        // Clients race for the same few subjects, which change twice a second.
        let (subject, replica) =
            (format!("{}-{}", self.began.elapsed().as_millis() / 500, random.u8(..2)), random.usize(..3));
        let (at, severity) =
            (self.told.borrow().raises.len(), if random.u8(..100) < self.unguarded_alerts { "P0" } else { "P2" });
        let body = json!({ "name": "load", "subject": subject, "severity": severity, "window": "24h", "message": at.to_string() });
        self.told.borrow_mut().raises.push(Raise { subject, replica, sent: Instant::now(), taken: None });
        if self.send(replica, "alerts", Some(body)).await.is_some_and(|reply| reply.status != 503) {
            self.told.borrow_mut().raises[at].taken = Some(Instant::now());
        }
    }

    async fn publish(&self, random: &mut fastrand::Rng) -> Option<String> {
        // A few builds outlast a lease, so that an owner who did not stop would overlap with the next.
        let (millis, fails) = (if random.u8(..12) == 0 { 4500 } else { random.u64(..400) }, random.u8(..8) == 0);
        let run =
            format!("echo begun; sleep {}; {} && echo $SOLOIST_DEPLOYMENT >>released", millis as f64 / 1000.0, !fails);
        let mut body = json!({ "params": { "millis": millis, "run": run }, "if_busy": if random.u8(..4) == 0 { "queue" } else { "reject" } });
        if fails {
            body["params"]["fail"] = json!(true);
        }
        let path = format!("apps/app-{}/publish", random.u64(..APPS));
        let id = text(
            &self.send(random.usize(..3), &path, Some(body)).await.filter(|reply| reply.status == 202)?.json["id"],
        )
        .to_owned();
        assert!(self.told.borrow_mut().deployments.insert(id.clone(), Vec::new()).is_none());
        Some(id)
    }
}
