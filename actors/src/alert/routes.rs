//! The configured sinks, and one attempt to deliver to one of them.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{Notification, Raise, Severity, Sink, SinkError, policy::Draft, sink::LogSink};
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
            Arc::new(Route {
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
        let mut notice = self.routes.json(&Draft::checked(raise, &self.settings.alerts, &self.mask), except);
        notice["about"] = json!(about);
        notice
    }

    /// Raises one of Soloist's own alerts, without waiting.
    pub fn raise(&self, raise: Raise) {
        let draft = Draft::checked(raise, &self.settings.alerts, &self.mask);
        self.tell_alert_actor(super::actor::Decide { draft, answer: None });
    }
}

impl Route {
    pub(super) fn takes(&self, draft: &Draft) -> bool {
        draft.severity <= self.floor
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
            let _room = timeout_at(deadline, self.direct_room.acquire()).await;
            self.deliver(&shared, (*notification).clone(), deadline).await
        };
        AbortOnDropHandle::new(work.spawn(attempt))
            .await
            .unwrap_or_else(|error| Err(SinkError::temporary(error.to_string())))
    }
}
