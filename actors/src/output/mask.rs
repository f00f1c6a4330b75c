//! Hides configured secrets.

use std::{borrow::Cow, ops::Range, sync::Arc};

use aho_corasick::{AhoCorasick, Input, packed::Searcher};

use crate::{Error, Result};

/// Hiding anything shorter would shred ordinary output.
const SHORTEST: usize = 4;
const BEGINNING: usize = 16;

#[derive(Clone)]
pub(crate) struct Mask {
    secrets: AhoCorasick,
    /// Skips to where a secret may begin, with vector instructions. None for very many secrets.
    beginnings: Option<Arc<Searcher>>,
}

impl Mask {
    /// Output is handled by the line, so each line of a secret is a secret.
    pub fn new(secrets: &[String]) -> Result<Self> {
        let lines = secrets.iter().flat_map(|secret| secret.split(['\r', '\n'])).map(|line| line.trim().as_bytes());
        let lines = lines.filter(|line| line.len() >= SHORTEST);
        // Its own prefilter guesses at rare bytes, and is four times slower than none where they are common.
        let secrets = AhoCorasick::builder().prefilter(false).build(lines.clone());
        Ok(Self {
            secrets: secrets.map_err(|_| Error::invalid("The secrets are too large to mask. Configure fewer."))?,
            beginnings: Searcher::new(lines.map(|line| &line[..line.len().min(BEGINNING)])).map(Arc::new),
        })
    }

    pub fn longest(&self) -> usize {
        self.secrets.max_pattern_len()
    }

    /// Where secrets stand in `text`, in order. Overlapping ones count as one.
    pub fn spans(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        let first = match &self.beginnings {
            Some(beginnings) => beginnings.find(text).map(|found| found.start()),
            None => (self.secrets.patterns_len() > 0).then_some(0),
        };
        let Some(first) = first else { return spans };
        for found in self.secrets.find_overlapping_iter(Input::new(text).range(first..)) {
            let mut start = found.start();
            while let Some(earlier) = spans.pop_if(|span| span.end > start) {
                start = start.min(earlier.start);
            }
            spans.push(start..found.end());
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
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn just_the_bytes_of_secrets_are_hidden_however_they_overlap(
            secrets in prop_oneof![vec("[é.|]{4,12}", 0..6), vec("[é.|]{6,12}", 150)],
            parts in vec(("[é.|]{0,20}", 0..8usize), 0..8),
        ) {
            let text: String = parts.iter().flat_map(|(gap, n)| [Some(gap), secrets.get(*n)]).flatten().cloned().collect();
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
