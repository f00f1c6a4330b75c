//! E2B's sandbox API.

use std::collections::HashSet;

use anyhow::Result;
use async_trait::async_trait;
use reqwest::{Client, StatusCode, header::HeaderName};
use serde::Deserialize;
use soloist_actors::{Sandbox, SandboxProvider, WorkspaceState};

use super::read;
use crate::{
    config::{Address, Secret},
    drivers::client,
};

pub struct E2b {
    address: Address,
    client: Client,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "sandboxID")]
    id: String,
    state: Option<String>,
}

impl From<Listed> for Sandbox {
    fn from(listed: Listed) -> Self {
        let state = match listed.state.as_deref() {
            Some("running") => Some(WorkspaceState::Running),
            Some("paused") => Some(WorkspaceState::Paused),
            _ => None,
        };
        Self::new(listed.id, state)
    }
}

impl E2b {
    pub fn new(address: Address, api_key: &Secret) -> Result<Self> {
        let key = client::secret_header(HeaderName::from_static("x-api-key"), api_key.expose())?;
        Ok(Self { client: client::builder(&address).default_headers(key).build()?, address })
    }
}

#[async_trait]
impl SandboxProvider for E2b {
    async fn list(&self) -> Result<Vec<Sandbox>, String> {
        let (mut sandboxes, mut tokens, mut token) = (Vec::new(), HashSet::new(), None::<String>);
        loop {
            let query = [("limit", Some("100")), ("nextToken", token.as_deref())];
            let reply = read(|| self.client.get(self.address.join(&["v2", "sandboxes"])).query(&query)).await?;
            sandboxes.extend(reply.json::<Vec<Listed>>()?.into_iter().map(Sandbox::from));
            match reply.header("x-next-token") {
                None => return Ok(sandboxes),
                Some(next) if tokens.insert(next.to_owned()) => token = Some(next.to_owned()),
                Some(_) => return Err("the provider gave the same page twice".into()),
            }
        }
    }

    async fn get(&self, id: &str) -> Result<Option<WorkspaceState>, String> {
        let reply = read(|| self.client.get(self.address.join(&["sandboxes", id]))).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(Some(WorkspaceState::Gone));
        }
        Ok(Sandbox::from(reply.json::<Listed>()?).state)
    }
}
