//! The Docker Engine API: containers that bear a label.

use std::sync::Mutex;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use soloist_actors::{Sandbox, SandboxProvider, WorkspaceState};

use super::read;
use crate::{config::Address, drivers::client};

pub struct Docker {
    address: Address,
    client: Client,
    filters: String,
    /// No fixed API version fits every engine, so each listing asks for the engine's own.
    version: Mutex<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Container<S> {
    id: String,
    state: S,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Details {
    status: String,
}

/// A stopped container keeps its files and can start again, so it counts as paused.
fn state_of(status: &str) -> Option<WorkspaceState> {
    match status {
        "running" => Some(WorkspaceState::Running),
        "paused" | "exited" => Some(WorkspaceState::Paused),
        "dead" => Some(WorkspaceState::Gone),
        _ => None,
    }
}

impl Docker {
    pub fn new(url: &str, label: &str) -> Result<Self> {
        let socket = url.strip_prefix("unix://");
        let address =
            Address::parse(&socket.map_or_else(|| url.replacen("tcp://", "http://", 1), |_| "http://localhost".into()))
                .map_err(|_| anyhow!("url must be unix:///PATH/TO/SOCKET or http://HOST:PORT."))?;
        let builder = client::builder(&address);
        let client = if let Some(socket) = socket { builder.unix_socket(socket) } else { builder }.build()?;
        Ok(Self {
            address,
            client,
            filters: serde_json::json!({ "label": [label.trim()] }).to_string(),
            version: Mutex::default(),
        })
    }
}

#[async_trait]
impl SandboxProvider for Docker {
    async fn list(&self) -> Result<Vec<Sandbox>, String> {
        let ping = read(|| self.client.get(self.address.join(&["_ping"]))).await?;
        let version =
            format!("v{}", ping.header("api-version").ok_or("this is no Docker engine: it names no API version")?);
        let (url, query) =
            (self.address.join(&[&version, "containers", "json"]), [("all", "true"), ("filters", &self.filters)]);
        *self.version.lock().map_err(|error| error.to_string())? = version;
        let containers: Vec<Container<String>> = read(|| self.client.get(url.clone()).query(&query)).await?.json()?;
        Ok(containers.into_iter().map(|container| Sandbox::new(container.id, state_of(&container.state))).collect())
    }

    async fn get(&self, id: &str) -> Result<Option<WorkspaceState>, String> {
        let url =
            self.address.join(&[&self.version.lock().map_err(|error| error.to_string())?, "containers", id, "json"]);
        let reply = read(|| self.client.get(url.clone())).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(Some(WorkspaceState::Gone));
        }
        Ok(state_of(&reply.json::<Container<Details>>()?.state.status))
    }
}
