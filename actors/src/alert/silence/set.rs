//! The silences that have not ended, indexed so that an alert is tried against few of them.

use std::collections::HashMap;

use jiff::Timestamp;
use regex::RegexSet;
use uuid::Uuid;

use super::{Selector, Target, Test};
use crate::value::{Severity, Silence};

#[derive(Default)]
pub(crate) struct SilenceSet {
    /// Nil until they have been read.
    pub version: Uuid,
    entries: Vec<Entry>,
    /// Each entry stands under one of its conditions, or else among the `others`.
    by_label: Vec<(String, LabelIndex)>,
    others: Vec<usize>,
}

struct Entry {
    id: Uuid,
    starts_at: Timestamp,
    ends_at: Timestamp,
    updated_at: Timestamp,
    selector: Selector,
}

#[derive(Default)]
struct LabelIndex {
    /// In lower case.
    by_text: HashMap<String, Vec<usize>>,
    patterns: RegexSet,
    /// The entry of each of those.
    owners: Vec<usize>,
}

impl SilenceSet {
    /// It takes the compiled patterns from `earlier` where it can.
    pub(super) fn new(version: Uuid, silences: &[Silence], earlier: &Self) -> Self {
        let compiled: HashMap<_, _> =
            earlier.entries.iter().map(|entry| ((entry.id, entry.updated_at), &entry.selector)).collect();
        let entry = |silence @ &Silence { id, starts_at, ends_at, updated_at, .. }: &Silence| {
            let selector = compiled.get(&(id, updated_at)).copied().cloned().or_else(|| Selector::of(silence).ok())?;
            Some(Entry { id, starts_at, ends_at, updated_at, selector })
        };
        let (entries, mut others) = (Vec::from_iter(silences.iter().filter_map(entry)), Vec::new());
        let mut by_label = HashMap::<&str, (LabelIndex, Vec<&str>)>::new();
        // Of an entry's conditions, the one that the fewest others share rules out the most.
        let mut shared = HashMap::<(&str, String), usize>::new();
        let key = |test: &Test| match test {
            Test::Text(text) | Test::TextInAnyCase(text) => text.to_ascii_lowercase(),
            Test::Pattern(pattern) => pattern.as_str().into(),
        };
        for condition in entries.iter().flat_map(|entry| &entry.selector.0) {
            *shared.entry((&condition.label, key(&condition.test))).or_default() += 1;
        }
        for (at, entry) in entries.iter().enumerate() {
            let usable = entry.selector.0.iter().filter(|condition| condition.must_pass && !condition.is_met_by(""));
            let rarest = usable
                .min_by_key(|it| (shared[&(it.label.as_str(), key(&it.test))], matches!(it.test, Test::Pattern(_))));
            let Some(condition) = rarest else {
                others.push(at);
                continue;
            };
            let (index, patterns) = by_label.entry(&condition.label).or_default();
            if let Test::Pattern(pattern) = &condition.test {
                patterns.push(pattern.as_str());
                index.owners.push(at);
            } else {
                index.by_text.entry(key(&condition.test)).or_default().push(at);
            }
        }
        let finish = |(label, (mut index, patterns)): (&str, (LabelIndex, Vec<&str>))| {
            match RegexSet::new(patterns) {
                Ok(set) => index.patterns = set,
                // Together they are too large.
                Err(_) => others.append(&mut index.owners),
            }
            (label.to_owned(), index)
        };
        let by_label = by_label.into_iter().map(finish).collect();
        Self { version, entries, by_label, others }
    }

    /// The silences that hold the alert back at that time.
    pub fn matching<'a>(&'a self, target: Target<'a>, now: Timestamp) -> impl Iterator<Item = Uuid> + 'a {
        let candidates = self.by_label.iter().flat_map(move |(label, index)| {
            let value = target.label(label);
            let by_text = (!value.is_empty()).then(|| index.by_text.get(&value.to_ascii_lowercase())).flatten();
            let by_pattern = index.patterns.is_match(value).then(|| index.patterns.matches(value));
            by_text.into_iter().flatten().copied().chain(by_pattern.into_iter().flatten().map(|at| index.owners[at]))
        });
        let holds = move |entry: &&Entry| {
            target.severity != Severity::P0
                && (entry.starts_at..entry.ends_at).contains(&now)
                && entry.selector.matches(target)
        };
        candidates.chain(self.others.iter().copied()).map(|at| &self.entries[at]).filter(holds).map(|entry| entry.id)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_map, vec},
        prelude::*,
    };

    use super::*;
    use crate::value::{Matcher, SilenceState};

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_index_finds_just_the_silences_that_match(
            all in vec((proptest::option::of("[aA*]{1,2}"), vec(("[xy]", any::<bool>(), any::<bool>(), "[aAb]?(\\.\\*)?"), 0..3)), 0..8),
            name in "[aAb]{1,2}",
            labels in btree_map("[xy]", "[aAb]{1,2}", 0..3),
        ) {
            let now = Timestamp::now();
            let silence = |(name, matchers): (Option<String>, Vec<(String, _, _, String)>)| Silence {
                id: Uuid::new_v4(), state: SilenceState::Active, name: name.map(|name| name.parse().unwrap()), subject: None,
                labels: [].into(), reason: String::new(), by: String::new(), on_behalf_of: None,
                matchers: matchers.into_iter().map(|(label, is_equal, is_regex, value)| Matcher::new(label, is_equal, is_regex, value)).collect(),
                starts_at: now, ends_at: Timestamp::MAX, updated_at: now,
            };
            let (silences, name, subject) = (Vec::from_iter(all.into_iter().map(silence)), name.parse().unwrap(), Default::default());
            let target = Target { name: &name, subject: &subject, severity: Severity::P2, labels: Some(&labels) };
            let set = SilenceSet::new(Uuid::nil(), &silences, &SilenceSet::default());
            let expected = silences.iter().filter(|silence| Selector::of(silence).unwrap().matches(target)).map(|silence| silence.id);
            prop_assert_eq!(std::collections::BTreeSet::from_iter(set.matching(target, now)), expected.collect());
        }
    }
}
