//! Validated text. Each kind is parsed once, at the edge.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result};

/// For text that was checked before it was stored, or that this crate wrote.
pub(crate) trait Trusted {
    fn trusted(text: String) -> Self;
}

/// Declares a string type that only `$parse` can make.
macro_rules! text_type {
    ($(#[$meta:meta])* $name:ident, $parse:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl $crate::value::Trusted for $name {
            fn trusted(text: String) -> Self {
                Self(text)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::Error;
            fn from_str(text: &str) -> $crate::value::Result<Self> {
                let parse: fn(&str) -> $crate::value::Result<String> = $parse;
                parse(text).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::value::Error;
            fn try_from(text: String) -> $crate::value::Result<Self> {
                text.parse()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
pub(crate) use text_type;

text_type!(
    /// The name of a job, a sink, a token or a workspace.
    Name,
    |text| identifier("name", text)
);

text_type!(
    /// Why something was frozen or paused.
    Reason,
    |text| line("reason", text, 1024)
);

/// Text that is safe in a URL path, a file name and a Redis key.
pub(crate) fn identifier(what: &str, text: &str) -> Result<String> {
    let text = text.trim();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if text.len() <= 128 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.bytes().all(allowed) {
        return Ok(text.to_owned());
    }
    Err(Error::invalid(format!(
        "{} is not a valid {what}. Use 1 to 128 letters, digits, '.', '_' or '-', starting with a letter or digit.",
        quote(text)
    )))
}

/// One non-empty line.
pub(crate) fn line(what: &str, text: &str, limit: usize) -> Result<String> {
    let text = text.trim();
    if text.is_empty() {
        return Err(Error::invalid(format!("The {what} is empty. Give it a value.")));
    }
    if text.contains(char::is_control) {
        return Err(Error::invalid(format!("The {what} holds a line break or another control character. Remove it.")));
    }
    prose(what, text, limit).map(str::to_owned)
}

/// Any text that PostgreSQL can store.
pub(crate) fn prose<'a>(what: &str, text: &'a str, limit: usize) -> Result<&'a str> {
    if text.len() > limit {
        return Err(Error::invalid(format!("The {what} has {} bytes. Shorten it to {limit} or fewer.", text.len())));
    }
    if text.contains('\0') {
        return Err(Error::invalid(format!("The {what} holds a NUL character. Remove it.")));
    }
    Ok(text)
}

/// Cuts `text` to at most `limit` bytes, marking the cut with an ellipsis.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))])
}

/// A caller's bad value, made fit to stand in an error message.
pub(crate) fn quote(text: &str) -> String {
    format!("{:?}", shorten(text, 80))
}

/// A fixed-size name for several texts. Each is preceded by its length, so no two lists collide by shifting.
pub(crate) fn digest(parts: &[&str]) -> uuid::Uuid {
    use sha2::Digest;
    let mut hash = sha2::Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let hash = hash.finalize();
    uuid::Uuid::from_bytes(std::array::from_fn(|at| hash[at]))
}

/// Who froze an app or paused a job, and why.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Hold {
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub on_behalf_of: Option<super::UserName>,
    pub reason: Option<Reason>,
    pub at: Timestamp,
    /// When a freeze ends by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub until: Option<Timestamp>,
}

/// Checks the name that is recorded as `by`.
pub(crate) fn caller_name(by: &str) -> Result<String> {
    line("caller's name", by, 256)
}

/// Patterns with `*` for any text, as SQL takes them.
pub(crate) struct Like<'a> {
    pub patterns: Vec<String>,
    /// The start that every match of each pattern has.
    pub stems: Vec<&'a str>,
}

impl<'a> FromIterator<&'a str> for Like<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let one = |text: &'a str| (text.replace('_', "\\_").replace('*', "%"), text.split('*').next().unwrap_or(text));
        let (patterns, stems) = all.into_iter().map(one).unzip();
        Self { patterns, stems }
    }
}

impl<'a> Like<'a> {
    pub fn unless_empty(all: impl Iterator<Item = &'a str>) -> Option<Self> {
        Some(Self::from_iter(all)).filter(|like| !like.patterns.is_empty())
    }

    pub fn columns(like: Option<Self>) -> (Option<Vec<String>>, Option<Vec<&'a str>>) {
        like.map(|like| (like.patterns, like.stems)).unzip()
    }
}
