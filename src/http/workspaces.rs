//! Routes for workspaces.

use actix_web::{
    HttpResponse, delete, get, put,
    web::{Json, Path},
};
use serde::Deserialize;
use soloist_actors::{
    DeleteWorkspace, GetWorkspace, ListWorkspaces, Name, Page, Paging, PutWorkspace, SandboxId, Workspace,
    WorkspaceState,
};
use utoipa::ToSchema;

use super::{Answer, Body, Problem, Query, Routes, Session};

pub fn routes(config: &mut impl Routes) {
    config.service(put_workspace).service(get_workspace).service(delete_workspace).service(list_workspaces);
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WorkspaceBody {
    sandbox_id: SandboxId,
    state: WorkspaceState,
}

/// Create or replace a workspace
#[utoipa::path(
    params(("id" = Name, Path)),
    request_body = WorkspaceBody,
    responses((status = 200, body = Workspace, description = "The workspace")),
)]
#[put("/v1/workspaces/{id}")]
async fn put_workspace(session: Session, id: Path<Name>, body: Body<WorkspaceBody>) -> Answer<Workspace> {
    Ok(Json(session.send(PutWorkspace::new(id.into_inner(), body.0.sandbox_id, body.0.state)).await?))
}

/// Read a workspace
#[utoipa::path(
    params(("id" = Name, Path)),
    responses((status = 200, body = Workspace, description = "The workspace")),
)]
#[get("/v1/workspaces/{id}")]
async fn get_workspace(session: Session, id: Path<Name>) -> Answer<Workspace> {
    Ok(Json(session.send(GetWorkspace(id.into_inner())).await?))
}

/// Forget a workspace
#[utoipa::path(
    params(("id" = Name, Path)),
    responses((status = 204, description = "Forgotten. Its sandbox is not touched.")),
)]
#[delete("/v1/workspaces/{id}")]
async fn delete_workspace(session: Session, id: Path<Name>) -> Result<HttpResponse, Problem> {
    session.send(DeleteWorkspace(id.into_inner())).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List workspaces
#[utoipa::path(params(Paging), responses((status = 200, body = Page<Workspace>, description = "Workspaces, by id")))]
#[get("/v1/workspaces")]
async fn list_workspaces(session: Session, paging: Query<Paging>) -> Answer<Page<Workspace>> {
    Ok(Json(session.send(ListWorkspaces(paging.0)).await?))
}
