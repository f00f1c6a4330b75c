//! The SQL functions for workspaces.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Change, PutWorkspace};
use crate::{
    lease::LeaseKey,
    store::{Batch, Db, IfLocked, Stored, call, column, functions},
    value::{Name, Workspace, WorkspaceState},
};

pub(crate) const FUNCTIONS: &[&str] = functions!["workspaces"];

pub(super) struct Puts(pub Db);

impl Batch for Puts {
    /// With its caller's name.
    type Item = (PutWorkspace, String);
    type Reply = Workspace;

    async fn run(&self, puts: &[Self::Item], if_locked: IfLocked) -> Stored<Vec<Workspace>> {
        let rows = call!(self.0.if_locked(if_locked), put_workspaces(
            ids: column(puts, |(put, _)| put.id.as_str()),
            sandboxes: column(puts, |(put, _)| put.sandbox_id.as_str()),
            states: column(puts, |(put, _)| put.state.as_str()),
            bys: column(puts, |(_, by)| by.as_str()),
        ));
        let times = rows
            .0
            .iter()
            .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
            .collect::<Stored<HashMap<&str, Timestamp>>>()?;
        Ok(column(puts, |(put, _)| {
            let PutWorkspace { id, sandbox_id, state, .. } = put.clone();
            Workspace { updated_at: times[id.as_str()], id, sandbox_id, state }
        }))
    }
}

pub(super) async fn get_workspace(db: &Db, id: &Name) -> Stored<Option<Workspace>> {
    call!(db, get_workspace(id: id.as_str())).first()
}

pub(super) async fn delete_workspace(db: &Db, id: &Name, by: &str) -> Stored<Option<Workspace>> {
    call!(db, delete_workspace(id: id.as_str(), by)).first()
}

pub(super) async fn list_workspaces(db: &Db, after: Option<&Name>, rows: i64) -> Stored<Vec<Workspace>> {
    call!(db, list_workspaces(after: after.map_or("", Name::as_str), rows)).list()
}

pub(super) async fn clock(db: &Db) -> Stored<Timestamp> {
    call!(db, clock()).one()
}

/// Gives `each` the id, sandbox and state of the next running or paused workspaces. Tells the last id, if more may follow.
pub(super) async fn live_workspaces(
    db: &Db,
    after: &str,
    rows: usize,
    mut each: impl FnMut(&str, &str, WorkspaceState),
) -> Stored<Option<String>> {
    let row = call!(db, live_workspaces(after, rows: rows as i64)).row()?;
    let (ids, sandboxes): (Vec<&str>, Vec<&str>) = (row.try_get("ids")?, row.try_get("sandboxes")?);
    for ((id, sandbox), paused) in ids.iter().zip(sandboxes).zip(row.try_get::<_, Vec<bool>>("paused")?) {
        each(id, sandbox, if paused { WorkspaceState::Paused } else { WorkspaceState::Running });
    }
    Ok(ids.get(rows - 1).map(|last| (*last).to_owned()))
}

pub(super) async fn owners(db: &Db, sandboxes: &[&str]) -> Stored<Vec<Workspace>> {
    call!(db, owners(sandboxes)).list()
}

/// Gives the ids of the workspaces that it changed.
pub(super) async fn correct_workspaces(
    db: &Db,
    lease: LeaseKey,
    began: Timestamp,
    changes: &[Change],
) -> Stored<Vec<String>> {
    call!(db, correct_workspaces(
        run: lease.id, token: lease.token, began,
        ids: column(changes, |change| change.workspace.as_str()),
        sandboxes: column(changes, |change| change.sandbox_id.as_str()),
        states: column(changes, |change| change.to.as_str()),
    ))
    .list()
}
