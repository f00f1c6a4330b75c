//! Kinds of value in the config file. An error about one never quotes a secret.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

/// Text that must not be printed. It has neither `Debug` nor `Display`.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) if holds_placeholder(&text) => Err(D::Error::custom(PLACEHOLDER)),
            toml::Value::String(text) if !text.trim().is_empty() => {
                Ok(Self(text.trim_prefix('\u{feff}').trim().to_owned()))
            }
            _ => Err(D::Error::custom("this must be text in quotes, and not empty")),
        }
    }
}

/// A secret for a command, which gets it byte for byte.
#[derive(Clone)]
pub struct Verbatim(pub String);

impl<'de> Deserialize<'de> for Verbatim {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)? {
            text if is_placeholder(text.trim()) => Err(D::Error::custom(PLACEHOLDER)),
            text if text.contains('\0') => {
                Err(D::Error::custom("a variable cannot hold a NUL character. Pass it as base64"))
            }
            text => Ok(Self(text)),
        }
    }
}

pub(super) const PLACEHOLDER: &str = "this is a placeholder, and Soloist expands none. Write the secret itself, or remove the key and \
    set it in the environment: SOLOIST_ and its path in capitals, such as SOLOIST_DATABASE_URL or SOLOIST_TOKENS_CI_SECRET";

/// How shells, CI systems, Kubernetes and templates refer to a variable.
const BRACKETS: [(&str, &str); 3] = [("${", "}"), ("$(", ")"), ("{{", "}}")];

/// A password can begin with `$`, so without brackets only a name in capitals counts.
fn is_placeholder(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
    };
    let is_words =
        |words: &str| !words.is_empty() && words.bytes().all(|b| b.is_ascii_alphabetic() || b" _-".contains(&b));
    BRACKETS.iter().any(|(open, close)| text.strip_circumfix(*open, *close).is_some())
        || text.strip_circumfix('<', '>').is_some_and(is_words)
        || text.strip_circumfix('%', '%').is_some_and(is_name)
        || text.strip_circumfix("__", "__").is_some_and(is_name)
        || ["$", "$env:", "env:"].iter().any(|mark| text.strip_prefix(mark).is_some_and(is_name))
}

/// Also as a part, such as the password in a URL.
fn holds_placeholder(text: &str) -> bool {
    let is_bracketed = |(open, close): &(&str, &str)| {
        let is_plain = |inner: &str| inner.bytes().all(|b| b.is_ascii_alphanumeric() || b" _-.:{/".contains(&b));
        text.split(open).skip(1).any(|rest| rest.split_once(close).is_some_and(|(inner, _)| is_plain(inner)))
    };
    let mut parts = text.split([':', '@', '/', '=', '&', '?']).filter(|_| text.contains("://"));
    is_placeholder(text.trim())
        || BRACKETS.iter().any(is_bracketed)
        || parts.any(|part| part.starts_with(['$', '<']) && is_placeholder(part))
}

/// For an optional key that templates often leave as "".
pub fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) if text.trim().is_empty() => Ok(None),
        value => Secret::deserialize(value).map(Some).map_err(|error| D::Error::custom(error.message())),
    }
}

/// An HTTP URL, which can itself be a secret.
#[derive(Clone)]
pub struct Address(pub Url);

impl Address {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("this is not an HTTP URL. Write it as https://HOST/PATH")
    }

    /// The URL with more path segments, each of them escaped.
    pub fn join(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    pub fn is_loopback(&self) -> bool {
        self.0.host_str().is_some_and(Self::names_loopback)
    }

    pub fn names_loopback(host: &str) -> bool {
        let ip = || host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || ip().is_ok_and(|ip| ip.is_loopback())
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Secret::deserialize(deserializer)?.expose()).map_err(D::Error::custom)
    }
}

/// A program and its arguments.
#[derive(Clone)]
pub struct Arguments(pub Vec<String>);

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let arguments = Vec::<String>::deserialize(deserializer).ok();
        arguments.filter(|list| list.first().is_some_and(|program| !program.is_empty())).map(Self).ok_or_else(|| {
            D::Error::custom(r#"this must be a list of a program and its arguments, such as ["./deploy.sh", "--fast"]"#)
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// One of an enum's names, in any letter case.
pub fn choice<'de, D: Deserializer<'de>, T: ValueEnum>(deserializer: D) -> Result<T, D::Error> {
    let text = String::deserialize(deserializer)?;
    T::from_str(text.trim(), true).map_err(|_| {
        let names =
            T::value_variants().iter().filter_map(T::to_possible_value).map(|value| value.get_name().to_owned());
        D::Error::custom(format!("{text:?} is not known. Choose one of: {}", names.collect::<Vec<_>>().join(", ")))
    })
}

pub fn socket_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer).unwrap_or_default();
    let address = text.trim().to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| D::Error::custom(r#"this must be an address and a port, such as "127.0.0.1:7654""#))
}
