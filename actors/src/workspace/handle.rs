//! Answers the requests about workspaces.

use tokio::runtime::Handle;

use super::{DeleteWorkspace, GetWorkspace, ListWorkspaces, PutWorkspace, sql};
use crate::{
    store::{Batcher, Db, Wakeups},
    value::{Error, Name, Page, Result, Workspace},
};

pub(crate) struct Workspaces {
    db: Db,
    wakeups: Wakeups,
    puts: Batcher<sql::Puts>,
}

impl Workspaces {
    pub fn new(db: Db, wakeups: Wakeups, runtime: &Handle) -> Self {
        Self { puts: Batcher::start(sql::Puts(db.clone()), runtime), db, wakeups }
    }

    pub async fn put(&self, put: PutWorkspace, by: &str) -> Result<Workspace> {
        Ok(self.changed("workspace put", by, self.puts.call((put, by.to_owned())).await?))
    }

    fn changed(&self, act: &str, by: &str, workspace: Workspace) -> Workspace {
        tracing::info!(by, workspace = %workspace.id, "{act}");
        self.wakeups.wrote_events();
        workspace
    }

    pub async fn get(&self, GetWorkspace(id): GetWorkspace) -> Result<Workspace> {
        sql::get_workspace(&self.db, &id).await?.ok_or_else(|| unknown_workspace(&id))
    }

    pub async fn delete(&self, DeleteWorkspace(id): DeleteWorkspace, by: &str) -> Result<Workspace> {
        let deleted = sql::delete_workspace(&self.db, &id, by).await?.ok_or_else(|| unknown_workspace(&id))?;
        Ok(self.changed("workspace deleted", by, deleted))
    }

    pub async fn list(&self, ListWorkspaces(paging): ListWorkspaces) -> Result<Page<Workspace>> {
        let workspaces = sql::list_workspaces(&self.db, paging.position()?.as_ref(), paging.rows()?).await?;
        Ok(paging.page(workspaces, |workspace| workspace.id.to_string()))
    }
}

fn unknown_workspace(id: &Name) -> Error {
    Error::not_found(format!("There is no workspace {id}. Check the id, or create it first."))
}
