//! The forms in which common tools rewrite a secret.
//!
//! Tools disagree on which characters they escape, so escapes are undone in the text. Other forms are
//! searched for as they are.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use memchr::memchr;

/// Tools wrap base64 at any column, so it is searched for in pieces of this length.
const BASE64_PIECE: usize = 12;
/// A shorter piece would turn up by chance.
const SHORTEST_BASE64: usize = 6;
/// `\u0041` is the longest way to write one byte.
pub(super) const MOST_BYTES_FOR_ONE: usize = 6;

/// One line of a secret as forms send it, as shells and YAML quote it, and in hex.
pub(super) fn rewritten(line: &str) -> impl Iterator<Item = String> {
    let quoted = [r"'\''", r#"'"'"'"#, "''"].map(|quote| line.replace('\'', quote));
    quoted.into_iter().chain([line.replace(' ', "+"), hex::encode(line)])
}

/// Pieces of the secret's base64, in both alphabets, at each of the three places where it can begin in a group.
pub(super) fn base64_pieces(secret: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    for before in 0..3 {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        // The characters at both ends also hold bits of what stands around the secret.
        let own = &encoded[(before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6];
        if own.len() >= SHORTEST_BASE64 {
            let starts = (0..own.len()).step_by(BASE64_PIECE).map(|at| at.min(own.len().saturating_sub(BASE64_PIECE)));
            let standard = starts.map(|at| &own[at..own.len().min(at + BASE64_PIECE)]);
            pieces.extend(standard.flat_map(|piece| [piece.to_owned(), piece.replace('+', "-").replace('/', "_")]));
        }
    }
    pieces
}

pub(super) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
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
        [Self::new(text, b'%', percent), Self::new(text, b'\\', backslash)].into_iter().flatten()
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
        (!this.ends.is_empty()).then(|| {
            this.bytes.extend_from_slice(&text[done..]);
            this
        })
    }

    /// The place in the original of a place in `bytes`.
    pub fn original(&self, at: usize) -> usize {
        self.ends[..self.ends.partition_point(|(end, _)| *end <= at)]
            .last()
            .map_or(at, |(end, original)| original + at - end)
    }
}

fn number(text: &[u8], digits: usize, radix: u32) -> Option<u32> {
    text.get(..digits)?.iter().try_fold(0, |number, digit| Some(number * radix + char::from(*digit).to_digit(radix)?))
}

fn percent(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    bytes.push(number(text, 2, 16)? as u8);
    Some(2)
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
        [plain, ..] if plain.is_ascii_punctuation() || *plain == b' ' => (*plain, 1),
        _ => return None,
    };
    bytes.push(byte);
    Some(taken)
}
