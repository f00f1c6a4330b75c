//! Judges a fault run by the far side's own records, and by what clients were told.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
    time::{Duration, Instant},
};

use super::load::Told;
use crate::support::{far::Call, *};

pub struct Struck {
    pub name: &'static str,
    pub during: Range<Instant>,
}

pub struct Evidence<'a> {
    pub world: &'a World,
    pub remote: Option<&'a Orchestrator>,
    pub sink: &'a Far,
    pub told: &'a Told,
    pub struck: &'a [Struck],
    pub replica: &'a Replica,
}

impl Evidence<'_> {
    pub async fn check(&self) -> String {
        let (builds, released) = self.builds();
        self.publishes(&released).await;
        let accepted = self.told.deployments.len();
        format!("{accepted} accepted publishes, {builds} builds, {}, {} windows", self.alerts(), self.windows())
    }

    /// No two builds of an app overlap, none starts twice, and fences rise. Gives the number of builds and those that went live.
    fn builds(&self) -> (usize, HashSet<String>) {
        let mut builds: Vec<_> =
            self.world.builds().into_iter().map(|build| (build.app, build.id, build.fence)).collect();
        let mut released: HashSet<String> = self.world.lines("released").into_iter().collect();
        let mut ends = HashMap::new();
        for build in self.remote.iter().flat_map(|remote| remote.builds()) {
            let previous = ends.insert(build.app.clone(), build.ends.unwrap());
            assert!(previous.is_none_or(|end| end <= build.began), "builds overlapped: {build:?}");
            released.extend((build.result == "succeeded").then(|| build.id.clone()));
            builds.push((build.app, build.id, build.fence));
        }
        let (mut started, mut fences) = (HashSet::new(), HashMap::new());
        for (app, id, fence) in &builds {
            assert!(started.insert(id), "{id} started twice");
            assert!(
                fences.insert(app, fence).is_none_or(|previous| previous < fence),
                "the fence of {app} fell at {id}"
            );
        }
        assert!(builds.len() > self.struck.len(), "too few builds ran to prove anything");
        (builds.len(), released)
    }

    /// Each accepted publish has one final state, and it is true.
    async fn publishes(&self, released: &HashSet<String>) {
        for (id, seen) in &self.told.deployments {
            let ended = self.replica.get(&format!("/v1/deployments/{id}")).await.is(200);
            assert!(
                ended["finished_at"].is_string() && seen.iter().all(|earlier| *earlier == ended),
                "{ended} was {seen:?}"
            );
            assert!(ended["status"] != "succeeded" || released.contains(id), "a wrong success: {ended}");
            // A command can be killed between its last line and its exit. An orchestrator always knows.
            assert!(
                self.remote.is_none()
                    || (ended["status"] != "abandoned" && released.contains(id) == (ended["status"] == "succeeded")),
                "{ended}"
            );
        }
    }

    /// Whether one of these faults struck within a few seconds of the call.
    fn near(&self, call: &Call, names: &[&str]) -> bool {
        let slack = Duration::from_secs(4);
        self.struck.iter().any(|fault| {
            names.contains(&fault.name) && fault.during.start < call.at + slack && call.at < fault.during.end + slack
        })
    }

    /// Each accepted alert is delivered. A repeat under the same id needs a lost record, and one
    /// under a new id needs a replica that had to decide without PostgreSQL.
    fn alerts(&self) -> String {
        let mut by_subject: HashMap<String, Vec<Call>> = HashMap::new();
        for call in self.sink.calls().into_iter().filter(|call| call.json["name"] == "load") {
            by_subject.entry(text(&call.json["subject"]).into()).or_default().push(call);
        }
        for subject in &self.told.alerts {
            assert!(by_subject.contains_key(subject), "the alert {subject} was lost");
        }
        let (mut same_id, mut new_id) = (0, 0);
        let without_postgres = ["crash of PostgreSQL", "link to PostgreSQL", "freeze"];
        for calls in by_subject.values() {
            for (at, repeat) in calls.iter().enumerate().skip(1) {
                let is_same = calls[..at].iter().any(|earlier| earlier.json["id"] == repeat.json["id"]);
                let causes = [&without_postgres[..], if is_same { &["kill"] } else { &[] }].concat();
                assert!(calls[..=at].iter().any(|call| self.near(call, &causes)), "a repeat with no cause: {calls:?}");
                *if is_same { &mut same_id } else { &mut new_id } += 1;
            }
        }
        format!("{} alerts ({same_id} repeats under the same id, {new_id} under a new one)", by_subject.len())
    }

    /// The meter ran every window, oldest first.
    fn windows(&self) -> usize {
        let starts: Vec<i64> = self
            .world
            .lines("windows")
            .iter()
            .map(|start| start.parse::<jiff::Timestamp>().unwrap().as_second())
            .collect();
        assert!(
            starts.windows(2).all(|pair| (0..=1).contains(&(pair[1] - pair[0]))),
            "windows were missed or out of order: {starts:?}"
        );
        starts.into_iter().collect::<BTreeSet<_>>().len()
    }
}
