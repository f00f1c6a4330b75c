//! Reading, freezing and deleting apps.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AppId, AppPattern, Deployment, Slug};
use crate::{
    Code, Error, Page, Paging, Reason,
    availability::Stored,
    batch::{Batch, column},
    hint::Hint,
    postgres::Db,
    postgres::IfLocked,
    request::request,
    text::{line, prose},
};

/// An app and the deployments that matter now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct App {
    pub app: AppId,
    pub slug: Slug,
    /// The latest successful deployment.
    pub live: Option<Deployment>,
    /// The holder: building, or waiting for room.
    pub running: Option<Deployment>,
    /// The successor.
    pub queued: Option<Deployment>,
    pub frozen: Option<Hold>,
}

/// Who froze an app or paused a job, and why.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub by: String,
    pub reason: Option<Reason>,
    pub at: Timestamp,
}

pub(super) fn unknown_app(app: &AppId) -> Error {
    Error::not_found(format!("There is no app {app}. Check the id, or publish it first."))
}

pub(super) fn frozen_app(app: &AppId, hold: &Hold) -> Error {
    let reason = hold.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    Error::new(
        Code::AppFrozen,
        format!("{app} was frozen by {}{reason}. Try again when it has been unfrozen.", hold.by),
    )
}

/// Reads one app.
#[derive(Clone, Debug)]
pub struct GetApp(pub AppId);

request!(GetApp => App, |self, core| {
    core.publishers.reads.call(self.0.clone()).await?.ok_or_else(|| unknown_app(&self.0))
});

pub(super) struct Reads(pub Db);

impl Batch for Reads {
    type Item = AppId;
    type Reply = Option<App>;

    async fn run(&self, ids: &[AppId], if_locked: IfLocked) -> Stored<Vec<Option<App>>> {
        let apps: Vec<App> = self.0.if_locked(if_locked).list("get_apps", &[&column(ids, AppId::as_str)]).await?;
        Ok(column(ids, |id| apps.iter().find(|app| app.app == *id).cloned()))
    }
}

/// Lists apps by id.
#[derive(Clone, Debug, Default)]
pub struct ListApps {
    /// The start of an id, or a whole slug.
    pub search: String,
    /// Only apps that fit one of these.
    pub among: Option<Vec<AppPattern>>,
    pub paging: Paging,
}

request!(ListApps => Page<App>, |self, core| {
    let after = self.paging.position::<AppId>()?;
    let patterns = self.among.as_ref().map_or_else(|| vec!["*"], |among| column(among, AppPattern::as_str));
    let apps = core.shared.db.list("list_apps", &[
        &after.as_ref().map_or("", AppId::as_str),
        &prose("search", self.search.trim(), 128)?,
        &column(&patterns, |pattern| pattern.replace('_', "\\_").replace('*', "%")),
        &column(&patterns, |pattern| pattern.split('*').next()),
        &self.paging.rows()?,
    ]).await?;
    Ok(self.paging.page(apps, |app: &App| app.app.to_string()))
});

/// Lists an app's deployments, newest first.
#[derive(Clone, Debug)]
pub struct ListDeployments {
    pub app: AppId,
    pub paging: Paging,
}

request!(ListDeployments => Page<Deployment>, |self, core| {
    let before = self.paging.position::<Timestamp>()?.map(|before| before.max(Timestamp::UNIX_EPOCH));
    let history = core.shared.db.first("history", &[&self.app.as_str(), &before, &self.paging.rows()?]).await?;
    Ok(self.paging.page(history.ok_or_else(|| unknown_app(&self.app))?, |d: &Deployment| d.created_at.to_string()))
});

/// Refuses new publishes of an app and holds back its queued ones. A running build goes on.
#[derive(Clone, Debug)]
pub struct Freeze {
    pub app: AppId,
    pub by: String,
    pub reason: Option<Reason>,
}

request!(Freeze => App, |self, core| {
    let (by, reason) = (line("caller's name", &self.by, 256)?, self.reason.as_ref().map(Reason::as_str));
    core.shared.db.first("freeze", &[&self.app.as_str(), &by, &reason]).await?.ok_or_else(|| unknown_app(&self.app))
});

/// Lifts a freeze.
#[derive(Clone, Debug)]
pub struct Unfreeze(pub AppId);

request!(Unfreeze => App, |self, core| {
    let app = core.shared.db.first("freeze", &[&self.0.as_str(), &None::<&str>, &None::<&str>]).await?;
    core.shared.hints.send(Hint::Dispatch);
    app.ok_or_else(|| unknown_app(&self.0))
});

/// Forgets an app with its history, and frees its slug. The release itself is the platform's to remove.
#[derive(Clone, Debug)]
pub struct DeleteApp(pub AppId);

request!(DeleteApp => (), |self, core| {
    let app: App = core.shared.db.patient().first("delete_app", &[&self.0.as_str()]).await?.ok_or_else(|| unknown_app(&self.0))?;
    match (app.running, app.frozen) {
        (Some(running), _) => Err(Error::new(
            Code::AppBusy,
            format!("{} is being published. Wait for deployment {}, or cancel it, and then delete.", self.0, running.id),
        )),
        (None, Some(hold)) => Err(frozen_app(&self.0, &hold)),
        (None, None) => Ok(()),
    }
});
