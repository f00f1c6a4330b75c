//! Shortens text to a receiver's limit, counting it as it will be escaped.

use soloist_actors::Labels;

/// `text`, or its start and an ellipsis, so that the `cost` of its characters adds up to at most `limit`.
pub fn text(text: &str, limit: usize, cost: fn(char) -> usize) -> String {
    let (mut total, mut end) = (0, 0);
    for (at, character) in text.char_indices() {
        if total + cost('…') <= limit {
            end = at;
        }
        total += cost(character);
        if total > limit {
            return format!("{}…", &text[..end]);
        }
    }
    text.to_owned()
}

/// The bytes that a character takes in a JSON string.
pub fn in_json(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
}

/// Labels within `limit` bytes of JSON. Short ones stay whole, and long ones share the rest.
pub fn labels(labels: &Labels, mut limit: usize) -> Labels {
    let size = |text: &str| text.chars().map(in_json).sum::<usize>() + r#""":"#.len();
    let mut all: Vec<_> = labels.iter().map(|(name, value)| (size(name) + size(value), name, value)).collect();
    all.sort_unstable();
    let mut kept = Labels::new();
    for (at, (whole, name, value)) in all.iter().enumerate() {
        let share = limit / (all.len() - at);
        if *whole <= share || size(name) + size("…") <= share {
            let value = text(value, share - size(name) - size(""), in_json);
            limit -= size(name) + size(&value);
            kept.insert((*name).clone(), value);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn labels_fit_after_escaping_and_are_whole_where_they_can_be(
            given in prop::collection::btree_map("[a\"]{1,8}", "[é\"\u{1}a]{0,40}", 1..12),
            limit in 0..2000usize,
        ) {
            let size = |labels: &Labels| serde_json::to_string(labels).unwrap().len();
            let kept = labels(&given, limit);
            prop_assert!(size(&kept) <= limit + 2);
            prop_assert!(size(&given) > limit || kept == given);
        }
    }
}
