//! Hides configured secrets.

use std::{borrow::Cow, ops::Range};

use aho_corasick::AhoCorasick;

use crate::{Error, Result};

/// Hiding anything shorter would shred ordinary output.
const SHORTEST: usize = 4;

#[derive(Clone)]
pub(crate) struct Mask(AhoCorasick);

impl Mask {
    /// Output is handled by the line, so each line of a secret is a secret.
    pub fn new(secrets: &[String]) -> Result<Self> {
        let lines = secrets.iter().flat_map(|secret| secret.split(['\r', '\n'])).map(str::trim);
        AhoCorasick::new(lines.filter(|line| line.len() >= SHORTEST))
            .map(Self)
            .map_err(|_| Error::invalid("The secrets are too large to mask. Configure fewer."))
    }

    pub fn longest(&self) -> usize {
        self.0.max_pattern_len()
    }

    /// Where secrets stand in `text`, in order. Overlapping ones count as one.
    pub fn spans(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        if self.0.patterns_len() > 0 {
            for found in self.0.find_overlapping_iter(text) {
                let mut start = found.start();
                while let Some(earlier) = spans.pop_if(|span| span.end > start) {
                    start = start.min(earlier.start);
                }
                spans.push(start..found.end());
            }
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
