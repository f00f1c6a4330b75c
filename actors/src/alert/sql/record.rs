//! PostgreSQL's word on alerts: the claim, the read that explains a lost one, and the late record.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use crate::{
    alert::{Finding, NewAlert, Silences, Unrecorded, Window},
    delivery::{
        Destination, Reached, SinkConfig, Sinks, TAKEN_FOR,
        sql::{Content, Taken},
    },
    store::{Batch, Db, IfLocked, Stored, call, column},
};

pub(crate) struct Records {
    pub db: Db,
    pub destinations: Arc<[Arc<Destination>]>,
    pub silences: Silences,
}

impl Batch for Records {
    type Item = Arc<NewAlert>;
    type Reply = Finding;

    fn weight(alert: &Arc<NewAlert>) -> usize {
        alert.weight()
    }

    async fn run(&self, alerts: &[Arc<NewAlert>], if_locked: IfLocked) -> Stored<Vec<Finding>> {
        if let Some(findings) = self.record(alerts, if_locked, true).await? {
            return Ok(findings);
        }
        // The second try is unchecked, so that silences which keep changing hold up no alert.
        self.silences.refreshed().await;
        Ok(self.record(alerts, if_locked, false).await?.unwrap_or_default())
    }
}

impl Records {
    /// None if it `checks_silences`, and this replica's copy of them is out of date.
    async fn record(
        &self,
        alerts: &[Arc<NewAlert>],
        if_locked: IfLocked,
        checks_silences: bool,
    ) -> Stored<Option<Vec<Finding>>> {
        let (set, now) = (self.silences.current(), self.db.clock().now());
        let silences = column(alerts, |alert| set.matching(alert.target(), now).next());
        let loud = Vec::from_iter(
            alerts.iter().zip(&silences).filter(|(_, silence)| silence.is_none()).map(|(alert, _)| &**alert),
        );
        let (token, sinks) = (Uuid::new_v4(), column(&self.destinations, |destination| &destination.config));
        let wanted =
            |sink: &SinkConfig, alerts: &[&NewAlert]| alerts.iter().filter(|alert| alert.goes_to(sink)).count();
        let alerts = &column(alerts, |alert| &**alert)[..];
        let reservations = column(&self.destinations, |destination| {
            destination.reserve_for_new(wanted(&destination.config, &loud), token)
        });
        let ready = sinks.iter().zip(&reservations).filter(|(_, reservation)| reservation.is_some());
        let row = call!(self.db.if_locked(if_locked), record_alerts(
            ids: column(alerts, |alert| alert.id),
            keys: column(alerts, |alert| alert.key),
            severities: column(alerts, |alert| alert.severity as i16),
            seconds: column(alerts, |alert| alert.window.as_secs_f64()),
            starts: column(alerts, |alert| alert.started_at),
            names: column(alerts, |alert| alert.name.as_str()),
            subjects: column(alerts, |alert| alert.subject.as_str()),
            messages: column(alerts, |alert| alert.message.as_str()),
            labels: column(alerts, |alert| alert.labels_json()),
            sinks: column(&sinks, |sink| sink.name.as_str()),
            floors: column(&sinks, |sink| sink.filter.min_severity as i16),
            wanted: column(&sinks, |sink| NewAlert::wanted_by(sink, alerts.iter().copied())),
            ready: ready.map(|(sink, _)| sink.name.as_str()).collect::<Vec<_>>(),
            token,
            taken_for: TAKEN_FOR.as_secs_f64(),
            ends: column(alerts, |alert| alert.ends_at),
            lasts: column(alerts, |alert| alert.lasts.as_secs_f64()),
            silences: &silences[..],
            version: checks_silences.then_some(set.version),
        ))
        .row()?;
        let Some(ids): Option<Vec<Uuid>> = row.try_get("accepted")? else { return Ok(None) };
        let raised_at: Timestamp = row.try_get("at")?;
        let (taken, taken_sinks, turns): (Vec<Uuid>, Vec<&str>, Vec<i64>) =
            (row.try_get("taken")?, row.try_get("sinks")?, row.try_get("turns")?);
        let accepted: Vec<&NewAlert> = loud.iter().copied().filter(|alert| ids.contains(&alert.id)).collect();
        for (destination, reservation) in self.destinations.iter().zip(reservations) {
            let ours = || (0..taken.len()).filter(|at| taken_sinks[*at] == destination.config.name.as_str());
            if let Some(reservation) = reservation {
                destination.start(
                    reservation,
                    ours().filter_map(|at| {
                        let notification = accepted.iter().find(|alert| alert.id == taken[at])?.notification(raised_at);
                        let (key, reached, content) =
                            (notification.key, Reached::default(), Content::Alert(notification));
                        Some(Taken { key, turn: turns[at], attempts: 1, age: 0.0, reached, content })
                    }),
                );
            }
            if ours().count() < wanted(&destination.config, &accepted) {
                destination.wake();
            }
        }
        let finding = |(alert, silence): (&&NewAlert, &Option<Uuid>)| match (ids.contains(&alert.id), silence) {
            (true, None) => Finding::Recorded,
            (true, Some(_)) => Finding::Withheld,
            (false, _) => Finding::NotRecorded,
        };
        Ok(Some(alerts.iter().zip(&silences).map(finding).collect()))
    }
}

pub(crate) struct FindWindows {
    pub db: Db,
    pub silences: Silences,
}

impl Batch for FindWindows {
    type Item = Arc<NewAlert>;
    type Reply = Finding;

    async fn run(&self, alerts: &[Arc<NewAlert>], if_locked: IfLocked) -> Stored<Vec<Finding>> {
        let row = call!(self.db.if_locked(if_locked), find_windows(
            keys: column(alerts, |alert| alert.key),
            severities: column(alerts, |alert| alert.severity as i16),
            starts: column(alerts, |alert| alert.started_at),
            ends: column(alerts, |alert| alert.ends_at),
        ))
        .row()?;
        let (holders, remaining): (Vec<Option<Uuid>>, Vec<Option<f64>>) =
            (row.try_get("holders")?, row.try_get("remaining")?);
        let counted = row.try_get::<_, Option<Vec<i32>>>("counted")?.unwrap_or_default();
        if row.try_get::<_, Uuid>("silences")? != self.silences.current().version {
            self.silences.refreshed().await;
        }
        let finding = |(at, alert): (usize, &Arc<NewAlert>)| {
            let (Some(holder), Some(rest)) = (holders[at], remaining[at]) else { return Finding::WindowFree };
            let (rest, is_counted) = (
                Duration::try_from_secs_f64(rest).unwrap_or_default(),
                counted.binary_search(&(at as i32 + 1)).is_ok(),
            );
            match (holder == alert.id, self.silences.holding(alert.target()).is_some()) {
                // An earlier attempt, whose reply was lost, recorded it.
                (true, false) => Finding::Recorded,
                (true, true) => Finding::Withheld,
                (false, is_silenced) => Finding::WindowHeld(Window { holder, rest, is_counted, is_silenced }),
            }
        };
        Ok(alerts.iter().enumerate().map(finding).collect())
    }
}

/// Records an alert that went out without PostgreSQL. Tells whether a resolve has come since.
pub(crate) async fn record_delivered(db: &Db, unrecorded: &Unrecorded, sinks: &Sinks) -> Stored<bool> {
    let (age, mut alert) = (unrecorded.raised.elapsed(), unrecorded.alert.json(sinks.iter(), unrecorded.silence));
    let raised = db.clock().known().and_then(|now| now.checked_sub(age).ok());
    alert["seconds"] = json!(unrecorded.alert.window.saturating_sub(age).max(Duration::from_millis(1)).as_secs_f64());
    alert["reached"] = unrecorded
        .sinks
        .iter()
        .filter_map(|progress| Some((progress.sink.as_str(), progress.reached.json()?)))
        .collect();
    let delivered = unrecorded.sinks.iter().filter(|progress| progress.is_delivered.load(Relaxed));
    let delivered: Vec<&str> = delivered.map(|progress| progress.sink.as_str()).collect();
    call!(db, record_delivered(alert, delivered, age: age.as_secs_f64(), raised, resolve: Uuid::now_v7())).one()
}
