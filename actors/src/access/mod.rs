//! Who may do what. Each request names its [`Permission`] once, in `coordinator/requests.rs`.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{AppId, AppPattern, Code, Error, Rest, Result, Role, Slug, SlugPattern, Tenant};

const MAX_PATTERNS: usize = 1000;

/// Someone in whose name a request is sent, with [`Coordinator::send_as`](crate::Coordinator::send_as).
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// Null for all apps.
    pub apps: Option<Vec<AppPattern>>,
    /// The slugs that it may take. Null for those that follow from `apps`.
    pub slugs: Option<Vec<SlugPattern>>,
    /// Its publishes count against this tenant, whichever they name.
    pub tenant: Option<Tenant>,
    /// The id of its token, if that was made at run time.
    pub token: Option<Uuid>,
    pub expires_at: Option<Timestamp>,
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
        Self {
            name: name.into(),
            role,
            apps: None,
            slugs: None,
            tenant: None,
            token: None,
            expires_at: None,
            _rest: Rest,
        }
    }

    /// Refuses limits that make no sense, naming the field.
    pub fn validate(&self) -> Result<()> {
        if self.apps.as_ref().is_some_and(|apps| apps.is_empty() || self.role == Role::Alert) {
            return Err(Error::invalid(
                "apps: list at least one pattern, for the role read, publish or admin. Or remove the key.",
            ));
        }
        if self.apps.as_ref().map(Vec::len).max(self.slugs.as_ref().map(Vec::len)) > Some(MAX_PATTERNS) {
            return Err(Error::invalid(format!(
                "apps, slugs: each may have {MAX_PATTERNS} patterns. Use * for any text."
            )));
        }
        Ok(())
    }

    /// None for any.
    fn slug_patterns(&self) -> Option<Vec<SlugPattern>> {
        self.slugs.clone().or_else(|| Some(self.apps.as_ref()?.iter().map(AppPattern::slugs).collect()))
    }

    /// `slug` is made only for a caller who is limited.
    pub(crate) fn check_slug(&self, slug: impl FnOnce() -> Slug) -> Result<()> {
        let Some((patterns, slug)) = self.slug_patterns().map(|patterns| (patterns, slug())) else { return Ok(()) };
        patterns.iter().any(|pattern| pattern.matches(&slug)).ok_or_else(|| {
            let own = Vec::from_iter(patterns.iter().map(SlugPattern::as_str)).join(", ");
            self.refusal(&format!("may not take the slug {slug}. Name one that fits its `slugs`: [{own}]."))
        })
    }

    /// Gives `new`, a token that this caller makes, the caller's own limits where it names none. Refuses one that
    /// would reach further or last longer.
    pub(crate) fn limit(&self, mut new: Self) -> Result<Self> {
        let more = |what: &str| Err(self.refusal(&format!("cannot make a token that {what} than itself. Narrow it.")));
        if let Some(own) = &self.apps
            && (new.role == Role::Alert
                || !new.apps.get_or_insert(own.clone()).iter().all(|app| own.iter().any(|one| one.covers(app))))
        {
            return more("reaches more apps");
        }
        if let Some(own) = self.slug_patterns() {
            let is_own = |slug: &SlugPattern| own.iter().any(|one| one.covers(slug));
            match (&new.slugs, new.slug_patterns()) {
                (_, Some(slugs)) if slugs.iter().all(is_own) => {}
                (Some(_), _) => return more("may take more slugs"),
                (None, None) => new.slugs = Some(own),
                (None, Some(of_apps)) => {
                    let narrower = own.iter().filter(|one| of_apps.iter().any(|slug| slug.covers(one) && slug != *one));
                    new.slugs = Some(of_apps.iter().filter(|slug| is_own(slug)).chain(narrower).cloned().collect());
                }
            }
        }
        if self.tenant.as_ref().is_some_and(|own| new.tenant.get_or_insert(own.clone()) != own) {
            return more("has another tenant");
        }
        if self.expires_at.is_some_and(|own| *new.expires_at.get_or_insert(own) > own) {
            return more("lasts longer");
        }
        Ok(new)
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
