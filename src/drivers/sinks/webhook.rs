//! A JSON POST, signed as Standard Webhooks describes.

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use serde::Serialize;
use sha2::Sha256;
use soloist_actors::{EventNotification, Notification, Sink, SinkError};

use super::{Endpoint, fit};
use crate::config::{Address, Secret};

/// Web frameworks commonly refuse a JSON body of more than 100 kB. An escaped subject takes up to 32 KiB of that.
const MAX_MESSAGE: usize = 32 * 1024;
const MAX_LABELS: usize = 32 * 1024;

pub struct Webhook {
    endpoint: Endpoint,
    signer: Option<Hmac<Sha256>>,
}

impl Webhook {
    pub fn new(address: Address, secret: Option<&Secret>) -> Result<Self> {
        let signer = |secret: &Secret| {
            let key = BASE64_STANDARD.decode(secret.expose().trim_prefix("whsec_")).ok();
            key.filter(|_| secret.expose().len() >= 32).and_then(|key| Hmac::new_from_slice(&key).ok()).ok_or_else(|| {
                anyhow!("secret must be whsec_ and the base64 of 24 or more bytes. `echo whsec_$(openssl rand -base64 32)` makes one.")
            })
        };
        Ok(Self { endpoint: Endpoint::new(address)?, signer: secret.map(signer).transpose()? })
    }

    async fn post(&self, id: String, sent_at: Timestamp, body: &(impl Serialize + Sync)) -> Result<String, SinkError> {
        let body = serde_json::to_vec(body).map_err(|error| SinkError::Permanent(error.to_string()))?;
        let now = sent_at.as_second();
        let signature = self.signer.clone().map(|mac| {
            let signed = mac.chain_update(format!("{id}.{now}.")).chain_update(&body).finalize();
            format!("v1,{}", BASE64_STANDARD.encode(signed.into_bytes()))
        });
        self.endpoint
            .post(|mut request| {
                if let Some(signature) = signature {
                    request = request.header(const { HeaderName::from_static("webhook-signature") }, signature);
                }
                request
                    .header(const { HeaderName::from_static("webhook-id") }, id)
                    .header(const { HeaderName::from_static("webhook-timestamp") }, now)
                    .header(CONTENT_TYPE, const { HeaderValue::from_static("application/json") })
                    .body(body)
            })
            .await
    }
}

#[async_trait]
impl Sink for Webhook {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        let mut shown = notification.clone();
        shown.message = fit::text(&shown.message, MAX_MESSAGE, fit::in_json);
        shown.labels = shown.labels.map(|labels| fit::labels(&labels, MAX_LABELS));
        self.post(notification.id.to_string(), notification.sent_at, &shown).await
    }

    /// Its id is the event's own, so a receiver can also use it as a cursor.
    async fn deliver_event(&self, notification: &EventNotification) -> Result<String, SinkError> {
        self.post(notification.event.id.to_string(), notification.sent_at, &notification.event).await
    }

    fn concurrency(&self) -> usize {
        128
    }
}
