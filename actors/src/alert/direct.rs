//! Delivery while PostgreSQL is away, and the alerts that must be recorded when it is back.

use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{NewAlert, RaiseOutcome, Raiser, RecordLater, Remember, WindowKey};
use crate::{
    delivery::{Destination, Notification, Reached, SinkError, retry_pause},
    store::{BRIEF_CLAIM, Holding, WindowState},
    value::{Code, Error, Name, Result},
};

const MAX_UNRECORDED_BYTES: usize = 64 << 20;

/// An alert that has reached somebody or is silenced, and is not in PostgreSQL yet.
#[derive(Clone)]
pub(crate) struct Unrecorded {
    pub alert: Arc<NewAlert>,
    pub raised: Instant,
    pub sinks: Vec<Progress>,
    pub silence: Option<Uuid>,
}

/// How far the alert has got at one sink.
#[derive(Clone)]
pub(crate) struct Progress {
    pub sink: Name,
    pub reached: Reached,
    pub is_delivered: Arc<AtomicBool>,
}

impl Unrecorded {
    fn silenced_window(&self) -> Option<WindowKey> {
        self.silence.and(self.alert.window_key())
    }

    /// With an allowance for its tasks.
    fn size(&self) -> usize {
        4096 + 2 * self.alert.size()
    }
}

/// Oldest first. When it is full, the oldest is forgotten. Each has the tasks that keep trying its other sinks.
#[derive(Default)]
pub(super) struct Backlog {
    alerts: VecDeque<(Unrecorded, JoinSet<()>)>,
    bytes: usize,
    /// The windows of the silenced ones. Their repeats are not kept.
    silenced: HashSet<WindowKey>,
}

impl Backlog {
    pub fn push(&mut self, alert: Unrecorded, attempts: JoinSet<()>) {
        if alert.silenced_window().is_some_and(|window| !self.silenced.insert(window)) {
            return;
        }
        self.bytes += alert.size();
        self.alerts.push_back((alert, attempts));
        while self.bytes > MAX_UNRECORDED_BYTES
            && let Some(oldest) = self.oldest()
        {
            self.remove_if_oldest(oldest.alert.id);
        }
    }

    pub fn oldest(&self) -> Option<Unrecorded> {
        self.alerts.front().map(|(oldest, _)| oldest.clone())
    }

    pub fn remove_if_oldest(&mut self, id: Uuid) {
        if let Some((oldest, _)) = self.alerts.pop_front_if(|(oldest, _)| oldest.alert.id == id) {
            self.bytes -= oldest.size();
            oldest.silenced_window().map(|window| self.silenced.remove(&window));
        }
    }
}

/// Tries one sink until it takes the alert, and tells `tried` of each attempt.
async fn keep_trying(
    destination: Arc<Destination>,
    notification: Notification,
    progress: Progress,
    tried: mpsc::UnboundedSender<Name>,
) {
    for attempts in 1..u32::MAX {
        let result = destination.clone().send_directly(notification.clone()).await;
        progress.is_delivered.store(result.is_ok(), Relaxed);
        let _ = tried.send(progress.sink.clone());
        // After a permanent error the outbox tries once more, and so shows the failure.
        let Err(SinkError::Temporary { retry_after, .. }) = result else { return };
        sleep(retry_pause(attempts, retry_after)).await;
    }
}

impl Raiser {
    /// Answers when one sink has the alert, or when each has failed once.
    pub(super) async fn deliver_directly(&self, alert: Arc<NewAlert>) -> Result<RaiseOutcome> {
        let (raised, raised_at) = (Instant::now(), self.db.clock().now());
        let (mut attempts, mut sinks, (sender, mut tried)) = (JoinSet::new(), Vec::new(), mpsc::unbounded_channel());
        for destination in self.destinations.iter().filter(|destination| alert.goes_to(&destination.config)) {
            let notification = alert.notification(raised_at);
            let progress = Progress {
                sink: destination.config.name.clone(),
                reached: notification.reached.clone(),
                is_delivered: Arc::default(),
            };
            sinks.push(progress.clone());
            attempts.spawn(keep_trying(destination.clone(), notification, progress, sender.clone()));
        }
        let is_delivered = || sinks.iter().any(|progress| progress.is_delivered.load(Relaxed));
        let first_round = async {
            let mut failed = HashSet::new();
            while failed.len() < sinks.len() && !is_delivered() {
                failed.extend(tried.recv().await);
            }
        };
        tokio::select! {
            () = first_round => {}
            never = self.keep_claim(&alert) => never,
        }
        if !is_delivered() && sinks.iter().all(|progress| progress.reached.json().is_none()) {
            drop(attempts);
            if let Some(key) = alert.window_key() {
                self.actor.do_send(Remember { key, state: WindowState::Free, until: Instant::now() });
                self.redis.release(&key.redis_key(), alert.id).await;
            }
            let detail =
                "The database is unavailable and no sink took the alert, so it was not kept. Raise it again shortly.";
            return Err(Error::new(Code::Unavailable, detail));
        }
        self.hold(alert.window_key(), alert.window, Some(Holding::Always));
        self.actor.do_send(RecordLater(Unrecorded { alert: alert.clone(), raised, sinks, silence: None }, attempts));
        Ok(RaiseOutcome::Accepted { id: alert.id })
    }

    async fn keep_claim(&self, alert: &NewAlert) -> ! {
        loop {
            sleep(BRIEF_CLAIM / 3).await;
            let Some(key) = alert.window_key() else { continue };
            self.actor.do_send(Remember { key, state: WindowState::Pending, until: Instant::now() + BRIEF_CLAIM });
            self.redis.renew(&key.redis_key(), alert.id).await;
        }
    }
}
