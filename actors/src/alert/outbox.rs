//! Delivers what PostgreSQL has on record. Each sink has a lane of its own, so none delays another.
//!
//! A delivery is taken for a little longer than an attempt may last. If its replica dies, another
//! takes it when that time is up, under the same id.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use uuid::Uuid;

use super::{
    Alerts, Notice, Notification, SinkError,
    routes::{Route, SEND_LIMIT},
};
use crate::{
    availability::Stored,
    batch::{Batch, Batcher, column},
    heartbeat::persist,
    hint::POLL,
    shared::Shared,
};

/// Between statements, so that a flood of alerts is taken and settled in large batches.
const SPACING: Duration = Duration::from_millis(6);
const TAKEN_FOR: Duration = Duration::from_secs(12);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Doubles from half a second. Up to half is taken off at random, so that retries spread out.
pub(super) fn backoff(attempts: u32, retry_after: Option<Duration>) -> Duration {
    let full = (Duration::from_millis(250) * 2u32.pow(attempts.min(16))).min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - fastrand::f64() / 2.0).max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
}

#[derive(Deserialize)]
struct Taken {
    turn: i64,
    attempts: u32,
    age: f64,
    #[serde(flatten)]
    notification: Notification,
}

pub(super) async fn run_lane(alerts: Arc<Alerts>, route: Arc<Route>) {
    let shared = &alerts.shared;
    let settles = Arc::new(Batcher::start(
        Settles { shared: shared.clone(), route: route.clone() },
        &shared.threads.actors.runtime,
    ));
    while let Ok(mut room) = route.room.clone().acquire_owned().await
        && !shared.released.is_cancelled()
    {
        let _busy = alerts.sending.token();
        if let Ok(more) = route.room.clone().try_acquire_many_owned(route.room.available_permits() as u32) {
            room.merge(more);
        }
        let (token, asked, most) = (Uuid::new_v4(), Instant::now(), room.num_permits() as i64);
        let params: [&dyn crate::postgres::Param; _] = [&route.name.as_str(), &token, &TAKEN_FOR.as_secs_f64(), &most];
        for taken in shared.db.list::<Taken>("take_deliveries", &params).await.unwrap_or_default() {
            let (shared, route, settles, place) = (shared.clone(), route.clone(), settles.clone(), room.split(1));
            let delivery = async move {
                let settle = Arc::new(attempt(&shared, &route, taken, token, asked).await);
                // After an error its place stays taken until any pause is on record.
                let place = place.filter(|_| settle.error.is_some());
                // Past its time the record still counts, unless another replica has taken the delivery.
                let _ = timeout_at(asked + TAKEN_FOR * 5, persist(|| settles.call(settle.clone()))).await;
                drop(place);
                route.wake.notify_one();
            };
            alerts.sending.spawn_on(delivery, &alerts.shared.threads.work);
        }
        let took_all = room.num_permits() > 0;
        drop((room, _busy));
        if took_all {
            let _ = timeout(POLL, route.wake.notified()).await;
            sleep_until(asked + SPACING).await;
        }
    }
}

async fn attempt(shared: &Shared, route: &Route, taken: Taken, token: Uuid, asked: Instant) -> Settle {
    let Taken { turn, attempts, age, notification } = taken;
    let mut settle = Settle { key: notification.key, turn, token, error: None, retry: None, pause: None, notice: None };
    let (alert, name) = (notification.alert_id, notification.name.clone());
    let Err(error) = route.deliver(shared, notification, asked + SEND_LIMIT).await else { return settle };
    let cause = shared.mask.note(&error.to_string());
    match error {
        SinkError::Temporary { retry_after, .. } if age < GIVE_UP_AFTER.as_secs_f64() => {
            tracing::debug!(sink = %route.name, %alert, cause, "delivery will be retried");
            settle.retry = Some(backoff(attempts, retry_after));
            settle.pause = retry_after.map(|pause| pause.min(LONGEST_RETRY_AFTER));
        }
        _ => {
            tracing::error!(sink = %route.name, %alert, cause, "delivery failed");
            let message =
                format!("The sink {} did not take the alert {name}: {cause}. Check its settings.", route.name);
            // A failure to report a failure is not reported.
            settle.notice = (name.as_str() != Notice::DELIVERY_FAILED.name).then(|| {
                shared.notice(alert, Notice::DELIVERY_FAILED.about(route.name.as_str(), message), Some(&route.name))
            });
        }
    }
    Settle { error: Some(cause), ..settle }
}

/// How one attempt went.
struct Settle {
    key: Uuid,
    turn: i64,
    token: Uuid,
    error: Option<String>,
    retry: Option<Duration>,
    pause: Option<Duration>,
    notice: Option<Value>,
}

struct Settles {
    shared: Arc<Shared>,
    route: Arc<Route>,
}

impl Batch for Settles {
    type Item = Arc<Settle>;
    type Reply = ();
    const SPACING: Duration = SPACING;

    async fn run(&self, settles: &[Arc<Settle>]) -> Stored<Vec<()>> {
        let notices: Vec<Value> = settles.iter().filter_map(|settle| settle.notice.clone()).collect();
        let has_notices = !notices.is_empty();
        self.shared
            .db
            .call(
                "settle_deliveries",
                &[
                    &self.route.name.as_str(),
                    &column(settles, |settle| settle.key),
                    &column(settles, |settle| settle.turn),
                    &column(settles, |settle| settle.token),
                    &column(settles, |settle| settle.error.as_deref()),
                    &column(settles, |settle| settle.retry.map(|retry| retry.as_secs_f64())),
                    &settles.iter().filter_map(|settle| settle.pause).max().unwrap_or_default().as_secs_f64(),
                    &Value::from(notices),
                ],
            )
            .await?;
        if has_notices {
            self.shared.routes.wake();
        }
        Ok(vec![(); settles.len()])
    }
}
