//! Sinks. Each keeps users' text as text, and shortens what its receiver would refuse.

mod email;
mod fit;
mod pagerduty;
mod slack;
mod webhook;

use anyhow::Result;
use reqwest::{Client, RequestBuilder};
use soloist_actors::SinkError;

pub use self::{email::Email, pagerduty::PagerDuty, slack::Slack, webhook::Webhook};
use super::client;
use crate::config::Address;

/// A URL that takes alerts by POST.
struct Endpoint {
    address: Address,
    client: Client,
}

impl Endpoint {
    fn new(address: Address) -> Result<Self> {
        Ok(Self { client: client::builder(&address).build()?, address })
    }

    async fn post(&self, fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Result<String, SinkError> {
        let reply = client::fetch(fill(self.client.post(self.address.0.clone())), 64 * 1024)
            .await
            .map_err(SinkError::temporary)?;
        if reply.status.is_success() {
            Ok(reply.summary())
        } else if reply.is_temporary() {
            Err(match reply.retry_after() {
                Some(pause) => SinkError::retry_after(reply.summary(), pause),
                None => SinkError::temporary(reply.summary()),
            })
        } else {
            Err(SinkError::Permanent(reply.summary()))
        }
    }
}
