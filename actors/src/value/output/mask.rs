//! Hides configured secrets, also as common tools rewrite them.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
    ops::Range,
    sync::Arc,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, packed::Searcher};
use memchr::memchr_iter;

use super::encodings::{Encoded, MOST_BYTES_FOR_ONE, PIECE, Unescaped, WIDTHS, rewritten, word_around};
use crate::value::{Error, Result};

/// Hiding anything shorter would shred ordinary output.
pub(super) const SHORTEST: usize = 4;
/// A shorter secret can be an ordinary word.
const DISTINCTIVE: usize = 12;
const BEGINNING: usize = 16;
/// Escapes are undone this many times, as for JSON in a URL. The limit keeps the work linear in the text.
const LAYERS: usize = 2;
/// A DFA takes about 500 bytes for each byte of its patterns.
const MAX_DFA_PATTERN_BYTES: usize = 16 * 1024;
const MAX_NOTE: usize = 4096;
const MAX_SUMMARY: usize = 600;

#[derive(Clone)]
pub(crate) struct Mask {
    groups: Vec<Arc<Group>>,
}

/// Secrets that are searched for in one pass.
struct Group {
    plain: Patterns,
    /// Of base64 and hex.
    pieces: Patterns,
    heads: HashSet<Vec<u8>>,
}

struct Patterns {
    all: AhoCorasick,
    /// Skips to where a pattern may begin, with vector instructions. None for very many patterns.
    beginnings: Option<Searcher>,
}

impl Patterns {
    fn new(patterns: impl Iterator<Item = String>) -> Result<Self> {
        let patterns: BTreeSet<String> = patterns.collect();
        let is_large = patterns.iter().map(String::len).sum::<usize>() > MAX_DFA_PATTERN_BYTES;
        let kind = is_large.then_some(AhoCorasickKind::ContiguousNFA);
        // Its own prefilter guesses at rare bytes, and is four times slower than none where they are common.
        let all = AhoCorasick::builder().kind(kind).prefilter(false).build(&patterns);
        let beginnings = patterns.iter().map(|pattern| &pattern.as_bytes()[..pattern.len().min(BEGINNING)]);
        Ok(Self {
            all: all.map_err(|_| Error::invalid("The secrets are too large to mask. Configure fewer."))?,
            beginnings: Searcher::new(beginnings),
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

impl Group {
    /// Output is handled by the line, so each line of a secret is a secret.
    fn new(secrets: &[String]) -> Result<Self> {
        let lines = secrets.iter().flat_map(|secret| secret.split(['\r', '\n'])).map(str::trim);
        let lines = lines.filter(|line| line.len() >= SHORTEST);
        let encoded: Vec<Encoded> = secrets.iter().flat_map(|secret| Encoded::all(secret.trim())).collect();
        Ok(Self {
            plain: Patterns::new(lines.flat_map(|line| rewritten(line).chain([line.to_owned()])))?,
            pieces: Patterns::new(encoded.iter().flat_map(Encoded::pieces))?,
            heads: encoded.iter().flat_map(Encoded::heads).collect(),
        })
    }

    /// The words of base64 or hex that hold a part of a secret.
    fn find_encoded(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut words: Vec<Range<usize>> = Vec::new();
        for piece in self.pieces.find(text) {
            if words.last().is_none_or(|word| piece.end > word.end) {
                words.push(word_around(text, piece));
            }
        }
        // A wrap can leave less than a piece on either side of it.
        for end in memchr_iter(b'\n', text) {
            let word = word_around(text, end..end);
            if word.len() < WIDTHS[0] {
                continue;
            }
            // The next line may not have been printed yet, so a head must count by itself.
            if WIDTHS.contains(&word.len()) && (1..PIECE).any(|length| self.heads.contains(&text[end - length..end])) {
                words.push(word);
            }
            // The rest is the next line's first word or, behind a prefix such as the time, its last.
            let next = text[end + 1..].split(|byte| *byte == b'\n').next().unwrap_or_default();
            let first = next.len() - next.trim_ascii_start().len();
            let last = next.iter().rposition(u8::is_ascii_whitespace).map_or(0, |at| at + 1);
            for start in [first, last].map(|at| end + 1 + at) {
                let rest = word_around(text, start..start);
                let seam = [&text[end - (PIECE - 1)..end], &text[start..rest.end.min(start + PIECE - 1)]].concat();
                if self.pieces.find(&seam).any(|piece| piece.end >= PIECE) {
                    words.push(rest);
                }
            }
        }
        words
    }
}

impl Mask {
    pub fn new(secrets: &[String]) -> Result<Self> {
        Ok(Self { groups: vec![Arc::new(Group::new(secrets)?)] })
    }

    /// Adds one group of secrets in place of the last `replaced` groups.
    pub(super) fn add_group(&mut self, secrets: &[String], replaced: usize) -> Result<()> {
        let group = Arc::new(Group::new(secrets)?);
        self.groups.splice(self.groups.len() - replaced.., [group]);
        Ok(())
    }

    /// The most bytes that one secret can take in a text.
    pub fn longest(&self) -> usize {
        let patterns = self.groups.iter().flat_map(|group| [&group.plain, &group.pieces]);
        patterns.map(|patterns| patterns.all.max_pattern_len()).max().unwrap_or(0) * MOST_BYTES_FOR_ONE
    }

    /// Where secrets stand in `text`, in order. Overlapping ones count as one.
    pub fn spans(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.longest() == 0 {
            return Vec::new();
        }
        let mut spans = self.find(text, LAYERS);
        if let Some(joined) = Unescaped::joined_hex(text) {
            let found = self.groups.iter().flat_map(|group| group.find_encoded(&joined.bytes));
            spans.extend(found.map(|span| joined.original(span)));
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

    /// In any order. It undoes up to `layers` of escapes.
    fn find(&self, text: &[u8], layers: usize) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        for group in &self.groups {
            spans.extend(group.find_encoded(text));
            spans.extend(group.plain.find(text));
        }
        if layers > 0 {
            for unescaped in Unescaped::all(text) {
                spans.extend(self.find(&unescaped.bytes, layers - 1).into_iter().map(|span| unescaped.original(span)));
            }
        }
        spans
    }

    /// Masks `text` as what follows `before`, which has been shown already.
    pub(super) fn apply_after<'a>(&self, before: &str, text: &'a str) -> Cow<'a, str> {
        if before.is_empty() {
            return self.apply(text);
        }
        let spans = self.spans([before, text].concat().as_bytes()).into_iter().filter(|span| span.end > before.len());
        hide(text, spans.map(|span| span.start.saturating_sub(before.len())..span.end - before.len()))
    }

    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        hide(text, self.spans(text.as_bytes()))
    }

    /// An error from outside, made fit to store.
    pub fn note(&self, text: &str) -> String {
        crate::value::shorten(self.apply(&super::lines::printable(text)).trim(), MAX_NOTE)
    }

    /// The same in brief, for one of many.
    pub fn summary(&self, text: &str) -> String {
        crate::value::shorten(&self.note(text), MAX_SUMMARY)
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
        crate::value::shorten(&hide(text, hidden.filter(|span| span.end <= host || !is_public(span))), MAX_NOTE)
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
