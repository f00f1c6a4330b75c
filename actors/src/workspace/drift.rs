//! Compares workspaces with a provider's listing.

use std::collections::HashMap;

use serde::Serialize;

use super::Sandbox;
use crate::value::WorkspaceState;

/// A workspace whose state is not its sandbox's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Change {
    pub workspace: String,
    pub sandbox_id: String,
    pub from: WorkspaceState,
    pub to: WorkspaceState,
}

pub(super) struct Drift<'a> {
    /// Each listed sandbox's state, and whether a workspace owns it.
    listed: HashMap<&'a str, (Option<WorkspaceState>, bool)>,
    pub changes: Vec<Change>,
    /// Absence proves nothing, so these go to `gone` only once that is confirmed by id.
    pub unlisted: Vec<Change>,
}

impl<'a> Drift<'a> {
    pub fn new(listing: &'a [Sandbox]) -> Self {
        let listed = listing.iter().map(|sandbox| (sandbox.id.as_str(), (sandbox.state, false))).collect();
        Self { listed, changes: Vec::new(), unlisted: Vec::new() }
    }

    pub fn compare(&mut self, workspace: &str, sandbox_id: &str, from: WorkspaceState) {
        let change =
            |to: WorkspaceState| Change { workspace: workspace.into(), sandbox_id: sandbox_id.into(), from, to };
        match self.listed.get_mut(sandbox_id) {
            Some((state, owned)) => {
                *owned = true;
                self.changes.extend(state.filter(|state| *state != from).map(change));
            }
            None => self.unlisted.push(change(WorkspaceState::Gone)),
        }
    }

    /// Listed sandboxes that no compared workspace owns.
    pub fn unowned(&self) -> Vec<&'a str> {
        let mut ids: Vec<&str> = self.listed.iter().filter(|(_, (_, owned))| !owned).map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }
}

#[cfg(test)]
mod tests {
    use WorkspaceState::*;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn only_a_listed_known_and_different_state_is_a_change(
            cases in prop::collection::vec((prop::sample::select(vec![Running, Paused]), prop::option::of(prop::option::of(prop::sample::select(vec![Running, Paused, Gone])))), 0..30)
        ) {
            let listed = cases.iter().enumerate().filter_map(|(n, (_, listed))| listed.map(|state| Sandbox::new(n.to_string(), state)));
            let listing: Vec<_> = listed.chain([Sandbox::new("stray", Some(Running))]).collect();
            let mut drift = Drift::new(&listing);
            cases.iter().enumerate().for_each(|(n, (state, _))| drift.compare(&n.to_string(), &n.to_string(), *state));
            for (n, (state, listed)) in cases.iter().enumerate() {
                let to = drift.changes.iter().find(|change| change.workspace == n.to_string()).map(|change| change.to);
                prop_assert_eq!(to, listed.flatten().filter(|listed| listed != state));
                prop_assert_eq!(drift.unlisted.iter().any(|change| change.workspace == n.to_string()), listed.is_none());
            }
            prop_assert_eq!(drift.unowned(), ["stray"]);
        }
    }
}
