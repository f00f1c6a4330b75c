//! Cuts a stream of any bytes into whole, printable, masked lines.

use std::{borrow::Cow, sync::LazyLock};

use memchr::{memmem, memrchr2};
use regex::Regex;

use super::{
    Mask,
    added::{GrowingMask, MARKER, MAX_TOTAL_BYTES, MAX_VALUE_BYTES, MAX_VALUES},
    encodings::{WIDTHS, is_base64},
    mask::SHORTEST,
};
use crate::value::Result;

/// Longer lines are wrapped. The count includes the line feed.
pub(crate) const MAX_LINE: usize = 16 * 1024;

/// Where a command printed something. Each stream has its own unfinished line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, and whatever goes to the same place.
    Output,
    Error,
}

/// Turns a command's output into lines of a log, with secrets masked.
///
/// A line with `::add-mask::VALUE` masks that value from then on, in all streams. If those values pass their limit,
/// the log ends with a line that says so.
#[derive(Clone)]
pub struct MaskedLines {
    mask: GrowingMask,
    streams: [Unfinished; 2],
    has_ended: bool,
}

impl MaskedLines {
    /// Secrets with fewer bytes are not masked.
    pub const SHORTEST_SECRET: usize = SHORTEST;

    pub fn new(secrets: &[String]) -> Result<Self> {
        Mask::new(secrets).map(Self::with)
    }

    pub(crate) fn with(mask: Mask) -> Self {
        Self { mask: GrowingMask::new(mask), streams: Default::default(), has_ended: false }
    }

    /// The lines that `bytes` completes, each ending in a line feed.
    pub fn push(&mut self, stream: Stream, bytes: &[u8]) -> String {
        if self.has_ended {
            return String::new();
        }
        let text = self.streams[stream as usize].push(bytes, &mut self.mask);
        self.with_notice(text)
    }

    /// The last line of each stream, if it had no end.
    pub fn finish(&mut self) -> String {
        let text = self.streams.iter_mut().map(|stream| stream.take(stream.bytes.len(), &mut self.mask)).collect();
        self.with_notice(text)
    }

    /// An error, made fit to store.
    pub fn note(&mut self, text: &str) -> String {
        match self.mask.current() {
            Some(mask) => mask.note(text),
            None => format!("The error is left out, since the build passed the limits of {MARKER}"),
        }
    }

    /// A release's address, made fit to store, if anything is left of it. Its host stays, and so does any part
    /// of the `public` texts, such as the app's id.
    pub fn address(&mut self, text: &str, public: &[&str]) -> Option<String> {
        Some(self.mask.current()?.address(text, public)).filter(|address| !address.is_empty())
    }

    fn with_notice(&mut self, text: String) -> String {
        if !self.mask.is_over_limit() || std::mem::replace(&mut self.has_ended, true) {
            return text;
        }
        // With the marker in it, this line would itself be masked when a server takes it from `soloist run`.
        format!(
            "{text}[The rest of the log is left out, since it could show a secret: add-mask takes at most {MAX_VALUES} \
             values, of {} KiB each and {} KiB in all. Mask fewer or shorter values.]\n",
            MAX_VALUE_BYTES / 1024,
            MAX_TOTAL_BYTES / 1024
        )
    }
}

/// The end of one stream.
#[derive(Clone, Default)]
struct Unfinished {
    bytes: Vec<u8>,
    after_return: bool,
    /// The end of the last line, if that could be wrapped base64 or hex: a secret may go on in the next.
    before: String,
}

impl Unfinished {
    fn push(&mut self, mut bytes: &[u8], mask: &mut GrowingMask) -> String {
        if let Some(last) = bytes.last()
            && std::mem::replace(&mut self.after_return, *last == b'\r')
        {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        self.bytes.extend_from_slice(bytes);
        let end = match memrchr2(b'\n', b'\r', bytes) {
            Some(at) => Some(self.bytes.len() - bytes.len() + at + 1),
            None => self.cut(mask),
        };
        end.map(|end| self.take(end, mask)).unwrap_or_default()
    }

    /// Where to cut a line that has grown too long to wait for its end.
    fn cut(&self, mask: &mut GrowingMask) -> Option<usize> {
        if self.bytes.len() <= 2 * MAX_LINE {
            return None;
        }
        let current = mask.current().filter(|mask| self.bytes.len() > 2 * MAX_LINE + mask.longest())?;
        match memmem::find(&self.bytes, MARKER.as_bytes()) {
            Some(0) => {
                mask.exceed_limit();
                None
            }
            Some(marker) => Some(marker),
            None => Some(self.safe_cut(current)),
        }
    }

    /// Where an endless line can be cut without splitting a character, a secret or a marker that has just begun.
    fn safe_cut(&self, mask: &Mask) -> usize {
        let limit = self.bytes.len() - mask.longest().max(MARKER.len()) - 1;
        let cut = (limit - 3..=limit).rfind(|at| self.bytes[*at] & 0xC0 != 0x80).unwrap_or(limit);
        match mask.spans(&self.bytes).into_iter().find(|span| span.contains(&cut)) {
            Some(span) if span.start > 0 => span.start,
            // A word of base64 can be endless, and the next piece of a secret may have just begun.
            Some(span) if span.end == self.bytes.len() => cut,
            Some(span) => span.end,
            None => cut,
        }
    }

    fn take(&mut self, end: usize, mask: &mut GrowingMask) -> String {
        let raw = String::from_utf8_lossy(&self.bytes[..end]);
        let plain = printable(&raw);
        let (mut rest, mut text) = (&*plain, String::new());
        while !rest.is_empty() && !mask.is_over_limit() {
            // It counts anywhere in a line, since `set -x` and filters such as `ts` put something before it.
            let marker = memmem::find(rest.as_bytes(), MARKER.as_bytes());
            let (ordinary, marked) = rest.split_at(marker.unwrap_or(rest.len()));
            if !ordinary.is_empty() {
                let Some(mask) = mask.current() else { break };
                text.push_str(&mask.apply_after(&self.before, ordinary));
            }
            self.before = wrapped_end(if marker.is_some() { "" } else { ordinary }).into();
            let Some(marked) = marked.strip_prefix(MARKER) else { break };
            let (value, after) = marked.split_once('\n').unwrap_or((marked, ""));
            mask.add(value.trim());
            text.extend([MARKER, if value.trim().is_empty() { "\n" } else { "***\n" }]);
            rest = after;
        }
        self.bytes.drain(..end);
        wrap(&text)
    }
}

/// Enough of the last line to show a wrap, also with a space after each byte in hex. Empty if it shows none.
fn wrapped_end(text: &str) -> &str {
    let line = text.strip_suffix('\n').unwrap_or_default();
    let length = line.bytes().rev().take(2 * WIDTHS[0]).take_while(|byte| is_base64(byte) || *byte == b' ').count();
    if length < WIDTHS[0] { "" } else { &text[line.len() - length..] }
}

/// Drops terminal escapes and control characters. A carriage return, as in a progress bar, ends a line.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\p{Cc}&&[^\t\n]]+?")
            .expect("the pattern is constant")
    });
    // 0xC2 leads the controls above ASCII. A fold, unlike `any`, is vectorised.
    let suspect = |byte: u8| (byte < 0x20 && byte != b'\n' && byte != b'\t') | (byte == 0x7F) | (byte == 0xC2);
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) {
        return text.into();
    }
    CONTROL.replace_all(&text.replace("\r\n", "\n").replace('\r', "\n"), "").into_owned().into()
}

fn wrap(mut text: &str) -> String {
    let mut wrapped = String::with_capacity(text.len() + 1);
    while !text.is_empty() {
        let most = text.floor_char_boundary(MAX_LINE - 1);
        let end = text[..most].rfind('\n').map_or(most, |at| at + 1);
        wrapped.push_str(&text[..end]);
        text = &text[end..];
        if !wrapped.ends_with('\n') {
            wrapped.push('\n');
            text = text.strip_prefix('\n').unwrap_or(text);
        }
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn clean(bytes: &[u8], step: usize) -> String {
        let mut lines = MaskedLines::new(&["hunter2", "hunter2-longer", "top\nbottom-half"].map(String::from)).unwrap();
        bytes.chunks(step).map(|part| lines.push(Stream::Output, part)).collect::<String>() + &lines.finish()
    }

    #[test]
    fn output_reads_the_same_however_it_is_split() {
        let raw = "a\r\n10%\r20%\r\x1b[31mr\0ed\x1b[0m é hunter2-longer\nbottom-half\n\nend".as_bytes();
        for step in 1..raw.len() {
            assert_eq!(clean(raw, step), "a\n10%\n20%\nred é ***\n***\n\nend\n");
        }
    }

    #[test]
    fn wrapped_base64_and_hex_show_at_most_two_bytes_of_a_secret_at_any_offset() {
        use base64::{Engine, prelude::BASE64_STANDARD};
        for secret in ["Zq8xK2mV", "Zq8xK2mV7pLw4RtY", "ghp_A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"] {
            let mask = Mask::new(&[secret.into()]).unwrap();
            for offset in 0..120 {
                let raw = format!("{}{secret}{}", "0".repeat(offset), "1".repeat(offset % 2 * 150));
                let spaced: String = raw.bytes().map(|byte| format!(" {byte:02x}")).collect();
                for (encoded, width, bytes_per_line) in [
                    (BASE64_STANDARD.encode(&raw), 76, 57),
                    (BASE64_STANDARD.encode(&raw), 64, 48),
                    (hex::encode(&raw), 60, 30),
                    (hex::encode_upper(&raw), 60, 30),
                    (spaced, 48, 16),
                ] {
                    let mut lines = MaskedLines::with(mask.clone());
                    for (n, line) in encoded.as_bytes().chunks(width).enumerate() {
                        let (start, end) = (n * bytes_per_line, (n + 1) * bytes_per_line);
                        let held = end.min(offset + secret.len()).saturating_sub(start.max(offset));
                        let shown = lines.push(Stream::Output, &[line, b"\n"].concat());
                        if held == 0 {
                            assert_eq!(shown.as_bytes(), [line, b"\n"].concat());
                        } else if held > 2 || offset < start {
                            assert_eq!(shown.trim_matches([' ', '=', '\n']), "***", "{offset} {width} {secret}");
                        }
                    }
                }
            }
        }
    }

    #[test]
    fn the_end_of_a_secret_is_innocent_where_no_wrap_leads_to_it() {
        let text = format!("{}\n{}\n{}\n", hex::encode("ter2"), "0".repeat(60), hex::encode("ter2"));
        assert_eq!(clean(text.as_bytes(), 7), text);
    }

    #[test]
    fn an_added_value_is_masked_from_then_on_however_the_output_is_split() {
        let raw = "early-bird\n  \x1b[1m::add-mask::\x1b[0mearly-bird \r\nan early-bird hunter2\n\
            hunter2 ::add-mask::first%0Asecond%2550\nfirst, second%50, ZWFybHktYmlyZA==\n::add-mask::\n::add-mask::end";
        let masked = "early-bird\n  ::add-mask::***\nan *** ***\n*** ::add-mask::***\n***, ***, ***==\n::add-mask::\n\
            ::add-mask::***\n";
        for step in 1..raw.len() {
            assert_eq!(clean(raw.as_bytes(), step), masked);
        }
        assert_eq!(clean(masked.as_bytes(), 9), masked);
    }

    #[test]
    fn streams_share_their_secrets_and_not_their_unfinished_lines() {
        let mut lines = MaskedLines::new(&["hunter2".into()]).unwrap();
        let writes = [
            (Stream::Output, "::add-mask::added-later-on\nhun"),
            (Stream::Error, "note\nadded-"),
            (Stream::Output, "ter2\n"),
            (Stream::Error, "later-on"),
        ];
        let text = writes.map(|(stream, text)| lines.push(stream, text.as_bytes())).concat() + &lines.finish();
        assert_eq!(text, "::add-mask::***\nnote\n***\n***\n");
        assert_eq!(lines.note("bad added-later-on"), "bad ***");
        assert_eq!(lines.address("https://a.test/?k=added-later-on", &[]).unwrap(), "https://a.test/?k=***");
    }

    #[test]
    fn nothing_shows_after_a_value_that_passes_a_limit() {
        let values = |count: usize, length: usize| -> String {
            (0..count).map(|n| format!("{MARKER}Q{n:04}{}\n", "Q".repeat(length))).collect()
        };
        for raw in [values(5000, 0), values(1, MAX_VALUE_BYTES), values(1, 200_000), values(9, 8000)] {
            let mut lines = MaskedLines::new(&[]).unwrap();
            let raw = format!("before\n{raw}Q0000 after\nQ");
            let text: String = raw.as_bytes().chunks(4000).map(|part| lines.push(Stream::Output, part)).collect();
            assert!(text.starts_with("before\n") && text.ends_with("values.]\n") && !text.contains('Q'));
            assert_eq!(lines.push(Stream::Error, b"Q\n") + &lines.finish(), "");
            assert!(!lines.note("Q").contains('Q') && lines.address("https://a.test/Q", &[]).is_none());
        }
        let repeated = values(1, 0).repeat(5000) + "Q0000 after";
        assert!(clean(repeated.as_bytes(), 4000).ends_with("*** after\n"));
    }

    #[test]
    fn a_marker_counts_wherever_an_endless_line_is_cut() {
        for length in 2 * MAX_LINE - 30..2 * MAX_LINE + 5 {
            let mut lines = MaskedLines::new(&[]).unwrap();
            let mut text = lines.push(Stream::Output, ".".repeat(length).as_bytes());
            text.extend(b"::add-mask::QQQQQQQQ\nQQQQQQQQ\n".chunks(1).map(|byte| lines.push(Stream::Output, byte)));
            assert!(text.ends_with("***\n***\n") && !text.contains('Q'), "{length}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_added_value_shows_afterwards(values in prop::collection::vec("[A-Z]{4,9}", 1..5), step in 1..60usize) {
            let raw: String =
                (0..values.len()).map(|n| format!("{MARKER}{}\r\n<{}>\n", values[n], values[..=n].join(" "))).collect();
            prop_assert!(!clean(raw.as_bytes(), step).contains(char::is_uppercase));
        }

        #[test]
        fn any_bytes_become_short_printable_lines(bytes in prop::collection::vec(any::<u8>(), 0..600), step in 1..50usize) {
            let text = clean(&bytes, step);
            prop_assert!(text.is_empty() || text.ends_with('\n'));
            prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        }

        #[test]
        fn no_cut_of_an_endless_line_shows_a_secret(gap in 0..40usize, step in 500..9000usize) {
            let raw = format!("{}hunter2-longer", "é".repeat(gap)).repeat(40_000 / (gap + 7));
            let text = clean(raw.as_bytes(), step);
            prop_assert!(text.chars().all(|c| "é*\n".contains(c)));
            prop_assert!(text.lines().all(|line| line.len() < MAX_LINE));
            prop_assert_eq!(text.matches('é').count(), raw.matches('é').count());
        }
    }
}
