//! The requests about tokens, and their replies.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::{AppPattern, Name, Paging, Period, Rest, Role, SlugPattern, Tenant, Token};

/// Makes a token. Where it names no limit, it gets that of its maker.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub name: Name,
    pub role: Role,
    pub apps: Option<Vec<AppPattern>>,
    /// The slugs that it may take. By default those that follow from `apps`.
    pub slugs: Option<Vec<SlugPattern>>,
    pub tenant: Option<Tenant>,
    pub expires_in: Option<Period>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl CreateToken {
    pub fn new(name: Name, role: Role) -> Self {
        Self { name, role, apps: None, slugs: None, tenant: None, expires_in: None, _rest: Rest }
    }
}

/// A token with its secret, which is never shown again.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NewToken {
    #[serde(flatten)]
    #[schema(inline)]
    pub token: Token,
    pub secret: String,
}

impl std::fmt::Debug for NewToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewToken").field("token", &self.token).finish_non_exhaustive()
    }
}

/// Lists, by name, the tokens that reach no further than the caller.
#[derive(Clone, Debug, Default)]
pub struct ListTokens(pub Paging);

/// Ends a token, and all that were made with it.
#[derive(Clone, Debug)]
pub struct RevokeToken(pub Name);
