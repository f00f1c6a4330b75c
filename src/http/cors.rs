//! Lets the pages of other origins read, with a token of their own. Cookies never count there.

use actix_cors::Cors;
use actix_web::{http::header, middleware::Condition};
use anyhow::{Result, anyhow};
use serde::Deserialize;
use url::Url;

/// A scheme, a host and a port. The host can start with `*.` for any name below it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(String);

impl TryFrom<String> for Origin {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        if text.trim() == "*" {
            return Ok(Self("*".into()));
        }
        let url = Url::parse(&text.trim().replacen("://*.", "://any-name.", 1)).ok();
        let origin = url
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/")
            .map(|url| url.origin().ascii_serialization());
        let origin = origin.filter(|origin| !origin.contains('*'));
        let origin = origin.ok_or_else(|| {
            anyhow!("write an origin with no path, such as https://app.example.com or https://*.example.com")
        })?;
        Ok(Self(if text.contains("://*.") { origin.replacen("any-name", "*", 1) } else { origin }))
    }
}

impl Origin {
    fn allows(&self, origin: &str) -> bool {
        self.0.split_once('*').map_or(self.0 == origin, |(start, end)| origin.strip_circumfix(start, end).is_some())
    }
}

pub fn middleware(origins: &[Origin]) -> Condition<Cors> {
    let allowed = origins.to_vec();
    let cors = Cors::default()
        .allowed_origin_fn(move |origin, _| {
            origin.to_str().is_ok_and(|origin| allowed.iter().any(|one| one.allows(origin)))
        })
        .allowed_methods(["GET", "HEAD"])
        .allowed_headers([
            header::AUTHORIZATION,
            header::CACHE_CONTROL,
            header::HeaderName::from_static("last-event-id"),
        ])
        .expose_headers([header::RETRY_AFTER])
        .max_age(600);
    Condition::new(!origins.is_empty(), cors)
}
