//! One attempt at a delivery from the outbox, and the statement that records how it went.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Notice, SinkError,
    memory::Memory,
    outbox::{SPACING, Taken},
    resolve::close_windows,
    routes::{Route, SEND_LIMIT},
};
use crate::{
    availability::Stored,
    batch::{Batch, column},
    postgres::IfLocked,
    shared::Shared,
};

const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Doubles from half a second. Up to half is taken off at random, so that retries spread out.
pub(super) fn backoff(attempts: u32, retry_after: Option<Duration>) -> Duration {
    let full = (Duration::from_millis(250) * 2u32.pow(attempts.min(16))).min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - fastrand::f64() / 2.0).max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
}

pub(super) async fn attempt(shared: &Shared, route: &Route, taken: Taken, token: Uuid, asked: Instant) -> Settle {
    let Taken { turn, attempts, age, notification } = taken;
    let mut settle = Settle {
        key: notification.key,
        turn,
        token,
        error: None,
        reached: None,
        retry: None,
        pause: None,
        notice: None,
    };
    let (alert, name) = (notification.alert_id, notification.name.clone());
    let reached = notification.reached.clone();
    let Err(error) = route.deliver(shared, notification, asked + SEND_LIMIT).await else { return settle };
    let cause = shared.mask.summary(&error.to_string());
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
    Settle { error: Some(cause), reached: reached.json(), ..settle }
}

/// How one attempt went.
pub(super) struct Settle {
    key: Uuid,
    turn: i64,
    token: Uuid,
    pub error: Option<String>,
    reached: Option<Value>,
    retry: Option<Duration>,
    pause: Option<Duration>,
    notice: Option<Value>,
}

pub(super) struct Settles {
    pub shared: Arc<Shared>,
    pub route: Arc<Route>,
    pub memory: Arc<Mutex<Memory>>,
}

impl Batch for Settles {
    type Item = Arc<Settle>;
    type Reply = ();
    const SPACING: Duration = SPACING;

    async fn run(&self, settles: &[Arc<Settle>], if_locked: IfLocked) -> Stored<Vec<()>> {
        let notices: Vec<Value> = settles.iter().filter_map(|settle| settle.notice.clone()).collect();
        let has_notices = !notices.is_empty();
        let released: Vec<Uuid> = self
            .shared
            .db
            .if_locked(if_locked)
            .list(
                "settle_deliveries",
                &[
                    &self.route.name.as_str(),
                    &column(settles, |settle| settle.key),
                    &column(settles, |settle| settle.turn),
                    &column(settles, |settle| settle.token),
                    &column(settles, |settle| settle.error.as_deref()),
                    &column(settles, |settle| settle.reached.clone()),
                    &column(settles, |settle| settle.retry.map(|retry| retry.as_secs_f64())),
                    &settles.iter().filter_map(|settle| settle.pause).max().unwrap_or_default().as_secs_f64(),
                    &Value::from(notices),
                ],
            )
            .await?;
        // The next delivery of a name and subject may have waited for these.
        self.route.wake.notify_one();
        if has_notices {
            self.shared.routes.wake();
        }
        close_windows(&self.shared, &self.memory, &released).await;
        Ok(vec![(); settles.len()])
    }
}
