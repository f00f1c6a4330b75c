//! What a caller may do.

use std::{
    future::{Ready, ready},
    ops::Deref,
    sync::Arc,
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, web::Data};
use serde::Serialize;
use soloist_actors::{AppId, AppPattern, Code, Coordinator, Error, GetDeployment, Period};
use utoipa::ToSchema;
use uuid::Uuid;
use wildmatch::WildMatch;

use super::{Access, Problem};
use crate::config::Role;

/// A known caller. Taking one as an argument is what protects a route.
#[derive(Clone)]
pub struct Caller(pub(super) Arc<Identity>);

#[derive(Clone, Serialize, ToSchema)]
pub struct Identity {
    pub name: String,
    pub role: Role,
    /// Null for all apps.
    pub apps: Option<Vec<AppPattern>>,
    /// False when Soloist has no tokens.
    pub signs_in: bool,
}

#[derive(Clone, Copy)]
pub enum Need {
    Read,
    Publish,
    Alert,
    ReadAlerts,
    Admin,
}

impl Caller {
    pub fn needs_role(&self, need: Need) -> Result<(), Error> {
        let (enough, roles): (&[Role], _) = match need {
            Need::Read => (&[Role::Read, Role::Publish], "read, publish or admin"),
            Need::Publish => (&[Role::Publish], "publish or admin"),
            Need::Alert => (&[Role::Alert], "alert or admin"),
            Need::ReadAlerts => return Ok(()),
            Need::Admin => (&[], "admin"),
        };
        if self.role == Role::Admin || enough.contains(&self.role) {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            format!("The token {} may not do this. Use one with the role {roles}.", self.name),
        ))
    }

    /// For what concerns no single app, and so could tell of any.
    pub fn needs(&self, need: Need) -> Result<(), Error> {
        self.needs_role(need)?;
        match self.apps {
            None => Ok(()),
            Some(_) => Err(Error::new(
                Code::Forbidden,
                format!("The token {} is limited to its apps. Use one without `apps`.", self.name),
            )),
        }
    }

    pub fn needs_on_app(&self, need: Need, app: &AppId) -> Result<(), Error> {
        self.needs_role(need)?;
        if self
            .apps
            .as_ref()
            .is_none_or(|apps| apps.iter().any(|pattern| WildMatch::new(pattern.as_str()).matches(app.as_str())))
        {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            format!("The token {} does not cover this app. Use one whose `apps` do.", self.name),
        ))
    }

    pub async fn needs_on_deployment(&self, need: Need, id: Uuid, soloist: &Coordinator) -> Result<(), Error> {
        self.needs_role(need)?;
        if self.apps.is_none() {
            return Ok(());
        }
        self.needs_on_app(need, &soloist.send(GetDeployment { id, wait: Period::default() }).await?.app)
    }
}

impl Deref for Caller {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.0
    }
}

impl FromRequest for Caller {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let unset = || Problem::new(Code::Internal, "The access rules are not set up.");
        ready(request.app_data::<Data<Access>>().ok_or_else(unset).and_then(|access| access.identify(request)))
    }
}
