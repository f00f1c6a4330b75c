//! Attempts to deliver to one sink, from the outbox or past it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use actix::{Addr, Message, Recipient};
use serde_json::Value;
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tracing::field::display;
use uuid::Uuid;

use super::{
    EventNotification, Notification, Reached, SinkActor, SinkConfig, SinkError, Sinks, TakeTurn, Texts,
    sql::{self, Content},
};
use crate::{
    lease::{Panicked, Reservation, Room, before, catch_panic},
    runtime::{Outcomes, Tick},
    store::{Batcher, Db, UNTIL_STORED},
    value::{AlertStatus, Backoff, Event, EventData, Mask, Name, Result, Severity, Status, digest},
};

pub(crate) const TAKEN_FOR: Duration = Duration::from_secs(12);
pub(crate) const RETRIES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_mins(5));
const SEND_LIMIT: Duration = Duration::from_secs(10);
/// A message goes without the details of its build, rather than late.
const DETAILS_LIMIT: Duration = Duration::from_secs(2);
const GIVE_UP_AFTER: Duration = Duration::from_hours(24);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// The pause before the next attempt.
pub(crate) fn retry_pause(attempts: u32, retry_after: Option<Duration>) -> Duration {
    RETRIES.pause(attempts).max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
}

/// Says that these keys' windows have ended.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct WindowsEnded(pub Vec<Uuid>);

/// Gives the alert to record with a final failure, from the sink's name, the delivery and the cause.
pub(crate) type FailureAlert = Arc<dyn Fn(&Name, &sql::Taken, &str) -> Option<Value> + Send + Sync>;

/// What all sinks' attempts use.
#[derive(Clone)]
pub(crate) struct Outbox {
    pub db: Db,
    pub mask: Mask,
    pub sinks: Sinks,
    pub work: Handle,
    pub outcomes: Outcomes,
    /// Attempts in flight, until their results are stored.
    pub attempts: TaskTracker,
    pub failure_alert: FailureAlert,
    /// Gives the deployment that an alert is about, if it is one of Soloist's own.
    pub deployment_of: fn(&Notification) -> Option<Uuid>,
    pub texts: Texts,
    pub windows_ended: Recipient<WindowsEnded>,
}

/// One sink, ready for attempts.
pub(crate) struct Destination {
    pub config: SinkConfig,
    pub(super) outbox: Outbox,
    pub(super) room: Room,
    /// The pace in seconds: for alerts from P0 to P3, then for resolves, and then for events. Empty if the sink has none.
    pub(super) paces: Vec<f64>,
    /// The actor had room for all that was due, so a new delivery would pass no other.
    pub(super) is_caught_up: AtomicBool,
    /// Apart from `room`, which can fill up with attempts that wait for PostgreSQL.
    direct_room: Semaphore,
    actor: Addr<SinkActor>,
    settles: Batcher<sql::Settles>,
}

impl Destination {
    pub fn new(
        config: SinkConfig,
        outbox: Outbox,
        actor: Addr<SinkActor>,
        closed: CancellationToken,
        runtime: &Handle,
    ) -> Arc<Self> {
        let concurrency = config.sink.concurrency().max(1);
        let pace = |status: AlertStatus| Severity::ALL.map(|severity| config.sink.pace(status, severity).as_secs_f64());
        let mut paces = [AlertStatus::Firing, AlertStatus::Resolved].map(pace).concat();
        paces.extend((!config.filter.events.is_empty()).then(|| config.sink.event_pace().as_secs_f64()));
        let settles = sql::Settles { sink: config.name.clone(), outbox: outbox.clone(), actor: actor.clone() };
        Arc::new(Self {
            room: Room::new(concurrency as u32, closed),
            paces: if paces.iter().any(|pace| *pace > 0.0) { paces } else { Vec::new() },
            is_caught_up: AtomicBool::new(false),
            direct_room: Semaphore::new(concurrency),
            settles: Batcher::start(settles, runtime),
            config,
            outbox,
            actor,
        })
    }

    pub fn wake(&self) {
        self.actor.do_send(Tick);
    }

    /// Room for `count` deliveries that are about to be queued, so that the same statement can take them.
    /// That gives 18% more deliveries a second.
    pub fn reserve_for_new(&self, count: usize, token: Uuid) -> Option<Reservation> {
        let may_pass = self.is_caught_up.load(Relaxed) && self.paces.is_empty();
        self.room.try_reserve(count, token).filter(|reservation| may_pass && reservation.places() == count)
    }

    /// Once the room is closed: waits until no more attempts can begin.
    pub async fn idle(&self) {
        self.room.idle().await;
    }

    /// Makes one attempt at each delivery that was taken under the reservation, and stores how it went.
    pub fn start(self: &Arc<Self>, mut reservation: Reservation, all: impl IntoIterator<Item = sql::Taken>) {
        for taken in all {
            let (this, token, asked, place) =
                (self.clone(), reservation.token, reservation.asked, reservation.take_place());
            let attempt = async move {
                let result = Arc::new(this.attempt(taken, token, asked).await);
                // After an error its place stays taken until any pause is stored.
                let _place = place.filter(|_| result.error.is_some());
                // Past its time the result still counts, unless another replica has taken the delivery.
                let _ =
                    timeout_at(asked + TAKEN_FOR * 5, UNTIL_STORED.retry(|| this.settles.call(result.clone()))).await;
            };
            self.outbox.attempts.spawn_on(attempt, &self.outbox.work);
        }
    }

    async fn attempt(&self, mut taken: sql::Taken, token: Uuid, asked: Instant) -> sql::Attempt {
        let mut result = sql::Attempt { key: taken.key, turn: taken.turn, token, ..sql::Attempt::default() };
        let sent = match &mut taken.content {
            Content::Alert(notification) => {
                if let Some(build) = self.build((self.outbox.deployment_of)(notification)).await {
                    notification.message += "\n";
                    notification.message += &self.outbox.texts.of_deployment(&build.deployment, build.log.as_deref());
                }
                notification.reached = taken.reached.clone();
                self.send_alert(notification, asked + SEND_LIMIT).await
            }
            Content::Event(event) => self.send_event(event.clone(), taken.reached.clone(), asked + SEND_LIMIT).await,
        };
        let Err(error) = sent else { return result };
        let (alert, event) = match &taken.content {
            Content::Alert(notification) => (Some(display(notification.alert_id)), None),
            Content::Event(event) => (None, Some(display(event.id))),
        };
        let (sink, cause) = (&self.config.name, self.outbox.mask.summary(&error.to_string()));
        match error {
            SinkError::Temporary { retry_after, .. } if taken.age < GIVE_UP_AFTER.as_secs_f64() => {
                tracing::debug!(%sink, alert, event, cause, "delivery will be retried");
                result.retry = Some(retry_pause(taken.attempts, retry_after));
                result.pause = retry_after.map(|pause| pause.min(LONGEST_RETRY_AFTER));
            }
            _ => {
                tracing::error!(%sink, alert, event, cause, "delivery failed");
                result.alert = (self.outbox.failure_alert)(sink, &taken, &cause);
            }
        }
        sql::Attempt { error: Some(cause), reached: taken.reached.json(), ..result }
    }

    /// Read for each attempt and not stored with an alert, since a token that may read alerts may not read logs.
    async fn build(&self, id: Option<Uuid>) -> Option<sql::Build> {
        let read = Box::pin(sql::build_of(&self.outbox.db, id?));
        timeout(DETAILS_LIMIT, read).await.ok()?.ok()?
    }

    /// One attempt past the outbox.
    pub async fn send_directly(self: Arc<Self>, mut notification: Notification) -> Result<String, SinkError> {
        let (work, deadline) = (self.outbox.work.clone(), Instant::now() + SEND_LIMIT);
        let attempt = async move {
            if !self.paces.is_empty() {
                let (pace, is_urgent) = (
                    self.config.sink.pace(notification.status, notification.severity),
                    notification.severity == Severity::P0,
                );
                let turn = self.actor.send(TakeTurn { pace, is_urgent, by: deadline - SEND_LIMIT / 2 }).await;
                sleep_until(
                    turn.ok()
                        .flatten()
                        .ok_or_else(|| SinkError::temporary("too many alerts wait for the receiver's rate limit"))?,
                )
                .await;
            }
            let _place = timeout_at(deadline, self.direct_room.acquire()).await;
            self.send_alert(&mut notification, deadline).await
        };
        AbortOnDropHandle::new(work.spawn(attempt))
            .await
            .unwrap_or_else(|error| Err(SinkError::temporary(error.to_string())))
    }

    pub(super) fn pace(&self, content: &Content) -> Duration {
        match content {
            Content::Alert(notification) => self.config.sink.pace(notification.status, notification.severity),
            Content::Event(_) => self.config.sink.event_pace(),
        }
    }

    async fn send_alert(&self, notification: &mut Notification, deadline: Instant) -> Result<String, SinkError> {
        notification.id = digest(&[
            notification.alert_id.simple().encode_lower(&mut Uuid::encode_buffer()),
            self.config.name.as_str(),
        ]);
        notification.sent_at = self.outbox.db.clock().now();
        self.send(|| self.config.sink.deliver(notification), deadline).await
    }

    async fn send_event(&self, event: Event, reached: Reached, deadline: Instant) -> Result<String, SinkError> {
        let failed = match &event.data {
            EventData::Deployment(it) if matches!(it.status, Status::Failed | Status::Abandoned) => Some(it.id),
            _ => None,
        };
        let log = self.build(failed).await.and_then(|build| build.log);
        let notification = EventNotification {
            id: digest(&[&event.id.to_string(), self.config.name.as_str()]),
            message: self.outbox.texts.of_event(&event, log.as_deref()),
            sent_at: self.outbox.db.clock().now(),
            event,
            reached,
        };
        self.send(|| self.config.sink.deliver_event(&notification), deadline).await
    }

    /// Nothing is sent after `deadline`, when another replica may take over.
    async fn send<F: Future<Output = Result<String, SinkError>>>(
        &self,
        deliver: impl FnOnce() -> F,
        deadline: Instant,
    ) -> Result<String, SinkError> {
        let delivery = catch_panic(deliver);
        let result = match before(|| deadline, timeout_at(deadline, delivery)).await {
            Some(Ok(Ok(result))) => result,
            Some(Ok(Err(Panicked))) => Err(SinkError::temporary("the sink panicked")),
            _ => Err(SinkError::temporary("no answer in time")),
        };
        self.outbox.outcomes.count(match result {
            Ok(_) => "delivered",
            Err(SinkError::Temporary { .. }) => "temporary_error",
            Err(SinkError::Permanent(_)) => "permanent_error",
        });
        result
    }
}
