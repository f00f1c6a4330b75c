//! The configured sinks, and one attempt to deliver to one of them.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep_until, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{AlertStatus, Notification, Raise, Severity, Sink, SinkError, policy::Draft, sink::LogSink};
use crate::{
    Name,
    batch::column,
    shared::Shared,
    text::{Trusted, digest},
};

pub(super) const SEND_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Route {
    pub name: Name,
    /// The mildest severity that it takes.
    pub floor: Severity,
    pub concurrency: usize,
    pub wake: Notify,
    /// Apart from the lane's room, which can fill up with deliveries that wait for PostgreSQL.
    direct_room: Semaphore,
    /// When a paced sink may get the next delivery that is made without PostgreSQL.
    direct_turn: Mutex<Instant>,
    /// The sink's pace in seconds: for alerts from P0 to P3, and then for resolves. Empty if it has none.
    pub paces: Vec<f64>,
    sink: Arc<dyn Sink>,
}

pub(crate) struct Routes {
    pub all: Vec<Arc<Route>>,
}

impl Routes {
    pub fn new(mut sinks: Vec<(Name, Severity, Arc<dyn Sink>)>) -> Self {
        if sinks.is_empty() {
            sinks.push((Name::trusted("log".into()), Severity::P3, Arc::new(LogSink)));
        }
        let route = |(name, floor, sink): (Name, Severity, Arc<dyn Sink>)| {
            let concurrency = sink.concurrency().max(1);
            let severities = [Severity::P0, Severity::P1, Severity::P2, Severity::P3];
            let paces = [AlertStatus::Firing, AlertStatus::Resolved]
                .map(|status| severities.map(|severity| sink.pace(status, severity).as_secs_f64()))
                .concat();
            Arc::new(Route {
                paces: if paces.iter().any(|pace| *pace > 0.0) { paces } else { Vec::new() },
                direct_turn: Mutex::new(Instant::now()),
                name,
                floor,
                concurrency,
                direct_room: Semaphore::new(concurrency),
                wake: Notify::new(),
                sink,
            })
        };
        Self { all: sinks.into_iter().map(route).collect() }
    }

    /// Says that the outbox has new deliveries.
    pub fn wake(&self) {
        self.all.iter().for_each(|route| route.wake.notify_one());
    }

    /// An alert as the routines take it in JSON, for all sinks but `except`.
    pub(super) fn json(&self, draft: &Draft, except: Option<&Name>) -> Value {
        let routes: Vec<_> = self.all.iter().filter(|route| Some(&route.name) != except).collect();
        json!({
            "id": draft.id, "key": draft.key, "name": draft.name, "subject": draft.subject,
            "severity": draft.severity as i16, "message": draft.message, "labels": draft.labels_json(),
            "seconds": draft.window.as_secs_f64(), "start": draft.started_at,
            "sinks": column(&routes, |route| &route.name), "floors": column(&routes, |route| route.floor as i16),
        })
    }
}

impl Shared {
    /// An alert for a routine to record, in the same transaction as the event that it is `about`.
    pub fn notice(&self, about: Uuid, raise: Raise, except: Option<&Name>) -> Value {
        let mut notice = self.routes.json(&Draft::own(raise, &self.settings.alerts, &self.mask), except);
        notice["about"] = json!(about);
        notice
    }

    /// Raises one of Soloist's own alerts, without waiting.
    pub fn raise(&self, raise: Raise) {
        let draft = Draft::own(raise, &self.settings.alerts, &self.mask);
        self.tell_alert_actor(super::actor::Decide { draft, answer: None });
    }
}

impl Route {
    pub(super) fn takes(&self, draft: &Draft) -> bool {
        draft.severity <= self.floor
    }

    pub(super) fn pace(&self, notification: &Notification) -> Duration {
        self.sink.pace(notification.status, notification.severity)
    }

    /// When a delivery outside the outbox may go. None if that is too long from now. A P0 waits for none.
    fn direct_turn(&self, notification: &Notification) -> Option<Instant> {
        let (mut next, now) = (self.direct_turn.lock(), Instant::now());
        let turn = if notification.severity == Severity::P0 { now } else { now.max(*next) };
        (turn < now + SEND_LIMIT / 2).then(|| {
            *next = now.max(*next) + self.pace(notification);
            turn
        })
    }

    /// One attempt. Nothing is sent after `deadline`, when another replica may take over.
    pub(super) async fn deliver(
        &self,
        shared: &Shared,
        mut notification: Notification,
        deadline: Instant,
    ) -> Result<String, SinkError> {
        notification.id =
            digest(&[notification.alert_id.simple().encode_lower(&mut Uuid::encode_buffer()), self.name.as_str()]);
        notification.sent_at = shared.db.clock().now();
        let attempt = AssertUnwindSafe(async { self.sink.deliver(&notification).await }).catch_unwind();
        let result = match crate::heartbeat::before(|| deadline, timeout_at(deadline, attempt)).await {
            Some(Ok(Ok(result))) => result,
            Some(Ok(Err(_))) => Err(SinkError::temporary("the sink panicked")),
            _ => Err(SinkError::temporary("no answer in time")),
        };
        shared.metrics.deliveries.count(match result {
            Ok(_) => "delivered",
            Err(SinkError::Temporary { .. }) => "temporary_error",
            Err(SinkError::Permanent(_)) => "permanent_error",
        });
        result
    }

    /// One attempt outside the outbox.
    pub(super) async fn deliver_now(
        self: Arc<Self>,
        shared: Arc<Shared>,
        notification: Arc<Notification>,
    ) -> Result<String, SinkError> {
        let (work, deadline) = (shared.threads.work.clone(), Instant::now() + SEND_LIMIT);
        let attempt = async move {
            let too_many = || SinkError::temporary("too many alerts wait for the receiver's rate limit");
            let turn = self.direct_turn(&notification).ok_or_else(too_many)?;
            if turn > Instant::now() {
                sleep_until(turn).await;
            }
            let _room = timeout_at(deadline, self.direct_room.acquire()).await;
            self.deliver(&shared, (*notification).clone(), deadline).await
        };
        AbortOnDropHandle::new(work.spawn(attempt))
            .await
            .unwrap_or_else(|error| Err(SinkError::temporary(error.to_string())))
    }
}
