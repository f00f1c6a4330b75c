//! The platform's record of which sandbox each workspace has, and in what state.

use std::{collections::HashMap, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Name, Page, Paging, Result,
    availability::Stored,
    batch::{Batch, column},
    postgres::Db,
    postgres::IfLocked,
    request::request,
    text::{identifier, quote, text_type},
};

text_type!(
    /// The provider's id of a sandbox.
    SandboxId,
    |text| identifier("sandbox id", text)
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum WorkspaceState {
    Running,
    Paused,
    Gone,
}

impl WorkspaceState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Gone => "gone",
        }
    }
}

impl FromStr for WorkspaceState {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Running, Self::Paused, Self::Gone]
            .into_iter()
            .find(|state| state.as_str().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::invalid(format!("{} is not a state. Use running, paused or gone.", quote(text))))
    }
}

impl TryFrom<String> for WorkspaceState {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Workspace {
    pub id: Name,
    pub sandbox_id: SandboxId,
    pub state: WorkspaceState,
    pub updated_at: Timestamp,
}

fn unknown_workspace(id: &Name) -> Error {
    Error::not_found(format!("There is no workspace {id}. Check the id, or create it first."))
}

/// Creates or replaces a workspace.
#[derive(Clone, Debug)]
pub struct PutWorkspace {
    pub id: Name,
    pub sandbox_id: SandboxId,
    pub state: WorkspaceState,
}

request!(PutWorkspace => Workspace, |self, core| Ok(core.jobs.puts.call(self).await?));

pub(super) struct Puts(pub Db);

impl Batch for Puts {
    type Item = PutWorkspace;
    type Reply = Workspace;

    async fn run(&self, puts: &[PutWorkspace], if_locked: IfLocked) -> Stored<Vec<Workspace>> {
        let ids = column(puts, |put| put.id.as_str());
        let (sandboxes, states) = (column(puts, |put| put.sandbox_id.as_str()), column(puts, |put| put.state.as_str()));
        let rows = self.0.if_locked(if_locked).call("put_workspaces", &[&ids, &sandboxes, &states]).await?;
        let times = rows
            .iter()
            .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
            .collect::<Stored<HashMap<&str, Timestamp>>>()?;
        Ok(column(puts, |put| {
            let PutWorkspace { id, sandbox_id, state } = put.clone();
            Workspace { updated_at: times[id.as_str()], id, sandbox_id, state }
        }))
    }
}

/// Reads one workspace.
#[derive(Clone, Debug)]
pub struct GetWorkspace(pub Name);

request!(GetWorkspace => Workspace, |self, core| {
    core.shared.db.first("get_workspace", &[&self.0.as_str()]).await?.ok_or_else(|| unknown_workspace(&self.0))
});

/// Forgets a workspace. Its sandbox is not touched.
#[derive(Clone, Debug)]
pub struct DeleteWorkspace(pub Name);

request!(DeleteWorkspace => Workspace, |self, core| {
    core.shared.db.first("delete_workspace", &[&self.0.as_str()]).await?.ok_or_else(|| unknown_workspace(&self.0))
});

/// Lists workspaces by id.
#[derive(Clone, Debug, Default)]
pub struct ListWorkspaces(pub Paging);

request!(ListWorkspaces => Page<Workspace>, |self, core| {
    let after = self.0.position::<Name>()?;
    let workspaces = core.shared.db.list("list_workspaces", &[&after.as_ref().map_or("", Name::as_str), &self.0.rows()?]).await?;
    Ok(self.0.page(workspaces, |workspace: &Workspace| workspace.id.to_string()))
});
