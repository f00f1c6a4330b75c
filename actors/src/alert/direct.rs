//! Delivery while PostgreSQL is away, and putting such alerts on record when it is back.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use uuid::Uuid;

use super::{
    Alerts, Notification, RaiseOutcome, Reached, SinkError, attempt::backoff, policy::Draft, resolve::close_windows,
    routes::Route,
};
use crate::{
    Code, Error, Name, Result,
    availability::{StoreError, Stored},
    shared::Shared,
    window_claim::{BRIEF, Claim, Holding},
};

const MAX_UNRECORDED_BYTES: usize = 64 << 20;

/// An alert that reached at least one sink, and is not in PostgreSQL yet.
struct Unrecorded {
    draft: Arc<Draft>,
    raised: Instant,
    delivered: Arc<Mutex<Vec<String>>>,
    reached: Vec<(Name, Reached)>,
    /// They go on for the other sinks until this is dropped.
    _attempts: JoinSet<()>,
}

impl Unrecorded {
    /// With an allowance for its tasks.
    fn size(&self) -> usize {
        4096 + 2 * self.draft.size()
    }
}

/// Oldest first. When it is full, the oldest is forgotten.
#[derive(Default)]
pub(super) struct Backlog {
    alerts: VecDeque<Unrecorded>,
    bytes: usize,
}

impl Backlog {
    fn push(&mut self, alert: Unrecorded) {
        self.bytes += alert.size();
        self.alerts.push_back(alert);
        while self.bytes > MAX_UNRECORDED_BYTES
            && let Some(oldest) = self.alerts.front()
        {
            self.remove_if_oldest(oldest.draft.id);
        }
    }

    fn remove_if_oldest(&mut self, id: Uuid) {
        self.bytes -= self.alerts.pop_front_if(|oldest| oldest.draft.id == id).map_or(0, |oldest| oldest.size());
    }
}

/// Tries one sink until it takes the alert, and tells how each attempt went.
async fn pursue(shared: Arc<Shared>, route: Arc<Route>, notification: Arc<Notification>, tell: impl Fn(&Name, bool)) {
    for attempts in 1.. {
        let result = route.clone().deliver_now(shared.clone(), notification.clone()).await;
        tell(&route.name, result.is_ok());
        // After a permanent error the outbox tries once more, and so shows the failure.
        let Err(SinkError::Temporary { retry_after, .. }) = result else { return };
        sleep(backoff(attempts, retry_after)).await;
    }
}

impl Alerts {
    /// Answers when one sink has the alert, or when each has failed once.
    pub(super) async fn deliver_directly(&self, draft: Arc<Draft>) -> Result<RaiseOutcome> {
        let (raised, raised_at) = (Instant::now(), self.shared.db.clock().now());
        let (delivered, mut reached) = (Arc::<Mutex<Vec<String>>>::default(), Vec::new());
        let (mut attempts, (sender, mut tried)) = (JoinSet::new(), mpsc::unbounded_channel());
        for route in self.shared.routes.all.iter().filter(|route| route.takes(&draft)) {
            let (sender, delivered) = (sender.clone(), delivered.clone());
            let notification = Arc::new(Notification::of(&draft, raised_at));
            reached.push((route.name.clone(), notification.reached.clone()));
            attempts.spawn(pursue(self.shared.clone(), route.clone(), notification, move |sink, taken| {
                delivered.lock().extend(taken.then(|| sink.to_string()));
                let _ = sender.send(sink.clone());
            }));
        }
        let first_round = async {
            let mut sinks = HashSet::new();
            while sinks.len() < attempts.len() && delivered.lock().is_empty() {
                sinks.extend(tried.recv().await);
            }
        };
        tokio::select! {
            () = first_round => {}
            never = self.keep_claim(&draft) => never,
        }
        if delivered.lock().is_empty() && reached.iter().all(|(_, recipients)| recipients.json().is_none()) {
            drop(attempts);
            if let Some(slot) = draft.slot() {
                self.memory.lock().forget(slot);
                self.shared.windows.release(&slot.redis_key(), draft.id).await;
            }
            let detail =
                "The database is unavailable and no sink took the alert, so it was not kept. Raise it again shortly.";
            return Err(Error::new(Code::Unavailable, detail));
        }
        self.hold(draft.slot(), draft.window, Some(Holding::Always));
        self.unrecorded.lock().push(Unrecorded {
            draft: draft.clone(),
            raised,
            delivered,
            reached,
            _attempts: attempts,
        });
        Ok(RaiseOutcome::Accepted { id: draft.id })
    }

    async fn keep_claim(&self, draft: &Draft) -> ! {
        loop {
            sleep(BRIEF / 3).await;
            let Some(slot) = draft.slot() else { continue };
            let now = Instant::now();
            self.memory.lock().set(slot, Claim::Pending, now + BRIEF, now);
            self.shared.windows.renew(&slot.redis_key(), draft.id).await;
        }
    }

    /// Hands unrecorded alerts to PostgreSQL, for as long as it takes them.
    pub async fn catch_up(&self) {
        let oldest =
            || {
                self.unrecorded.lock().alerts.front().map(|alert| {
                    (alert.draft.clone(), alert.raised, alert.delivered.lock().clone(), alert.reached.clone())
                })
            };
        while let Some((draft, raised, delivered, reached)) = oldest()
            && matches!(
                self.put_on_record(&draft, raised.elapsed(), delivered, &reached).await,
                Ok(()) | Err(StoreError::Refused(_))
            )
        {
            self.unrecorded.lock().remove_if_oldest(draft.id);
        }
    }

    async fn put_on_record(
        &self,
        draft: &Draft,
        age: Duration,
        delivered: Vec<String>,
        reached: &[(Name, Reached)],
    ) -> Stored<()> {
        let Shared { db, routes, .. } = &*self.shared;
        let mut notice = routes.json(draft, None);
        notice["seconds"] = json!(draft.window.saturating_sub(age).max(Duration::from_millis(1)).as_secs_f64());
        notice["reached"] =
            reached.iter().filter_map(|(sink, recipients)| Some((sink.as_str(), recipients.json()?))).collect();
        if db.one("record_delivered", &[&notice, &delivered, &age.as_secs_f64(), &Uuid::now_v7()]).await? {
            close_windows(&self.shared, &self.memory, &[draft.key]).await;
        }
        routes.wake();
        Ok(())
    }
}
