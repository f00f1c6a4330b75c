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
            toml::Value::String(text) if !text.trim().is_empty() => Ok(Self(text.trim().to_owned())),
            _ => Err(D::Error::custom("this must be text in quotes, and not empty")),
        }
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
