//! Answers the requests about tokens, and tells whose a secret is.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use actix::Addr;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{
    CreateToken, Hash, Known, ListTokens, NewToken, RevokeToken, TokenActor, Used, hash, id_in, made_at, new_secret,
    sql,
};
use crate::{
    access::Caller,
    runtime::Tick,
    store::{Db, STORE_LIMIT, Wakeup, Wakeups},
    value::{Code, Error, Page, Period, Result, Token},
};

/// How old a confirmation may be. With the pause of a wait's checks, that keeps a revocation under two seconds.
const TRUSTED_FOR: Duration = Duration::from_millis(1500);
const WAITS_CHECKED_EVERY: Duration = Duration::from_millis(250);
/// A token whose secret was given out has committed within this long of the time in its id.
pub(super) const MAY_BE_NEW_FOR: Duration = Duration::from_secs(30);
const USE_NOTED_EVERY_SECONDS: i64 = 60;
/// Every replica keeps them all in memory.
const MAX_TOKENS: usize = 1_000_000;
/// So that one tenant's admin cannot use those up.
pub(super) const MAX_WITHIN_LIMITS: i64 = 1000;
/// Events name these for what no token did.
const OWN_NAMES: [&str; 3] = ["soloist", "local", "embedded"];

pub(crate) struct Tokens {
    pub(super) db: Db,
    pub(super) known: watch::Sender<Known>,
    actor: Addr<TokenActor>,
    wakeups: Wakeups,
    caller_names: Vec<String>,
}

impl Tokens {
    pub fn new(db: Db, wakeups: Wakeups, actor: Addr<TokenActor>, caller_names: Vec<String>) -> Self {
        Self { db, known: watch::Sender::default(), actor, wakeups, caller_names }
    }

    pub async fn create(&self, request: CreateToken, maker: &Caller) -> Result<NewToken> {
        let (CreateToken { name, role, apps, slugs, tenant, expires_in, .. }, now) = (request, self.db.clock().now());
        let expires_in =
            expires_in.map(|length| length.within("expires_in", Period::secs(1), Period::days(3660))).transpose()?;
        let asked = Caller {
            apps,
            slugs,
            tenant,
            expires_at: expires_in.map(|length| now + length.0),
            ..Caller::new(name.as_str(), role)
        };
        asked.validate()?;
        let new = maker.limit(asked)?;
        let taken = || {
            Error::new(
                Code::NameTaken,
                format!("The name {name} is in use. Choose another, or revoke that token first."),
            )
        };
        if self.is_reserved(name.as_str()) {
            return Err(Error::new(
                Code::NameTaken,
                format!("The name {name} is Soloist's own or a configured token's. Choose another."),
            ));
        }
        if self.known.borrow().tokens.len() >= MAX_TOKENS {
            return Err(Error::invalid(format!(
                "There are {MAX_TOKENS} tokens. Revoke some, and give new ones an expiry."
            )));
        }
        let (id, secret) = new_secret(now)?;
        match sql::create_token(&self.db, id, &hash(&secret), &new, maker).await? {
            sql::Created::Token { token } => {
                self.announce("token created", &token, maker);
                Ok(NewToken { token: *token, secret })
            }
            sql::Created::TooMany => Err(Error::invalid(format!(
                "There are {MAX_WITHIN_LIMITS} tokens that {} or its makers have made. Revoke some, and give new ones an expiry.",
                maker.name
            ))),
            sql::Created::NameTaken => Err(taken()),
            sql::Created::MakerRevoked => Err(unknown()),
        }
    }

    /// Resolves when the tokens have been read for the first time, or cannot be.
    pub async fn loaded(&self) {
        if self.db.availability().outage().is_none() {
            let _ = self.known.subscribe().wait_for(|known| known.tried.is_some()).await;
        }
    }

    fn is_reserved(&self, name: &str) -> bool {
        self.caller_names.iter().map(String::as_str).chain(OWN_NAMES).any(|other| other.eq_ignore_ascii_case(name))
    }

    pub async fn list(&self, ListTokens(paging): ListTokens, caller: &Caller) -> Result<Page<Token>> {
        let tokens = sql::list_tokens(&self.db, caller, paging.position()?.as_ref(), paging.rows()?).await?;
        Ok(paging.page(tokens, |token| token.name.to_string()))
    }

    pub async fn revoke(&self, RevokeToken(name): RevokeToken, caller: &Caller) -> Result<Token> {
        let token = sql::revoke_token(&self.db, &name, caller).await?.ok_or_else(|| {
            let advice = "List the tokens to see their names. A configured one is removed from the config file.";
            Error::not_found(format!("There is no token {name} that was made at run time. {advice}"))
        })?;
        self.announce("token revoked", &token, caller);
        self.confirm_since(Instant::now()).await;
        Ok(token)
    }

    fn announce(&self, act: &str, token: &Token, caller: &Caller) {
        tracing::info!(by = caller.name, token = %token.name, role = token.role.as_str(), "{act}");
        self.wakeups.send([Wakeup::Tokens]);
        self.wakeups.wrote_events();
    }

    pub async fn identify(&self, secret: &str) -> Result<Arc<Caller>> {
        let (caller, stored) = self.find(id_in(secret).ok_or_else(unknown)?).await?;
        openssl::memcmp::eq(&hash(secret), &stored).ok_or_else(unknown)?;
        self.note_use(&caller);
        Ok(caller)
    }

    /// The token with this id, unless it has ended, and the hash of its secret.
    pub async fn find(&self, id: Uuid) -> Result<(Arc<Caller>, Hash)> {
        let mut is_confirmed = self.is_trusted().await;
        if self.may_be_new(id) {
            is_confirmed = self.confirm_since(Instant::now()).await;
        }
        match self.known.borrow().tokens.get(&id) {
            Some(entry) if self.has_expired(&entry.caller) => Err(expired(&entry.caller)),
            Some(entry) => Ok((entry.caller.clone(), entry.hash)),
            None if is_confirmed => Err(unknown()),
            None => Err(unconfirmed()),
        }
    }

    /// Whether it is unknown only because it was made a moment ago, as far as its id tells.
    fn may_be_new(&self, id: Uuid) -> bool {
        let known = self.known.borrow();
        !known.tokens.contains_key(&id)
            && !known.ended.contains_key(&id)
            && made_at(id)
                .is_some_and(|made| self.db.clock().now().duration_since(made).unsigned_abs() < MAY_BE_NEW_FOR)
    }

    fn has_expired(&self, caller: &Caller) -> bool {
        caller.expires_at.is_some_and(|end| end <= self.db.clock().now())
    }

    pub fn note_use(&self, caller: &Caller) {
        let (known, now) = (self.known.borrow(), self.db.clock().now().as_second());
        if let Some((id, entry)) = caller.token.and_then(|id| known.tokens.get_key_value(&id))
            && (now - entry.noted.load(Relaxed)).abs() >= USE_NOTED_EVERY_SECONDS
        {
            entry.noted.store(now, Relaxed);
            self.actor.do_send(Used(*id));
        }
    }

    /// Refuses a caller whose token has ended since it was identified. A request that `works_in_outage` goes by what is
    /// known when PostgreSQL cannot confirm that.
    pub async fn check(&self, caller: &Caller, works_in_outage: bool) -> Result<()> {
        let Some(id) = caller.token else { return Ok(()) };
        // Whoever identified the caller has just waited for the database, and an alert must not wait twice.
        let is_trusted = works_in_outage || self.is_trusted().await;
        self.known.borrow().tokens.contains_key(&id).ok_or_else(unknown)?;
        (!self.has_expired(caller)).ok_or_else(|| expired(caller))?;
        is_trusted.ok_or_else(unconfirmed)
    }

    /// Resolves when the caller's token has ended.
    pub async fn ended(&self, caller: &Caller) -> Error {
        loop {
            sleep(WAITS_CHECKED_EVERY).await;
            if let Err(error) = self.check(caller, false).await {
                return error;
            }
        }
    }

    /// Asks for a confirmation if the last is too old, unless the database is known to be away.
    async fn is_trusted(&self) -> bool {
        let confirmed = self.known.borrow().confirmed;
        confirmed.is_some_and(|at| at.elapsed() < TRUSTED_FOR)
            || (self.db.availability().outage().is_none() && Box::pin(self.confirm_since(Instant::now())).await)
    }

    /// Waits for a pass that begins after `time`, and tells whether it worked.
    async fn confirm_since(&self, time: Instant) -> bool {
        let mut known = self.known.subscribe();
        self.actor.do_send(Tick);
        let tried = timeout(STORE_LIMIT, known.wait_for(|known| known.tried >= Some(time))).await;
        tried.is_ok_and(|known| known.is_ok_and(|known| known.confirmed >= Some(time)))
    }
}

fn unknown() -> Error {
    let advice = "Use the secret of a [[tokens]] entry, or of a token that an admin has made and not revoked.";
    Error::new(Code::Unauthorized, format!("This token is not known. {advice}"))
}

fn expired(caller: &Caller) -> Error {
    Error::new(Code::Unauthorized, format!("The token {} has expired. Have an admin make a new one.", caller.name))
}

fn unconfirmed() -> Error {
    Error::new(Code::Unavailable, "The token cannot be checked while the database is unavailable. Try again shortly.")
}
