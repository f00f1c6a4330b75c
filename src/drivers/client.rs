//! Outgoing HTTP: no redirects, bounded replies, and no URL in an error, since a URL can be a secret.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use reqwest::{
    ClientBuilder, RequestBuilder, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use serde::de::DeserializeOwned;
use soloist_actors::causes;

use crate::config::{Address, Secret};

pub fn builder(address: &Address) -> ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("soloist/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(5));
    if address.0.scheme() == "http" {
        builder = without_tls(builder);
    } else {
        builder = builder.tls_backend_native();
    }
    if address.is_loopback() { builder.no_proxy() } else { builder }
}

/// A client always has a TLS backend, and OpenSSL's loads the system's roots, which takes longer than a
/// whole command. So one for plain HTTP gets rustls with no roots, and never uses it.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, and no handshake is made with it")]
fn without_tls(builder: ClientBuilder) -> ClientBuilder {
    let _ = rustls::crypto::ring::default_provider().install_default();
    builder.tls_backend_rustls().tls_certs_only([])
}

pub fn secret_header(name: HeaderName, value: &str) -> Result<HeaderMap> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| anyhow!("the token or key holds a line break or the like. Remove it."))?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(name, value)]))
}

pub fn bearer(token: Option<&Secret>) -> Result<HeaderMap> {
    token.map_or(Ok(HeaderMap::new()), |token| secret_header(AUTHORIZATION, &format!("Bearer {}", token.expose())))
}

pub fn describe(error: reqwest::Error) -> String {
    causes(&error.without_url())
}

/// A reply, with no more of its body than was asked for.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub async fn fetch(request: RequestBuilder, limit: usize) -> Result<Reply, String> {
    let mut response = request.send().await.map_err(describe)?;
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(describe)?
    {
        body.extend_from_slice(&chunk);
    }
    if body.len() >= limit {
        // The last word may be part of a secret, which could no longer be masked.
        body.truncate(body.iter().rposition(|byte| b" \n\"".contains(byte)).unwrap_or(0));
    }
    Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

impl Reply {
    /// The status and the body. The coordinator shortens it, after it has masked secrets.
    pub fn summary(&self) -> String {
        format!("HTTP {} {}", self.status.as_u16(), String::from_utf8_lossy(&self.body).trim()).trim().to_owned()
    }

    /// The body of a successful reply.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, String> {
        if !self.status.is_success() {
            return Err(self.summary());
        }
        serde_json::from_slice(&self.body).map_err(|error| format!("the reply is not the expected JSON: {error}"))
    }

    /// Whether the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        self.status.is_server_error() || matches!(self.status.as_u16(), 408 | 425 | 429)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let value = self.header(RETRY_AFTER.as_str())?;
        // A date counts from the sender's own clock.
        let now =
            self.header("date").and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or_else(SystemTime::now);
        let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(now).ok();
        value.parse().ok().map(Duration::from_secs).or_else(until_date)
    }
}
