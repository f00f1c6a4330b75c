//! Takes the steps that `decide` asks for, until an alert has its answer.

use std::{sync::Arc, time::Duration};

use actix::Addr;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    AlertActor, ClaimInMemory, CountDuplicate, Finding, IncidentActor, MissedRepeat, NewAlert, RaiseOutcome,
    RecordLater, Remember, Silences, Step, Unrecorded, Window, WindowKey, decide, sql,
};
use crate::{
    delivery::{Destination, RETRIES},
    runtime::Outcomes,
    store::{Batcher, Db, Holding, Redis, STORE_LIMIT, StoreError, Stored, WindowState},
    value::Result,
};

const RIVAL_POLL: Duration = Duration::from_millis(100);
const OWN_ALERT_LIMIT: Duration = Duration::from_hours(24);

/// What a raise uses. Each raise is a task of its own, so that none waits for another.
pub(crate) struct Raiser {
    pub db: Db,
    pub redis: Redis,
    pub destinations: Arc<[Arc<Destination>]>,
    pub records: Batcher<sql::Records>,
    pub windows: Batcher<sql::FindWindows>,
    pub actor: Addr<AlertActor>,
    pub incidents: Addr<IncidentActor>,
    pub silences: Silences,
    pub outcomes: Outcomes,
}

impl Raiser {
    pub(super) async fn raise(&self, alert: Arc<NewAlert>, remembered: Finding) -> Result<RaiseOutcome> {
        let outcome = self.take_steps(alert, remembered).await;
        self.outcomes.count(match outcome {
            Ok(RaiseOutcome::Accepted { .. }) => "accepted",
            Ok(RaiseOutcome::Duplicate) => "duplicate",
            Ok(RaiseOutcome::Silenced) => "silenced",
            Err(_) => "refused",
        });
        outcome
    }

    /// For Soloist's own alerts, which have no caller to try again.
    pub(super) async fn raise_with_retries(&self, alert: Arc<NewAlert>) {
        let first = alert.window_key().map_or(Finding::NoWindow, |_| Finding::Memory(WindowState::Free));
        let attempts = RETRIES.retry(|| self.raise(alert.clone(), first.clone()));
        if timeout(OWN_ALERT_LIMIT, attempts).await.is_err() {
            tracing::error!(alert = %alert.name, subject = %alert.subject, "an alert of Soloist's own could not be raised");
        }
    }

    async fn take_steps(&self, alert: Arc<NewAlert>, mut finding: Finding) -> Result<RaiseOutcome> {
        let (began, window_key) = (Instant::now(), alert.window_key());
        let is_remembered = matches!(finding, Finding::Memory(WindowState::Held));
        let mut redis_claim = None;
        if !is_remembered && self.silences.holding(alert.target()).is_some() {
            finding = Finding::Silenced;
        }
        loop {
            finding = match decide(finding, began.elapsed()) {
                Step::ClaimInRedis => {
                    if let Some(key) = window_key {
                        redis_claim = self.redis.try_claim(&key.redis_key(), alert.id).await.ok();
                    }
                    Finding::Redis(redis_claim)
                }
                Step::Record => self.ask_postgres(|| self.records.call(alert.clone())).await,
                Step::FindWindow => self.ask_postgres(|| self.windows.call(alert.clone())).await,
                Step::WaitAndFindWindow => {
                    sleep(RIVAL_POLL).await;
                    self.ask_postgres(|| self.windows.call(alert.clone())).await
                }
                Step::ClaimWithoutPostgres => {
                    alert.ends_at.inspect(|_| self.incidents.do_send(MissedRepeat));
                    if let silence @ Some(_) = self.silences.holding(alert.target()) {
                        let unrecorded = Unrecorded { alert, raised: began, sinks: Vec::new(), silence };
                        self.actor.do_send(RecordLater(unrecorded, JoinSet::new()));
                        return Ok(RaiseOutcome::Silenced);
                    }
                    Finding::WithoutPostgres(Box::pin(self.claim_without_postgres(&alert)).await)
                }
                Step::DeliverDirectly => return Box::pin(self.deliver_directly(alert)).await,
                Step::Accept => {
                    let holding = if redis_claim.is_some() { Holding::UnlessForgotten } else { Holding::Always };
                    self.hold(window_key, alert.window, Some(holding));
                    return Ok(RaiseOutcome::Accepted { id: alert.id });
                }
                Step::Withhold => return Ok(RaiseOutcome::Silenced),
                Step::Suppress(None) => return Ok(RaiseOutcome::Duplicate),
                Step::Suppress(Some(Window { holder, rest, is_counted, is_silenced })) => {
                    if !is_counted {
                        self.actor.do_send(CountDuplicate { holder });
                    }
                    if is_silenced {
                        return Ok(RaiseOutcome::Silenced);
                    }
                    let in_redis = (redis_claim == Some(true)).then_some(Holding::UnlessForgotten);
                    self.hold(window_key.filter(|_| !is_remembered), rest, in_redis);
                    return Ok(RaiseOutcome::Duplicate);
                }
                Step::Refuse(error) => {
                    alert.ends_at.inspect(|_| self.incidents.do_send(MissedRepeat));
                    return Err(error);
                }
            };
        }
    }

    async fn ask_postgres<F: Future<Output = Stored<Finding>>>(&self, statement: impl FnOnce() -> F) -> Finding {
        let postgres = self.db.availability();
        if postgres.is_silent() {
            return Finding::PostgresFailed(StoreError::NotSent(String::new()));
        }
        let answer = timeout(STORE_LIMIT, statement()).await.unwrap_or_else(|_| Err(postgres.timed_out()));
        answer.unwrap_or_else(Finding::PostgresFailed)
    }

    async fn claim_without_postgres(&self, alert: &NewAlert) -> WindowState {
        let Some(key) = alert.window_key() else { return WindowState::Free };
        match self.redis.claim(&key.redis_key(), alert.id).await {
            Ok(state) => state,
            Err(_) => self.actor.send(ClaimInMemory(key)).await.unwrap_or(WindowState::Free),
        }
    }

    /// Notes that a window is taken for the `rest` of its time.
    pub(super) fn hold(&self, key: Option<WindowKey>, rest: Duration, in_redis: Option<Holding>) {
        let Some(key) = key else { return };
        self.actor.do_send(Remember { key, state: WindowState::Held, until: Instant::now() + rest });
        if let Some(holding) = in_redis {
            self.redis.hold(&key.redis_key(), rest, holding);
        }
    }
}
