//! Hides configured secrets.

use std::{borrow::Cow, cmp::Reverse, ops::Range, sync::Arc};

use regex::bytes::{Regex, RegexBuilder};

use crate::{Error, Result};

/// Hiding anything shorter would shred ordinary output.
const SHORTEST: usize = 4;

#[derive(Clone)]
pub(crate) struct Mask {
    /// Of secrets that begin at one place, it finds the longest.
    any: Option<Arc<Regex>>,
    longest: usize,
}

impl Mask {
    /// Output is handled by the line, so each line of a secret is a secret.
    pub fn new(secrets: &[String]) -> Result<Self> {
        let lines = secrets.iter().flat_map(|secret| secret.split(['\r', '\n'])).map(str::trim);
        let mut lines: Vec<&str> = lines.filter(|line| line.len() >= SHORTEST).collect();
        lines.sort_by_key(|line| Reverse(line.len()));
        let pattern = lines.iter().copied().map(regex::escape).collect::<Vec<_>>().join("|");
        let any =
            lines.first().map(|_| RegexBuilder::new(&pattern).size_limit(1 << 30).build().map(Arc::new)).transpose();
        Ok(Self {
            any: any.map_err(|_| Error::invalid("The secrets are too large to mask. Configure fewer."))?,
            longest: lines.first().map_or(0, |line| line.len()),
        })
    }

    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Where secrets stand in `text`, in order. Overlapping ones count as one.
    pub fn spans(&self, text: &[u8]) -> Vec<Range<usize>> {
        let (mut spans, mut from) = (Vec::<Range<usize>>::new(), 0);
        while let Some(found) = self.any.as_ref().and_then(|any| any.find_at(text, from)) {
            match spans.last_mut() {
                Some(last) if last.end > found.start() => last.end = last.end.max(found.end()),
                _ => spans.push(found.range()),
            }
            from = found.start() + 1;
        }
        spans
    }

    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut masked, mut done) = (String::new(), 0);
        for span in self.spans(text.as_bytes()) {
            masked.extend([&text[done..span.start], "***"]);
            done = span.end;
        }
        if done == 0 { text.into() } else { (masked + &text[done..]).into() }
    }

    /// An error or an address from outside, made fit to store.
    pub fn note(&self, text: &str) -> String {
        crate::shorten(self.apply(&super::lines::printable(text)).trim(), 4096)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn just_the_bytes_of_secrets_are_hidden_however_they_overlap(
            secrets in prop::collection::vec("[é.|]{4,6}", 0..6),
            text in "[é.|]{0,200}",
        ) {
            let spans = Mask::new(&secrets).unwrap().spans(text.as_bytes());
            let places: Vec<_> = (0..text.len())
                .flat_map(|at| secrets.iter().map(move |secret| (at..at + secret.len(), secret)))
                .filter(|(place, secret)| text.get(place.clone()) == Some(secret))
                .collect();
            let secret = (0..text.len()).filter(|at| places.iter().any(|(place, _)| place.contains(at)));
            prop_assert_eq!(spans.into_iter().flatten().collect::<Vec<_>>(), secret.collect::<Vec<_>>());
        }
    }
}
