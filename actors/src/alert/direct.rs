//! Delivery while PostgreSQL is away, and putting such alerts on record when it is back.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use serde_json::json;
use tokio::time::sleep;

use super::{Alerts, Notification, RaiseOutcome, SinkError, outbox::backoff, policy::Draft, routes::Route};
use crate::{
    Code, Error, Result,
    availability::{StoreError, Stored},
    window_claim::{BRIEF, Claim},
};

const MAX_UNRECORDED: usize = 10_000;

/// An alert that reached at least one sink, and is not in PostgreSQL yet.
pub(super) struct Unrecorded {
    draft: Arc<Draft>,
    notification: Notification,
    raised: Instant,
    delivered: Vec<String>,
    /// Sinks to try again, and when.
    missing: Vec<(Arc<Route>, Instant)>,
    attempts: u32,
}

type Attempt = (Arc<Route>, Result<String, SinkError>);

impl Unrecorded {
    fn note(&mut self, (route, result): Attempt) {
        match result {
            Ok(_) => self.delivered.push(route.name.to_string()),
            Err(SinkError::Temporary { retry_after, .. }) => {
                self.missing.push((route, Instant::now() + backoff(self.attempts, retry_after)));
            }
            // The outbox tries it once more, and so shows the failure.
            Err(SinkError::Permanent(_)) => {}
        }
    }
}

impl Alerts {
    fn attempt(&self, route: Arc<Route>, notification: &Notification) -> impl Future<Output = Attempt> + use<> {
        let sent = route.clone().deliver_now(self.shared.clone(), notification.clone());
        async move { (route, sent.await) }
    }

    /// Answers when one sink has the alert. The others go on in the background.
    pub(super) async fn deliver_directly(self: &Arc<Self>, draft: Arc<Draft>) -> Result<RaiseOutcome> {
        let notification = Notification::of(&draft);
        let routes = self.shared.routes.all.iter().filter(|route| draft.severity <= route.floor);
        let mut attempts: FuturesUnordered<_> =
            routes.map(|route| self.attempt(route.clone(), &notification)).collect();
        let (delivered, missing) = (Vec::new(), Vec::new());
        let mut alert =
            Unrecorded { draft: draft.clone(), notification, raised: Instant::now(), delivered, missing, attempts: 1 };
        let first = async {
            while alert.delivered.is_empty()
                && let Some(attempt) = attempts.next().await
            {
                alert.note(attempt);
            }
        };
        tokio::select! {
            () = first => {}
            never = self.keep_claim(&draft) => match never {},
        }
        if alert.delivered.is_empty() {
            if let Some(slot) = draft.slot() {
                self.memory.lock().forget(slot);
                self.shared.windows.release(&slot.redis_key(), draft.id).await;
            }
            let detail =
                "The database is unavailable and no sink took the alert, so it was not kept. Raise it again shortly.";
            return Err(Error::new(Code::Unavailable, detail));
        }
        self.hold(draft.slot(), draft.window, true).await;
        let this = self.clone();
        self.sending.spawn(async move {
            while let Some(attempt) = attempts.next().await {
                alert.note(attempt);
            }
            let mut unrecorded = this.unrecorded.lock();
            unrecorded.push_back(alert);
            if unrecorded.len() > MAX_UNRECORDED {
                unrecorded.pop_front();
            }
        });
        Ok(RaiseOutcome::Accepted { id: draft.id })
    }

    async fn keep_claim(&self, draft: &Draft) -> Infallible {
        let Some(slot) = draft.slot() else { return std::future::pending().await };
        loop {
            sleep(BRIEF / 3).await;
            let now = Instant::now();
            self.memory.lock().set(slot, Claim::Pending, now + BRIEF, now);
            self.shared.windows.renew(&slot.redis_key(), draft.id).await;
        }
    }

    /// Hands unrecorded alerts to PostgreSQL. While it is still away, tries their missing sinks again.
    pub async fn catch_up(&self) {
        let mut waiting = std::mem::take(&mut *self.unrecorded.lock());
        while let Some(alert) = waiting.front()
            && matches!(self.put_on_record(alert).await, Ok(()) | Err(StoreError::Refused(_)))
        {
            waiting.pop_front();
        }
        join_all(waiting.iter_mut().map(|alert| self.retry(alert))).await;
        let mut unrecorded = self.unrecorded.lock();
        waiting.append(&mut unrecorded);
        waiting.drain(..waiting.len().saturating_sub(MAX_UNRECORDED));
        *unrecorded = waiting;
    }

    async fn put_on_record(&self, alert: &Unrecorded) -> Stored<()> {
        let (age, routes) = (alert.raised.elapsed(), &self.shared.routes);
        let mut notice = routes.json(&alert.draft, None);
        notice["seconds"] = json!(alert.draft.window.saturating_sub(age).max(Duration::from_millis(1)).as_secs_f64());
        if self.shared.db.one("record_delivered", &[&notice, &alert.delivered, &age.as_secs_f64()]).await? {
            self.resolve(&alert.draft.resolution()).await?;
        }
        routes.wake();
        Ok(())
    }

    async fn retry(&self, alert: &mut Unrecorded) {
        let due = alert.missing.extract_if(.., |(_, at)| *at <= Instant::now());
        let attempts: Vec<_> = due.map(|(route, _)| self.attempt(route, &alert.notification)).collect();
        alert.attempts += u32::from(!attempts.is_empty());
        join_all(attempts).await.into_iter().for_each(|attempt| alert.note(attempt));
    }
}
