//! Who may do what. Each request names its [`Permission`] once, in `coordinator/requests.rs`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{AppId, AppPattern, Code, Error, Rest, Result, quote};

/// What a caller may do in general.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[non_exhaustive]
pub enum Role {
    Read,
    Publish,
    Alert,
    Admin,
}

impl TryFrom<String> for Role {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "read" => Ok(Self::Read),
            "publish" => Ok(Self::Publish),
            "alert" => Ok(Self::Alert),
            "admin" => Ok(Self::Admin),
            _ => Err(Error::invalid(format!(
                "{} is not known. Choose one of: read, publish, alert, admin",
                quote(&text)
            ))),
        }
    }
}

/// Someone on whose behalf a request is sent, with [`Coordinator::send_as`](crate::Coordinator::send_as).
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// Null for all apps.
    pub apps: Option<Vec<AppPattern>>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Read,
    Publish,
    Alert,
    /// Every role may.
    ReadAlerts,
    Admin,
}

impl Action {
    /// To publish or cancel. Doing that past a safeguard is for admins.
    pub fn publish(is_forced: bool) -> Self {
        if is_forced { Self::Admin } else { Self::Publish }
    }
}

/// Which apps a request can change or tell of.
pub(crate) enum Scope<'a> {
    /// Any, so a caller who is limited to some is refused.
    AllApps,
    /// It is narrowed to the caller's.
    OwnApps,
    App(&'a AppId),
    /// That deployment's app.
    Deployment(Uuid),
}

/// What a request needs.
pub struct Permission<'a>(pub(crate) Action, pub(crate) Scope<'a>);

impl Caller {
    /// One who may reach all apps.
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self { name: name.into(), role, apps: None, _rest: Rest }
    }

    /// `app_of` finds a deployment's app, and is called only for a caller who is limited to some.
    pub(crate) async fn check<F: Future<Output = Result<AppId>>>(
        &self,
        Permission(action, scope): Permission<'_>,
        app_of: impl FnOnce(Uuid) -> F,
    ) -> Result<()> {
        self.check_role(action)?;
        let Some(patterns) = &self.apps else { return Ok(()) };
        let covers = |app: &AppId| patterns.iter().any(|pattern| pattern.matches(app));
        let is_covered = match scope {
            Scope::AllApps => return Err(self.refusal("is limited to its apps. Use one without `apps`.")),
            Scope::OwnApps => true,
            Scope::App(app) => covers(app),
            Scope::Deployment(id) => covers(&app_of(id).await?),
        };
        is_covered.ok_or_else(|| self.refusal("does not cover this app. Use one whose `apps` do."))
    }

    fn check_role(&self, action: Action) -> Result<()> {
        let (enough, roles): (&[Role], _) = match action {
            Action::Read => (&[Role::Read, Role::Publish], "read, publish or admin"),
            Action::Publish => (&[Role::Publish], "publish or admin"),
            Action::Alert => (&[Role::Alert], "alert or admin"),
            Action::ReadAlerts => return Ok(()),
            Action::Admin => (&[], "admin"),
        };
        let is_enough = self.role == Role::Admin || enough.contains(&self.role);
        is_enough.ok_or_else(|| self.refusal(&format!("may not do this. Use one with the role {roles}.")))
    }

    fn refusal(&self, why: &str) -> Error {
        Error::new(Code::Forbidden, format!("The token {} {why}", self.name))
    }
}
