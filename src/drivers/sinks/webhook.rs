//! A JSON POST, signed as Standard Webhooks describes.

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use soloist_actors::{Notification, Sink, SinkError};
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};

use super::Endpoint;
use crate::config::{Address, Secret};

/// Web frameworks commonly refuse a JSON body of more than 100 kB.
const MAX_MESSAGE: usize = 32 * 1024;

pub struct Webhook {
    endpoint: Endpoint,
    signer: Option<standardwebhooks::Webhook>,
}

impl Webhook {
    pub fn new(address: Address, secret: Option<&Secret>) -> Result<Self> {
        let signer = |secret: &Secret| {
            standardwebhooks::Webhook::new(secret.expose()).ok().filter(|_| secret.expose().len() >= 32).ok_or_else(|| {
                anyhow!("secret must be whsec_ and the base64 of 24 or more bytes. `echo whsec_$(openssl rand -base64 32)` makes one.")
            })
        };
        Ok(Self { endpoint: Endpoint::new(address)?, signer: secret.map(signer).transpose()? })
    }
}

#[async_trait]
impl Sink for Webhook {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        let permanent = |error: &dyn std::error::Error| SinkError::Permanent(error.to_string());
        let shown = Notification {
            message: soloist_actors::shorten(&notification.message, MAX_MESSAGE),
            ..notification.clone()
        };
        let body = serde_json::to_vec(&shown).map_err(|error| permanent(&error))?;
        let (id, now) = (notification.id.to_string(), jiff::Timestamp::now().as_second());
        let signature = self
            .signer
            .as_ref()
            .map(|signer| signer.sign(&id, now, &body))
            .transpose()
            .map_err(|error| permanent(&error))?;
        self.endpoint
            .post(|mut request| {
                if let Some(signature) = signature {
                    request = request.header(HEADER_WEBHOOK_SIGNATURE, signature);
                }
                request
                    .header(HEADER_WEBHOOK_ID, id)
                    .header(HEADER_WEBHOOK_TIMESTAMP, now)
                    .header(CONTENT_TYPE, "application/json")
                    .body(body)
            })
            .await
    }

    fn concurrency(&self) -> usize {
        128
    }
}
