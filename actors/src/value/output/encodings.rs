//! The forms in which common tools rewrite a secret.
//!
//! Tools disagree on which characters they escape, so escapes are undone in the text. Other forms are
//! searched for as they are.

use std::{ops::Range, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use memchr::memchr;
use regex::bytes::Regex;

/// Tools wrap base64 and hex at any column, so they are searched for in pieces of this length.
pub(super) const PIECE: usize = 12;
/// A shorter piece would turn up by chance.
const SHORTEST_BASE64: usize = 6;
/// Where `od`, `xxd -p`, `openssl` and `base64` wrap, not counting spaces. The narrowest is first.
pub(super) const WIDTHS: [usize; 4] = [32, 60, 64, 76];
/// With fewer of a secret's bytes than this, the end of a digest would match by chance.
const FEWEST_BYTES_IN_HEAD: usize = 3;
/// `\u0041` is the longest way to write one byte, and escaping it again at most triples it.
pub(super) const MOST_BYTES_FOR_ONE: usize = 18;

/// One line of a secret as forms send it, as shells and YAML quote it, and in hex.
pub(super) fn rewritten(line: &str) -> impl Iterator<Item = String> {
    let quoted = [r"'\''", r#"'"'"'"#, "''"].map(|quote| line.replace('\'', quote));
    quoted.into_iter().chain([line.replace(' ', "+"), hex::encode(line)])
}

/// A secret in base64 or hex.
pub(super) struct Encoded {
    text: String,
    bits_per_character: usize,
}

impl Encoded {
    pub fn all(secret: &str) -> Vec<Self> {
        let once: Vec<String> = base64_forms(secret).collect();
        // A Kubernetes pull secret is the base64 of a file that holds the base64 of a login.
        // A piece of that, or of hex, stands for only six bytes, and a URL's scheme alone is no secret.
        let telling =
            secret.split_once("://").filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_lowercase()));
        let telling = telling.map_or(secret, |(_, rest)| rest);
        let twice = base64_forms(telling).flat_map(|inner| Vec::from_iter(base64_forms(&inner)));
        let url_safe = once.iter().map(|text| text.replace('+', "-").replace('/', "_"));
        let base64 = once.iter().cloned().chain(url_safe).chain(twice).map(|text| Self { text, bits_per_character: 6 });
        let hex = [hex::encode(telling), hex::encode_upper(telling)].map(|text| Self { text, bits_per_character: 4 });
        base64.chain(hex.into_iter().filter(|_| telling.len() > FEWEST_BYTES_IN_HEAD)).collect()
    }

    /// They cover all of it, and the last one ends where it ends.
    pub fn pieces(&self) -> impl Iterator<Item = String> {
        let length = self.text.len();
        let starts = (0..length).step_by(PIECE).map(move |at| at.min(length.saturating_sub(PIECE)));
        starts.map(move |at| self.text[at..length.min(at + PIECE)].to_owned())
    }

    /// Its beginnings that are shorter than a piece, as a wrap leaves them at a line's end.
    pub fn heads(&self) -> impl Iterator<Item = Vec<u8>> {
        let lengths = FEWEST_BYTES_IN_HEAD * 8 / self.bits_per_character..self.text.len().min(PIECE);
        lengths.map(|length| self.text[..length].into())
    }
}

/// The secret's base64 at each of the three places where it can begin in a group.
fn base64_forms(secret: &str) -> impl Iterator<Item = String> {
    (0..3usize).filter_map(move |before| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        // The characters at both ends also hold bits of what stands around the secret.
        let own = encoded.get((before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6)?;
        (own.len() >= SHORTEST_BASE64).then(|| own.to_owned())
    })
}

/// The digits of hex are among these.
pub(super) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}

/// The whole word of base64 or hex that `part` stands in.
pub(super) fn word_around(text: &[u8], part: Range<usize>) -> Range<usize> {
    let before = text[..part.start].iter().rev().take_while(|byte| is_base64(byte)).count();
    part.start - before..part.end + text[part.end..].iter().take_while(|byte| is_base64(byte)).count()
}

/// A text with one kind of escape undone.
pub(super) struct Unescaped {
    pub bytes: Vec<u8>,
    /// The end of each escape, in `bytes` and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// One for each kind of escape that `text` holds.
    pub fn all(text: &[u8]) -> impl Iterator<Item = Self> {
        [Self::new(text, b'%', percent), Self::new(text, b'\\', backslash), Self::new(text, b'&', entity)]
            .into_iter()
            .flatten()
    }

    /// The text without the spaces between bytes in hex, if it has any.
    pub fn joined_hex(text: &[u8]) -> Option<Self> {
        // Dates hold short runs, so those count only as a whole line, such as the last one of `od`.
        static SPACED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m-u)[[:xdigit:]]{2}(?: [[:xdigit:]]{2}){3,}|^(?: [[:xdigit:]]{2}){2,3}$")
                .expect("the pattern is constant")
        });
        let (mut this, mut done) = (Self { bytes: Vec::new(), ends: Vec::new() }, 0);
        for space in SPACED.find_iter(text).flat_map(|run| run.range()).filter(|at| text[*at] == b' ') {
            this.bytes.extend_from_slice(&text[done..space]);
            done = space + 1;
            this.ends.push((this.bytes.len(), done));
        }
        this.with_rest(&text[done..])
    }

    fn with_rest(mut self, rest: &[u8]) -> Option<Self> {
        (!self.ends.is_empty()).then(|| {
            self.bytes.extend_from_slice(rest);
            self
        })
    }

    /// `read` takes what follows the mark, adds what it stands for, and tells how many bytes it took.
    fn new(text: &[u8], mark: u8, read: fn(&[u8], &mut Vec<u8>) -> Option<usize>) -> Option<Self> {
        let (mut this, mut done) = (Self { bytes: Vec::new(), ends: Vec::new() }, 0);
        while let Some(at) = memchr(mark, &text[done..]) {
            this.bytes.extend_from_slice(&text[done..done + at]);
            done += at + 1;
            match read(&text[done..], &mut this.bytes) {
                Some(taken) => {
                    done += taken;
                    this.ends.push((this.bytes.len(), done));
                }
                None => this.bytes.push(mark),
            }
        }
        this.with_rest(&text[done..])
    }

    /// The place in the original of a part of `bytes`.
    pub fn original(&self, part: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let escapes_before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= at)];
            escapes_before.last().map_or(at, |(end, original)| original + at - end)
        };
        place(part.start)..place(part.end)
    }
}

fn number(text: &[u8], digits: usize, radix: u32) -> Option<u32> {
    text.get(..digits)?.iter().try_fold(0, |number, digit| Some(number * radix + char::from(*digit).to_digit(radix)?))
}

fn percent(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    bytes.push(number(text, 2, 16)? as u8);
    Some(2)
}

/// The escapes of HTML and XML.
fn entity(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    // The longest name is that of the last character, `#x10FFFF`.
    let name = &text[..text.iter().take(9).position(|byte| *byte == b';')?];
    let character = match name {
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, digits.len(), 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, digits.len(), 10)?)?,
        _ => return None,
    };
    bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    Some(name.len() + 1)
}

/// The escapes of JSON and of shells.
fn backslash(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    let (byte, taken) = match text {
        [b'u', digits @ ..] => {
            let first = number(digits, 4, 16)? as u16;
            let second = digits[4..].strip_prefix(b"\\u").and_then(|digits| number(digits, 4, 16));
            let character = char::decode_utf16([first, second.unwrap_or(0) as u16]).next()?.ok()?;
            bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(6 * character.len_utf16() - 1);
        }
        [b'x', digits @ ..] => (number(digits, 2, 16)? as u8, 3),
        [b'0'..=b'3', ..] => (number(text, 3, 8)? as u8, 3),
        [b't', ..] => (b'\t', 1),
        [b'n', ..] => (b'\n', 1),
        [plain, ..] if plain.is_ascii_punctuation() || *plain == b' ' => (*plain, 1),
        _ => return None,
    };
    bytes.push(byte);
    Some(taken)
}
