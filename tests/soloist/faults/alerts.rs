//! Judges the alerts of a fault run. A repeat is excused only by a fault of the replicas that made it, or of their stores.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use super::{Kind, checker::Evidence, load::Raise};
use crate::support::*;

/// How long a replica can take to find a store back, and to put on record what it sent meanwhile.
const RECOVERY: Duration = Duration::from_millis(1500);
/// A store can still answer, or answer again, this near to the ends of a fault.
const EDGE: Duration = Duration::from_millis(300);
const WITHOUT_POSTGRES: &[Kind] = &[Kind::PostgresCrash, Kind::PostgresLink, Kind::Freeze];

#[derive(Debug)]
struct Delivery<'a> {
    id: String,
    at: Instant,
    sender: usize,
    raise: &'a Raise,
}

impl Evidence<'_> {
    /// Each accepted alert is delivered, and each repeat has a cause that the manual allows.
    pub fn alerts(&self) -> String {
        let mut by_subject: HashMap<&str, Vec<Delivery>> = HashMap::new();
        for call in self.sink.calls().into_iter().filter(|call| call.json["name"] == "load") {
            let raise = &self.told.raises[text(&call.json["message"]).parse::<usize>().unwrap()];
            let delivery = Delivery {
                id: text(&call.json["id"]).into(),
                at: call.at,
                sender: call.path[1..].parse().unwrap(),
                raise,
            };
            by_subject.entry(&raise.subject).or_default().push(delivery);
        }
        for raise in self.told.raises.iter().filter(|raise| raise.taken.is_some()) {
            assert!(by_subject.contains_key(&*raise.subject), "an alert was lost: {raise:?}");
        }
        let (mut same_id, mut new_id) = (0, 0);
        for deliveries in by_subject.values() {
            for (at, repeat) in deliveries.iter().enumerate().skip(1) {
                let earlier = &deliveries[..at];
                let is_allowed = match earlier.iter().rfind(|earlier| earlier.id == repeat.id) {
                    Some(earlier) => {
                        same_id += 1;
                        self.may_be_unrecorded(earlier) || self.may_be_direct(repeat)
                    }
                    None => {
                        new_id += 1;
                        earlier.iter().any(|earlier| self.may_miss(repeat, earlier) || self.may_miss(earlier, repeat))
                    }
                };
                let near = || {
                    self.struck.iter().filter(|fault| overlap(&fault.during, &(repeat.at - RECOVERY * 10..repeat.at)))
                };
                assert!(is_allowed, "a repeat with no cause: {deliveries:#?} after {:#?}", near().collect::<Vec<_>>());
            }
        }
        format!("{} alerts ({same_id} repeats under the same id, {new_id} under a new one)", by_subject.len())
    }

    /// Whether one of these faults struck this replica or its stores at that time, or the replica was seen to hang.
    pub fn struck(&self, replica: usize, kinds: &[Kind], time: Range<Instant>) -> bool {
        let faults = self
            .struck
            .iter()
            .filter(|fault| kinds.contains(&fault.kind) && fault.replica.is_none_or(|at| at == replica));
        let silences = self.told.silences.iter().filter(|(at, _)| *at == replica && kinds.contains(&Kind::Freeze));
        let mut all = faults.map(|fault| &fault.during).chain(silences.map(|(_, during)| during));
        all.any(|during| overlap(&(during.start..during.end + RECOVERY), &time))
    }

    /// Whether the replica that was asked may have sent it without PostgreSQL.
    fn may_be_direct(&self, delivery: &Delivery) -> bool {
        let Raise { replica, sent, taken, .. } = *delivery.raise;
        // A direct delivery comes before its answer.
        delivery.sender == replica
            && taken.is_none_or(|taken| delivery.at <= taken)
            && self.struck(replica, WITHOUT_POSTGRES, sent..delivery.at)
    }

    /// Whether it cannot have gone through PostgreSQL, since it lies well inside an outage of its replica's.
    fn was_direct(&self, delivery: &Delivery) -> bool {
        let mut outages = self.struck.iter().filter(|fault| {
            [Kind::PostgresCrash, Kind::PostgresLink].contains(&fault.kind)
                && fault.replica.is_none_or(|at| at == delivery.sender)
        });
        self.may_be_direct(delivery)
            && outages
                .any(|fault| fault.during.start + EDGE <= delivery.raise.sent && delivery.at + EDGE <= fault.during.end)
    }

    /// Whether its sender may have failed to record that the sink took it.
    fn may_be_unrecorded(&self, delivery: &Delivery) -> bool {
        self.struck(delivery.sender, &[WITHOUT_POSTGRES, &[Kind::Kill]].concat(), delivery.at..delivery.at + RECOVERY)
    }

    /// Whether `direct` went out without PostgreSQL, so that it and `other` could miss each other: either `other`
    /// asked PostgreSQL, which did not know of it yet, or Redis could not tell one of the other.
    /// Two that both went without PostgreSQL meet in Redis, so only a fault there excuses them.
    fn may_miss(&self, direct: &Delivery, other: &Delivery) -> bool {
        let both = direct.raise.sent.min(other.raise.sent)..direct.at.max(other.at);
        let without_redis = [Kind::RedisFlush, Kind::RedisLink, Kind::Freeze, Kind::Kill];
        let other_came_later = other.raise.taken.is_none_or(|taken| taken > direct.raise.sent);
        self.may_be_direct(direct)
            && ((other_came_later && !self.was_direct(other))
                || [direct, other]
                    .iter()
                    .any(|delivery| self.struck(delivery.raise.replica, &without_redis, both.clone())))
    }
}

fn overlap(one: &Range<Instant>, other: &Range<Instant>) -> bool {
    one.start <= other.end && other.start <= one.end
}
