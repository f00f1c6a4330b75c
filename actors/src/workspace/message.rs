//! The requests about workspaces.

use crate::value::{Name, Paging, Rest, SandboxId, WorkspaceState};

/// Creates or replaces a workspace.
#[derive(Clone, Debug)]
pub struct PutWorkspace {
    pub id: Name,
    pub sandbox_id: SandboxId,
    pub state: WorkspaceState,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl PutWorkspace {
    pub fn new(id: Name, sandbox_id: SandboxId, state: WorkspaceState) -> Self {
        Self { id, sandbox_id, state, _rest: Rest }
    }
}

/// Reads one workspace.
#[derive(Clone, Debug)]
pub struct GetWorkspace(pub Name);

/// Forgets a workspace. Its sandbox is not touched.
#[derive(Clone, Debug)]
pub struct DeleteWorkspace(pub Name);

/// Lists workspaces by id.
#[derive(Clone, Debug, Default)]
pub struct ListWorkspaces(pub Paging);
