//! The `[[tokens]]` entries.

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use soloist_actors::{AppPattern, Caller, Name, Role, SlugPattern, Tenant};

use super::{Secret, values::PLACEHOLDER};

const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: Name,
    pub secret: Secret,
    pub role: Role,
    pub apps: Option<Vec<AppPattern>>,
    pub slugs: Option<Vec<SlugPattern>>,
    pub tenant: Option<Tenant>,
}

impl Token {
    pub fn caller(&self) -> Caller {
        let (apps, slugs, tenant) = (self.apps.clone(), self.slugs.clone(), self.tenant.clone());
        Caller { apps, slugs, tenant, ..Caller::new(self.name.as_str(), self.role) }
    }
}

pub(super) fn check(tokens: &[Token]) -> Result<()> {
    for (at, token @ Token { name, secret, .. }) in tokens.iter().enumerate() {
        let secret = secret.expose();
        // Another system's password may look like this, but a token is ours to choose, and this one is guessable.
        let is_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        ensure!(
            !secret.strip_prefix('$').is_some_and(|name| name.contains('_') && is_name(name)),
            "tokens[{at}].secret: {PLACEHOLDER}"
        );
        ensure!(
            secret.len() >= SHORTEST_SECRET && secret.bytes().all(|byte| byte.is_ascii_graphic()),
            "tokens[{at}].secret: use {SHORTEST_SECRET} or more ASCII characters with no spaces. `openssl rand -hex 24` makes one."
        );
        ensure!(
            !tokens[..at].iter().any(|other| other.name == *name || other.secret.expose() == secret),
            "tokens[{at}]: {name} has the name or the secret of an earlier token. Give each token its own."
        );
        token.caller().validate().map_err(|error| anyhow!("tokens[{at}].{error}"))?;
    }
    Ok(())
}
