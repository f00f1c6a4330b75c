//! Cuts a stream of any bytes into whole, printable, masked lines.

use std::{borrow::Cow, sync::LazyLock};

use memchr::memrchr2;
use regex::Regex;

use super::{
    Mask,
    encodings::{WIDTHS, is_base64},
};

/// Longer lines are wrapped. The count includes the line feed.
pub(crate) const MAX_LINE: usize = 16 * 1024;

pub(crate) struct Lines {
    mask: Mask,
    partial: Vec<u8>,
    after_return: bool,
    /// The end of the last line, if that could be wrapped base64 or hex: a secret may go on in the next.
    before: String,
}

impl Lines {
    pub fn new(mask: Mask) -> Self {
        Self { mask, partial: Vec::new(), after_return: false, before: String::new() }
    }

    /// The lines that `bytes` completes, each ending in a line feed.
    pub fn push(&mut self, mut bytes: &[u8]) -> String {
        if let Some(last) = bytes.last()
            && std::mem::replace(&mut self.after_return, *last == b'\r')
        {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        self.partial.extend_from_slice(bytes);
        let end = match memrchr2(b'\n', b'\r', bytes) {
            Some(at) => self.partial.len() - bytes.len() + at + 1,
            None if self.partial.len() > 2 * MAX_LINE + self.mask.longest() => self.safe_cut(),
            None => return String::new(),
        };
        self.take(end)
    }

    /// The last line, if it had no end.
    pub fn finish(&mut self) -> String {
        self.take(self.partial.len())
    }

    /// Where an endless line can be cut without splitting a character or a secret.
    fn safe_cut(&self) -> usize {
        let limit = self.partial.len() - self.mask.longest() - 1;
        let cut = (limit - 3..=limit).rfind(|at| self.partial[*at] & 0xC0 != 0x80).unwrap_or(limit);
        match self.mask.spans(&self.partial).into_iter().find(|span| span.contains(&cut)) {
            Some(span) if span.start > 0 => span.start,
            // A word of base64 can be endless, and the next piece of a secret may have just begun.
            Some(span) if span.end == self.partial.len() => cut,
            Some(span) => span.end,
            None => cut,
        }
    }

    fn take(&mut self, end: usize) -> String {
        let raw = String::from_utf8_lossy(&self.partial[..end]);
        let plain = printable(&raw);
        let text = wrap(&self.mask.apply_after(&self.before, &plain));
        self.before = wrapped_end(&plain).into();
        self.partial.drain(..end);
        text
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
        let mut lines =
            Lines::new(Mask::new(&["hunter2".into(), "hunter2-longer".into(), "top\nbottom-half".into()]).unwrap());
        bytes.chunks(step).map(|part| lines.push(part)).collect::<String>() + &lines.finish()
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
                    let mut lines = Lines::new(mask.clone());
                    for (n, line) in encoded.as_bytes().chunks(width).enumerate() {
                        let (start, end) = (n * bytes_per_line, (n + 1) * bytes_per_line);
                        let held = end.min(offset + secret.len()).saturating_sub(start.max(offset));
                        let shown = lines.push(&[line, b"\n"].concat());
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

    proptest! {
        #![proptest_config(crate::seeded())]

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
