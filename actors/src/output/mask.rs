//! Hides configured secrets, also as common tools rewrite them.

use std::{borrow::Cow, collections::BTreeSet, ops::Range, sync::Arc};

use aho_corasick::{AhoCorasick, Input, packed::Searcher};

use super::encodings::{MOST_BYTES_FOR_ONE, Unescaped, base64_pieces, is_base64, rewritten};
use crate::{Error, Result};

/// Hiding anything shorter would shred ordinary output.
const SHORTEST: usize = 4;
/// A shorter secret can be an ordinary word.
const DISTINCTIVE: usize = 12;
const BEGINNING: usize = 16;
const MAX_NOTE: usize = 4096;
const MAX_SUMMARY: usize = 600;

#[derive(Clone)]
pub(crate) struct Mask {
    plain: Patterns,
    base64: Patterns,
}

#[derive(Clone)]
struct Patterns {
    all: AhoCorasick,
    /// Skips to where a pattern may begin, with vector instructions. None for very many patterns.
    beginnings: Option<Arc<Searcher>>,
}

impl Patterns {
    fn new(patterns: impl Iterator<Item = String>) -> Result<Self> {
        let patterns: BTreeSet<String> = patterns.collect();
        // Its own prefilter guesses at rare bytes, and is four times slower than none where they are common.
        let all = AhoCorasick::builder().prefilter(false).build(&patterns);
        let beginnings = patterns.iter().map(|pattern| &pattern.as_bytes()[..pattern.len().min(BEGINNING)]);
        Ok(Self {
            all: all.map_err(|_| Error::invalid("The secrets are too large to mask. Configure fewer."))?,
            beginnings: Searcher::new(beginnings).map(Arc::new),
        })
    }

    /// In the order of their ends.
    fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let first = match &self.beginnings {
            Some(beginnings) => beginnings.find(text).map(|found| found.start()),
            None => (self.all.patterns_len() > 0).then_some(0),
        };
        let found = first.map(|first| self.all.find_overlapping_iter(Input::new(text).range(first..)));
        found.into_iter().flatten().map(|found| found.range())
    }
}

impl Mask {
    /// Output is handled by the line, so each line of a secret is a secret.
    pub fn new(secrets: &[String]) -> Result<Self> {
        let lines = secrets.iter().flat_map(|secret| secret.split(['\r', '\n'])).map(str::trim);
        let lines = lines.filter(|line| line.len() >= SHORTEST);
        Ok(Self {
            plain: Patterns::new(lines.flat_map(|line| rewritten(line).chain([line.to_owned()])))?,
            base64: Patterns::new(secrets.iter().flat_map(|secret| base64_pieces(secret.trim())))?,
        })
    }

    /// The most bytes that one secret can take in a text.
    pub fn longest(&self) -> usize {
        (self.plain.all.max_pattern_len() * MOST_BYTES_FOR_ONE).max(self.base64.all.max_pattern_len())
    }

    /// Where secrets stand in `text`, in order. Overlapping ones count as one.
    pub fn spans(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = self.plain.find(text).collect();
        for unescaped in Unescaped::all(text) {
            let found = self.plain.find(&unescaped.bytes);
            spans.extend(found.map(|span| unescaped.original(span.start)..unescaped.original(span.end)));
        }
        let mut done = 0;
        // A piece hides the whole word of base64 that it stands in.
        for piece in self.base64.find(text) {
            if piece.end > done {
                let start = piece.start - text[..piece.start].iter().rev().take_while(|byte| is_base64(byte)).count();
                done = piece.end + text[piece.end..].iter().take_while(|byte| is_base64(byte)).count();
                spans.push(start..done);
            }
        }
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, span| {
            let overlaps = next.start < span.end;
            if overlaps {
                span.end = span.end.max(next.end);
            }
            overlaps
        });
        spans
    }

    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        hide(text, self.spans(text.as_bytes()))
    }

    /// An error from outside, made fit to store.
    pub fn note(&self, text: &str) -> String {
        crate::shorten(self.apply(&super::lines::printable(text)).trim(), MAX_NOTE)
    }

    /// The same in brief, for one of many.
    pub fn summary(&self, text: &str) -> String {
        crate::shorten(&self.note(text), MAX_SUMMARY)
    }

    /// A release's address, made fit to store. It is data, so what equals a secret by chance stays: its host,
    /// a short word in its path, and any part of the `public` texts, such as the app's id.
    pub fn address(&self, text: &str, public: &[&str]) -> String {
        let text = super::lines::printable(text);
        let (text, end) = (text.trim(), text.trim().len());
        let login = text.find("://").map_or(0, |at| at + 3);
        let path = if login == 0 { 0 } else { text[login..].find(['/', '?', '#']).map_or(end, |at| login + at) };
        let host = text[login..path].rfind('@').map_or(login, |at| login + at);
        let query = text[path..].find(['?', '#']).map_or(end, |at| path + at);
        let spans = self.spans(text.as_bytes());
        let parts = [(login..host, 1), (path..query, DISTINCTIVE), (query..end, SHORTEST)].into_iter();
        let hidden = parts.flat_map(|(part, shortest)| {
            let within = spans.iter().map(move |span| span.start.max(part.start)..span.end.min(part.end));
            within.filter(move |span| span.len() >= shortest)
        });
        let is_public =
            |span: &Range<usize>| public.iter().any(|known| known.contains(text.get(span.clone()).unwrap_or("\0")));
        crate::shorten(&hide(text, hidden.filter(|span| span.end <= host || !is_public(span))), MAX_NOTE)
    }
}

fn hide(text: &str, spans: impl IntoIterator<Item = Range<usize>>) -> Cow<'_, str> {
    let (mut masked, mut done) = (String::new(), 0);
    for span in spans {
        masked.extend([&text[done..text.floor_char_boundary(span.start).max(done)], "***"]);
        done = text.ceil_char_boundary(span.end);
    }
    if done == 0 { text.into() } else { (masked + &text[done..]).into() }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn an_address_loses_only_real_secrets() {
        let mask =
            Mask::new(&["admin", "production", "shop-of-the-team", "correct-horse-battery"].map(String::from)).unwrap();
        for same in [
            "https://admin.production.example.com/admin",
            "file:///srv/shop-of-the-team/index.html",
            "admin.example.com",
        ] {
            assert_eq!(mask.address(same, &["shop-of-the-team"]), same);
        }
        assert_eq!(
            mask.address("https://me:admin@admin.example.com/correct-horse-battery?key=production", &["admin"]),
            "https://me:***@admin.example.com/***?key=***"
        );
    }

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
