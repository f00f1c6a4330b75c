//! The HTTP orchestrator's protocol, as a [`BuildService`].

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use reqwest::{Client, Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use soloist_actors::{
    AppId, BuildEnd, BuildService, Deployment, Params, Remote, RemoteError, RemoteErrorKind, RemoteState, Revision,
    Slug,
};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::client::{self, Reply};
use crate::config::{Address, Secret};

const MAX_REPLY: usize = 64 << 20;
const CONNECTIONS: usize = 256;

pub struct HttpOrchestrator {
    address: Address,
    client: Client,
    connections: Semaphore,
}

#[derive(Serialize)]
struct Start<'a> {
    app: &'a AppId,
    slug: &'a Slug,
    revision: &'a Option<Revision>,
    params: &'a Params,
    fence: Option<i64>,
    by: &'a str,
    on_behalf_of: &'a Option<soloist_actors::UserName>,
    tenant: &'a str,
}

#[derive(Deserialize)]
struct State {
    status: Status,
    url: Option<String>,
    error: Option<String>,
    log: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Building,
    Succeeded,
    Failed,
    Cancelled,
}

impl HttpOrchestrator {
    pub fn remote(address: Address, token: Option<&Secret>, timeout: Duration) -> Result<Remote<Self>> {
        let client = client::builder(&address).default_headers(client::bearer(token)?).timeout(timeout).build()?;
        Ok(Remote::new(Self { address, client, connections: Semaphore::new(CONNECTIONS) }, timeout * 3))
    }

    fn request(&self, method: Method, id: Uuid) -> RequestBuilder {
        self.client.request(method, self.address.join(&["deployments", &id.to_string()]))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, RemoteError> {
        let _connection = self.connections.acquire().await;
        client::fetch(request, MAX_REPLY).await.map_err(|cause| RemoteError::new(RemoteErrorKind::Unavailable, cause))
    }
}

#[async_trait]
impl BuildService for HttpOrchestrator {
    async fn start(&self, deployment: &Deployment) -> Result<RemoteState, RemoteError> {
        let Deployment { id, app, slug, revision, params, fence, by, on_behalf_of, tenant, .. } = deployment;
        state(
            &self
                .send(self.request(Method::PUT, *id).json(&Start {
                    app,
                    slug,
                    revision,
                    params,
                    fence: *fence,
                    by,
                    on_behalf_of,
                    tenant,
                }))
                .await?,
        )
    }

    async fn read(&self, id: Uuid, log_after: u64) -> Result<RemoteState, RemoteError> {
        state(&self.send(self.request(Method::GET, id).query(&[("log_after", log_after)])).await?)
    }

    async fn stop(&self, id: Uuid) -> Result<Option<RemoteState>, RemoteError> {
        let reply = self.send(self.request(Method::DELETE, id)).await?;
        if reply.status.is_success() { Ok(state(&reply).ok()) } else { state(&reply).map(Some) }
    }
}

fn state(reply: &Reply) -> Result<RemoteState, RemoteError> {
    let State { status, url, error, log } = reply.json().map_err(|cause| {
        let kind = match reply.status.as_u16() {
            404 => RemoteErrorKind::NotFound,
            408 | 425 | 429 | 502..=504 => RemoteErrorKind::Unavailable,
            200..300 | 500..600 => RemoteErrorKind::Broken,
            _ => RemoteErrorKind::Refused,
        };
        RemoteError { retry_after: reply.retry_after(), ..RemoteError::new(kind, cause) }
    })?;
    let end = match status {
        Status::Building => None,
        Status::Succeeded => Some(BuildEnd::Succeeded { url }),
        Status::Failed => {
            Some(BuildEnd::Failed { error: error.unwrap_or_else(|| "The build failed. Its log has the cause.".into()) })
        }
        Status::Cancelled => Some(BuildEnd::Cancelled),
    };
    Ok(RemoteState { end, log, ..RemoteState::default() })
}
