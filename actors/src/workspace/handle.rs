//! Answers the requests about workspaces.

use tokio::runtime::Handle;

use super::{DeleteWorkspace, GetWorkspace, ListWorkspaces, PutWorkspace, Workspace, sql};
use crate::{
    store::{Batcher, Db},
    value::{Error, Name, Page, Result},
};

pub(crate) struct Workspaces {
    db: Db,
    puts: Batcher<sql::Puts>,
}

impl Workspaces {
    pub fn new(db: Db, runtime: &Handle) -> Self {
        Self { puts: Batcher::start(sql::Puts(db.clone()), runtime), db }
    }

    pub async fn put(&self, put: PutWorkspace) -> Result<Workspace> {
        Ok(self.puts.call(put).await?)
    }

    pub async fn get(&self, GetWorkspace(id): GetWorkspace) -> Result<Workspace> {
        sql::get_workspace(&self.db, &id).await?.ok_or_else(|| unknown_workspace(&id))
    }

    pub async fn delete(&self, DeleteWorkspace(id): DeleteWorkspace) -> Result<Workspace> {
        sql::delete_workspace(&self.db, &id).await?.ok_or_else(|| unknown_workspace(&id))
    }

    pub async fn list(&self, ListWorkspaces(paging): ListWorkspaces) -> Result<Page<Workspace>> {
        let workspaces = sql::list_workspaces(&self.db, paging.position()?.as_ref(), paging.rows()?).await?;
        Ok(paging.page(workspaces, |workspace| workspace.id.to_string()))
    }
}

fn unknown_workspace(id: &Name) -> Error {
    Error::not_found(format!("There is no workspace {id}. Check the id, or create it first."))
}
