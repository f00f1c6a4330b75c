//! Calls the server, and rides out a restart.

use std::{
    cell::Cell,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use reqwest::{Client, Method, RequestBuilder, Response, header::AUTHORIZATION};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use soloist_actors::{Backoff, Code, Health, Page, Paging};
use uuid::Uuid;

use super::{TRY_LATER, show};
use crate::{
    config::Address,
    drivers::client,
    http::{Problem, Purpose},
};

/// Longer than any wait that is asked of the server, and than a stream's keep-alive.
const SILENCE_LIMIT: Duration = Duration::from_secs(45);
const PATIENCE: Duration = Duration::from_secs(20);
pub const RETRY_PAUSE: Duration = Duration::from_millis(300);

pub struct Api {
    pub json: bool,
    address: Address,
    client: Client,
    /// Until the server has been reached once, a refused connection is more likely a wrong address.
    reached: Cell<bool>,
}

impl Api {
    pub fn new(url: &str, token: Option<&str>, json: bool) -> Result<Self> {
        // Only on this machine is it safe to guess: a token must not cross a network in the clear by accident.
        let on_loopback = || {
            Address::parse(&format!("http://{}", url.trim()))
                .ok()
                .filter(|it| it.0.host_str().is_some_and(Address::names_loopback))
        };
        let address = Address::parse(url).ok().or_else(on_loopback).ok_or_else(|| {
            anyhow!("The server's address (--url or SOLOIST_URL) is not a URL. Write it as https://HOST, or http://HOST:PORT without TLS.")
        })?;
        let mut builder = client::builder(&address).read_timeout(SILENCE_LIMIT);
        if let Some(token) = token.map(|token| token.trim_prefix('\u{feff}').trim()) {
            builder = builder.default_headers(client::secret_header(AUTHORIZATION, &format!("Bearer {token}"))?);
        }
        Ok(Self { json, address, client: builder.build()?, reached: Cell::new(false) })
    }

    /// A request for a path under `/v1`.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        // A POST needs a length to pass a proxy that speaks HTTP/1.0, and an empty body is sent without one.
        let body = if method == Method::POST { "{}" } else { "" };
        self.client.request(method, self.address.join(&[&["v1"], path].concat())).body(body)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(self.request(Method::GET, path)).await
    }

    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: &impl Serialize) -> Result<T> {
        self.call(self.request(method, path).json(body)).await
    }

    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let reply = self.send(request).await?.bytes().await.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&reply)
            .map_err(|error| anyhow!("The reply is not Soloist's: {error}. Check SOLOIST_URL."))
    }

    /// One attempt at a request under a deployment's lease.
    pub async fn under_lease<T: DeserializeOwned>(
        &self,
        id: Uuid,
        action: &str,
        body: &impl Serialize,
        limit: Duration,
    ) -> Result<T, Problem> {
        let request = self.request(Method::POST, &["deployments", &id.to_string(), action]).json(body).timeout(limit);
        self.attempt(request).await?.json().await.map_err(|error| self.unreachable(error))
    }

    /// Up to `limit` items of a list, over as many pages as that takes.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &impl Serialize,
        limit: u32,
    ) -> Result<Page<T>> {
        let mut all: Page<T> = Vec::new().into();
        loop {
            let paging = Paging {
                cursor: all.next.take(),
                limit: Some((limit - all.items.len() as u32).min(1000)),
                ..Paging::default()
            };
            let page: Page<T> = self.call(self.request(Method::GET, path).query(filter).query(&paging)).await?;
            all.items.extend(page.items);
            all.next = page.next;
            if all.next.is_none() || all.items.len() >= limit as usize {
                return Ok(all);
            }
        }
    }

    /// Repeats the request for a while if the server is unavailable. A refusal comes as a [`Problem`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            let problem =
                match self.attempt(request.try_clone().ok_or_else(|| anyhow!("The request cannot be made."))?).await {
                    Ok(response) => return Ok(response),
                    Err(problem) => problem,
                };
            if problem.status != 503 || !self.reached.get() || began.elapsed() > PATIENCE {
                return Err(problem.into());
            }
            failures += 1;
            tokio::time::sleep(Backoff::new(RETRY_PAUSE * 2, RETRY_PAUSE * 3).pause(failures)).await;
        }
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Response, Problem> {
        let result = request.send().await;
        self.reached.set(self.reached.get() || !result.as_ref().is_err_and(reqwest::Error::is_connect));
        let response = result.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(response.json().await.unwrap_or_else(|_| {
            let code = if status.is_server_error() { Code::Unavailable } else { Code::InvalidRequest };
            Problem::new(
                code,
                format!("Something other than Soloist answered {status}. Check SOLOIST_URL and the proxy."),
            )
        }))
    }

    /// Whether a request that ended in this error can have been carried out all the same.
    pub fn may_have_acted(&self, error: &anyhow::Error) -> bool {
        self.reached.get() && error.downcast_ref::<Problem>().is_none_or(|problem| problem.status == 503)
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        let (origin, cause) = (self.address.0.origin().ascii_serialization(), client::describe(error));
        let cause = cause.rsplit(": ").next().unwrap_or_default();
        Problem::new(
            Code::Unavailable,
            format!("Cannot reach {origin}: {cause}. Start `soloist serve`, or set SOLOIST_URL."),
        )
    }

    pub async fn ready(&self, purpose: Purpose) -> Result<ExitCode> {
        let request = self.client.get(self.address.join(&["readyz"])).query(&[("for", purpose)]);
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let is_ready = response.status().is_success();
        let health: Health = response.json().await.map_err(|error| self.unreachable(error))?;
        self.show(&health, |_| if is_ready { "ready" } else { "not ready" }.into())?;
        Ok(ExitCode::from(if is_ready { 0 } else { TRY_LATER }))
    }

    /// Prints a result, as JSON if that was asked for.
    pub fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> std::io::Result<()> {
        if self.json { show::json(value) } else { show::line(text(value)) }
    }

    /// The same, for a command that has succeeded.
    pub fn print<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<ExitCode> {
        self.show(value, text)?;
        Ok(ExitCode::SUCCESS)
    }

    pub fn print_table<T: Serialize, const N: usize>(
        &self,
        page: &Page<T>,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<ExitCode> {
        let code = self.print(page, |page| show::table(header, page.items.iter().map(row)))?;
        if page.next.is_some() && !self.json {
            show::note("There are more. Raise --limit to see them.");
        }
        Ok(code)
    }
}

/// A body without its fields that are null or false, since a replica of 0.1.0 refuses those that it does not know.
pub fn given(mut body: Value) -> Value {
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != false));
    body
}

/// Whether the server, or its database, is away for now.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Problem>().is_some_and(|problem| problem.status == 503)
}

/// How much of a list to print.
#[derive(clap::Args)]
pub struct Limit {
    /// The most rows to print
    #[arg(long, short = 'n', default_value_t = 50, value_parser = |text: &str| crate::wording::parse(text).map(std::num::NonZeroU32::get))]
    pub limit: u32,
}

/// No query beyond the paging.
pub const ALL: [(&str, &str); 0] = [];
