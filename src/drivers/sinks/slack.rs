//! Slack's incoming webhooks.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;
use soloist_actors::{EventNotification, Notification, Sink, SinkError};

use super::{Endpoint, fit};
use crate::config::Address;

/// With the title, under the 4,000 characters that Slack advises.
const MAX_MESSAGE: usize = 3400;
const MAX_TITLE: usize = 500;

pub struct Slack(Endpoint);

impl Slack {
    pub fn new(address: Address) -> Result<Self> {
        Endpoint::new(address).map(Self)
    }

    async fn post(&self, title: &str, message: &str) -> Result<String, SinkError> {
        let title = fit::text(title, MAX_TITLE, escaped_length);
        let text = format!("{title}\n{}", fit::text(message, MAX_MESSAGE, escaped_length));
        // These three are all that Slack wants escaped, and that defuses mentions and links too.
        let text = text.trim_end().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body = json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
        self.0.post(|request| request.json(&body)).await
    }
}

#[async_trait]
impl Sink for Slack {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        self.post(&notification.title(), &notification.message).await
    }

    async fn deliver_event(&self, notification: &EventNotification) -> Result<String, SinkError> {
        self.post(&notification.title(), &notification.message).await
    }

    /// Slack takes about one message a second, and says so with 429.
    fn concurrency(&self) -> usize {
        1
    }

    fn event_pace(&self) -> Duration {
        Duration::from_secs(1)
    }
}

fn escaped_length(character: char) -> usize {
    match character {
        '&' => "&amp;".len(),
        '<' | '>' => "&lt;".len(),
        _ => character.len_utf8(),
    }
}
