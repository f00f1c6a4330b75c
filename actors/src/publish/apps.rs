//! Reading, freezing and deleting apps.

use jiff::Timestamp;
use tokio::runtime::Handle;

use super::{announce_unfrozen, sql};
use crate::{
    access::Caller,
    store::{Batcher, Db, Wakeups},
    value::{
        App, AppId, AppPattern, Code, Deployment, Error, Hold, Page, Paging, Period, Reason, Rest, Result, Slug,
        UserName, caller_name, prose,
    },
};

pub(super) fn unknown_app(app: &AppId) -> Error {
    Error::not_found(format!("There is no app {app}. Check the id, or publish it first."))
}

pub(super) fn frozen_app(app: &AppId, hold: &Hold, advice: &str) -> Error {
    let reason = hold.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let until = hold.until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
    Error::new(
        Code::AppFrozen,
        format!(
            "{app} was frozen by {}{until}{reason}. {advice}",
            crate::value::who(&hold.by, hold.on_behalf_of.as_ref())
        ),
    )
}

/// Reads one app.
#[derive(Clone, Debug)]
pub struct GetApp(pub AppId);

/// Lists apps by id.
#[derive(Clone, Debug, Default)]
pub struct ListApps {
    /// The start of an id, or a whole slug.
    pub search: String,
    /// Only apps that fit one of these.
    pub among: Option<Vec<AppPattern>>,
    pub paging: Paging,
    #[doc(hidden)]
    pub _rest: Rest,
}

/// Lists an app's deployments, newest first.
#[derive(Clone, Debug)]
pub struct ListDeployments {
    pub app: AppId,
    pub paging: Paging,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl ListDeployments {
    pub fn new(app: AppId) -> Self {
        Self { app, paging: Paging::default(), _rest: Rest }
    }
}

/// Refuses new publishes of an app and holds back its queued ones. A running build goes on.
/// An app that does not exist yet is created.
#[derive(Clone, Debug)]
pub struct Freeze {
    pub app: AppId,
    pub by: String,
    pub on_behalf_of: Option<UserName>,
    pub reason: Option<Reason>,
    /// It ends after this time, or else at `until`. With neither it lasts until it is lifted.
    pub length: Option<Period>,
    pub until: Option<Timestamp>,
    /// Take the place of another freeze, which otherwise refuses this one.
    pub replace: bool,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl Freeze {
    pub fn new(app: AppId, by: impl Into<String>) -> Self {
        Self {
            app,
            by: by.into(),
            on_behalf_of: None,
            reason: None,
            length: None,
            until: None,
            replace: false,
            _rest: Rest,
        }
    }
}

/// Lifts a freeze.
#[derive(Clone, Debug)]
pub struct Unfreeze(pub AppId);

/// Sets the highest sequence that an app has accepted, as after a publish with a wrong one.
#[derive(Clone, Debug)]
pub struct ResetSequence {
    pub app: AppId,
    /// With none, any sequence is accepted next.
    pub sequence: Option<i64>,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl ResetSequence {
    pub fn new(app: AppId, sequence: Option<i64>) -> Self {
        Self { app, sequence, _rest: Rest }
    }
}

/// Forgets an app with its history, and frees its slug. The release itself is the platform's to remove.
#[derive(Clone, Debug)]
pub struct DeleteApp(pub AppId);

/// Answers the requests about apps.
pub(crate) struct Apps {
    db: Db,
    wakeups: Wakeups,
    reads: Batcher<sql::GetApps>,
}

impl Apps {
    pub fn new(db: Db, wakeups: Wakeups, runtime: &Handle) -> Self {
        Self { reads: Batcher::start(sql::GetApps(db.clone()), runtime), db, wakeups }
    }

    pub async fn get(&self, GetApp(app): GetApp) -> Result<App> {
        self.reads.call(app.clone()).await?.ok_or_else(|| unknown_app(&app))
    }

    /// Refuses a request by which `caller` would take a slug that is not for it. An app may always keep the one that it has.
    pub async fn check_slug(&self, caller: &Caller, app: &AppId, named: Option<&Slug>) -> Result<()> {
        let Err(refusal) = caller.check_slug(|| named.cloned().unwrap_or_else(|| app.default_slug())) else {
            return Ok(());
        };
        let present = Box::pin(self.reads.call(app.clone())).await?;
        present.is_some_and(|present| named.is_none_or(|named| *named == present.slug)).ok_or(refusal)
    }

    pub async fn list(&self, ListApps { search, among, paging, .. }: ListApps) -> Result<Page<App>> {
        let (after, search) = (paging.position()?, prose("search", search.trim(), 128)?);
        let apps = sql::list_apps(&self.db, after.as_ref(), search, among.as_deref(), paging.rows()?).await?;
        Ok(paging.page(apps, |app| app.app.to_string()))
    }

    pub async fn history(&self, ListDeployments { app, paging, .. }: ListDeployments) -> Result<Page<Deployment>> {
        let before = paging.position::<Timestamp>()?.map(|before| before.max(Timestamp::UNIX_EPOCH));
        let history = sql::history(&self.db, &app, before, paging.rows()?).await?;
        Ok(paging.page(history.ok_or_else(|| unknown_app(&app))?, |deployment| deployment.created_at.to_string()))
    }

    pub async fn freeze(&self, mut freeze: Freeze) -> Result<App> {
        freeze.by = caller_name(&freeze.by)?;
        freeze.length.map(|length| length.within("for", Period::secs(1), Period::days(3660))).transpose()?;
        freeze.until = freeze.until.map(|until| until.max(Timestamp::UNIX_EPOCH));
        if freeze.length.is_some() && freeze.until.is_some() {
            return Err(Error::invalid("A freeze has one end. Give either for or until."));
        }
        match sql::freeze(&self.db, &freeze).await? {
            sql::Frozen::Done { app } => Ok(app).inspect(|app| self.report("app frozen", &app.app, &freeze.by)),
            sql::Frozen::Another { app: App { app, frozen: Some(hold), .. } } => {
                Err(frozen_app(&app, &hold, "That freeze stays. To put yours in its place, add replace (--replace)."))
            }
            _ => Err(Error::invalid("until has passed. Name a time that is still to come.")),
        }
    }

    pub async fn unfreeze(&self, Unfreeze(app): Unfreeze, by: &str) -> Result<App> {
        let state = sql::unfreeze(&self.db, &app, by).await?;
        state.ok_or_else(|| unknown_app(&app)).inspect(|app| announce_unfrozen(&self.wakeups, app, by))
    }

    pub async fn reset_sequence(&self, ResetSequence { app, sequence, .. }: ResetSequence, by: &str) -> Result<App> {
        let state = sql::reset_sequence(&self.db, &app, sequence, by).await?;
        state.ok_or_else(|| unknown_app(&app)).inspect(|_| self.report("sequence reset", &app, by))
    }

    fn report(&self, act: &str, app: &AppId, by: &str) {
        tracing::info!(by, %app, "{act}");
        self.wakeups.wrote_events();
    }

    pub async fn delete(&self, DeleteApp(app): DeleteApp, by: &str) -> Result<()> {
        let state = sql::delete_app(&self.db, &app, by).await?.ok_or_else(|| unknown_app(&app))?;
        match (state.running, state.frozen) {
            (Some(Deployment { id, .. }), _) => {
                let advice = format!("Wait for deployment {id}, or cancel it, and then delete.");
                Err(Error::new(Code::AppBusy, format!("{app} is being published. {advice}")))
            }
            (None, Some(hold)) => Err(frozen_app(&app, &hold, "Unfreeze it, and then delete.")),
            (None, None) => {
                self.report("app deleted", &app, by);
                Ok(())
            }
        }
    }
}
