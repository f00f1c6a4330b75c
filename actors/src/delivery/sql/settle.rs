//! Stores how attempts went.

use std::{sync::Arc, time::Duration};

use actix::Addr;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    delivery::{Outbox, SinkActor, WindowsEnded},
    runtime::Tick,
    store::{Batch, IfLocked, Stored, call, column},
    value::Name,
};

#[derive(Default)]
pub(crate) struct Attempt {
    pub key: Uuid,
    pub turn: i64,
    pub token: Uuid,
    pub error: Option<String>,
    pub reached: Option<Value>,
    /// None when the delivery has ended.
    pub retry: Option<Duration>,
    /// For the whole sink.
    pub pause: Option<Duration>,
    /// To record if it has failed for good.
    pub alert: Option<Value>,
}

pub(crate) struct Settles {
    pub sink: Name,
    pub outbox: Outbox,
    pub actor: Addr<SinkActor>,
}

impl Batch for Settles {
    type Item = Arc<Attempt>;
    type Reply = ();
    const SPACING: Duration = Duration::from_millis(15);

    async fn run(&self, attempts: &[Arc<Attempt>], if_locked: IfLocked) -> Stored<Vec<()>> {
        let alerts: Value = attempts.iter().filter_map(|attempt| attempt.alert.clone()).collect();
        let ended_windows: Vec<Uuid> = call!(self.outbox.db.if_locked(if_locked), settle_deliveries(
            sink: self.sink.as_str(),
            keys: column(attempts, |attempt| attempt.key),
            turns: column(attempts, |attempt| attempt.turn),
            tokens: column(attempts, |attempt| attempt.token),
            errors: column(attempts, |attempt| attempt.error.as_deref()),
            reached: column(attempts, |attempt| attempt.reached.as_ref()),
            retry: column(attempts, |attempt| attempt.retry.map(|retry| retry.as_secs_f64())),
            pause: attempts.iter().filter_map(|attempt| attempt.pause).max().unwrap_or_default().as_secs_f64(),
            alerts,
        ))
        .list()?;
        // The next delivery of a key may have waited for these.
        self.actor.do_send(Tick);
        if attempts.iter().any(|attempt| attempt.alert.is_some()) {
            self.outbox.sinks.wake();
        }
        if !ended_windows.is_empty() {
            self.outbox.windows_ended.do_send(WindowsEnded(ended_windows));
        }
        Ok(vec![(); attempts.len()])
    }
}
