//! `workspace …`

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{Name, SandboxId, Workspace, WorkspaceState};

use super::{
    api::{ALL, Api, Limit},
    show,
};

const HEADER: [&str; 4] = ["WORKSPACE", "SANDBOX", "STATE", "UPDATED"];

#[derive(Subcommand)]
pub enum Command {
    /// Create or replace a workspace
    Put {
        id: Name,
        /// The provider's id of its sandbox
        #[arg(long)]
        sandbox: SandboxId,
        /// running, paused or gone
        #[arg(long, default_value = "running")]
        state: WorkspaceState,
    },
    /// Show a workspace
    Get { id: Name },
    /// List workspaces
    List(Limit),
    /// Forget a workspace; its sandbox is not touched
    Delete { id: Name },
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        let one = |workspace: &Workspace| show::table(HEADER, [row(workspace)].into_iter());
        match self {
            Self::Put { id, sandbox, state } => api.print(
                &api.write(
                    Method::PUT,
                    &["workspaces", id.as_str()],
                    &json!({ "sandbox_id": sandbox, "state": state }),
                )
                .await?,
                one,
            ),
            Self::Get { id } => api.print(&api.get(&["workspaces", id.as_str()]).await?, one),
            Self::List(limit) => api.print_table(&api.list(&["workspaces"], &ALL, limit.limit).await?, HEADER, row),
            Self::Delete { id } => {
                api.send(api.request(Method::DELETE, &["workspaces", id.as_str()])).await?;
                api.print(&json!({ "deleted": id }), |_| format!("Deleted {id}."))
            }
        }
    }
}

fn row(workspace: &Workspace) -> [String; 4] {
    [
        workspace.id.to_string(),
        workspace.sandbox_id.to_string(),
        workspace.state.as_str().into(),
        show::time(workspace.updated_at),
    ]
}
