//! Log lines on their way to the database, and the cap that keeps a log's start and end.
//!
//! A build never waits for the database: when it outruns it, the middle is dropped here.

use std::collections::VecDeque;

use serde::Deserialize;

use crate::value::MAX_LINE;

/// A write must end well within a statement's time limit, also over a slow link.
const FLUSH_BYTES: usize = 512 * 1024;

/// How much of a log has been written.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Position {
    pub lines: i64,
    pub bytes: i64,
    pub source_lines: i64,
}

pub(crate) struct Chunk {
    pub first_line: i64,
    pub last_line: i64,
    pub end_byte: i64,
    /// The remote lines that are whole by its end.
    pub source_lines: i64,
    pub text: String,
}

/// One write to the database.
pub(crate) struct Flush {
    pub chunks: Vec<Chunk>,
    /// Drop the stored chunks that end after the first of these bytes, up to the second.
    pub cut: Option<(i64, i64)>,
}

pub(super) struct LogBuffer {
    pub position: Position,
    cap: i64,
    head: VecDeque<Chunk>,
    tail: VecDeque<Chunk>,
    cut_to: i64,
    /// Lines were dropped here, so what is stored before them must go too.
    must_cut: bool,
}

impl LogBuffer {
    pub fn new(cap: usize, position: Position) -> Self {
        Self { position, cap: cap as i64, head: VecDeque::new(), tail: VecDeque::new(), cut_to: 0, must_cut: false }
    }

    /// Half of the cap goes to the start and three eighths to the end. The rest is slack: one
    /// chunk across the border, and what gathers between two cuts.
    fn middle(&self) -> (i64, i64) {
        (self.cap / 2, self.position.bytes - self.cap * 3 / 8)
    }

    /// Takes whole lines, which stand for `source_lines` of a remote log.
    pub fn push(&mut self, mut text: &str, source_lines: i64) {
        let chunk_size = (self.cap as usize / 16).clamp(MAX_LINE, 64 * 1024);
        while !text.is_empty() {
            let most = &text.as_bytes()[..text.len().min(chunk_size)];
            let (part, rest) = text.split_at(memchr::memrchr(b'\n', most).map_or(text.len(), |at| at + 1));
            text = rest;
            self.position.source_lines += if rest.is_empty() { source_lines } else { 0 };
            let source_lines = self.position.source_lines;
            let first_line = self.position.lines + 1;
            self.position.lines += memchr::memchr_iter(b'\n', part.as_bytes()).count() as i64;
            self.position.bytes += part.len() as i64;
            let (last_line, end_byte, in_head) =
                (self.position.lines, self.position.bytes, self.position.bytes <= self.middle().0);
            let open = if in_head { self.head.back_mut() } else { self.tail.back_mut() };
            if let Some(chunk) = open.filter(|chunk| chunk.text.len() + part.len() <= chunk_size) {
                chunk.text.push_str(part);
                (chunk.last_line, chunk.end_byte, chunk.source_lines) = (last_line, end_byte, source_lines);
            } else if in_head {
                self.head.push_back(Chunk { first_line, last_line, end_byte, source_lines, text: part.to_owned() });
            } else {
                self.tail.push_back(Chunk { first_line, last_line, end_byte, source_lines, text: part.to_owned() });
            }
        }
        let (_, middle_end) = self.middle();
        while self.tail.pop_front_if(|chunk| chunk.end_byte <= middle_end).is_some() {
            self.must_cut = true;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_empty() && self.tail.is_empty()
    }

    pub fn text(&self) -> String {
        self.head.iter().chain(&self.tail).map(|chunk| chunk.text.as_str()).collect()
    }

    /// The oldest lines.
    pub fn take(&mut self) -> Option<Flush> {
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        while bytes < FLUSH_BYTES
            && let Some(chunk) = self.head.pop_front().or_else(|| self.tail.pop_front())
        {
            bytes += chunk.text.len();
            chunks.push(chunk);
        }
        let (from, to) = self.middle();
        let cut = (std::mem::take(&mut self.must_cut) || (to > from && to - self.cut_to > self.cap / 16))
            .then_some((from, to));
        self.cut_to = cut.map_or(self.cut_to, |(_, to)| to);
        (!chunks.is_empty()).then_some(Flush { chunks, cut })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]
        #[test]
        fn a_log_stays_under_its_cap_and_keeps_both_ends(writes in prop::collection::vec((1..3000usize, any::<bool>()), 1..60)) {
            const CAP: usize = 300_000;
            let (mut buffer, mut stored, mut written) = (LogBuffer::new(CAP, Position::default()), Vec::<Chunk>::new(), 0);
            for (lines, flush) in writes.into_iter().chain([(1, true)]) {
                buffer.push(&(written + 1..=written + lines).map(|n| format!("{n:015}\n")).collect::<String>(), 0);
                written += lines;
                if flush {
                    let Flush { chunks, cut, .. } = buffer.take().unwrap();
                    stored.extend(chunks);
                    stored.retain(|chunk| cut.is_none_or(|(from, to)| chunk.end_byte <= from || chunk.end_byte > to));
                    prop_assert!(stored.iter().map(|chunk| chunk.text.len()).sum::<usize>() <= CAP);
                }
            }
            let numbers: Vec<i64> = stored.iter().flat_map(|chunk| chunk.first_line..=chunk.last_line).collect();
            let texts: Vec<i64> = stored.iter().flat_map(|chunk| chunk.text.lines()).map(|line| line.parse().unwrap()).collect();
            prop_assert_eq!(&numbers, &texts);
            prop_assert_eq!((numbers[0], numbers[numbers.len() - 1]), (1, written as i64));
            prop_assert!(numbers.windows(2).filter(|pair| pair[1] != pair[0] + 1).count() <= 1);
            prop_assert!(numbers.len() >= written.min(CAP * 3 / 4 / 16));
        }
    }
}
