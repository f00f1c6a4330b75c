//! Judges a fault run by the far side's own records, and by what clients were told.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Struck, load::Told};
use crate::support::*;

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
            // A replica of the released version gives fewer fields.
            let is_same = |earlier: &Value| {
                earlier.as_object().unwrap().iter().all(|(name, value)| ended.get(name) == Some(value))
            };
            assert!(ended["finished_at"].is_string() && seen.iter().all(is_same), "{ended} was {seen:?}");
            assert!(ended["status"] != "succeeded" || released.contains(id), "a wrong success: {ended}");
            // A command can be killed between its last line and its exit. An orchestrator always knows.
            assert!(
                self.remote.is_none()
                    || (ended["status"] != "abandoned" && released.contains(id) == (ended["status"] == "succeeded")),
                "{ended}"
            );
        }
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
