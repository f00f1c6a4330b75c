//! Who is calling: by token, by the web page's cookie or, with no tokens, by being on this machine.

use std::sync::Arc;

use actix_web::{
    HttpRequest,
    cookie::{Cookie, SameSite, time},
    http::{header, uri::Authority},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use soloist_actors::{Caller, Code, Coordinator, Role};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::Problem;
use crate::config::{Address, Secret, Token};

pub const COOKIE: &str = "soloist_signin";
/// A browser sends it across sites only after a preflight, which is never granted.
const PAGE_HEADER: &str = "x-soloist-page";
const SIGNED_IN_FOR: time::Duration = time::Duration::hours(12);

pub struct Access {
    tokens: Vec<(Secret, Arc<Caller>)>,
    local: Arc<Caller>,
    soloist: Coordinator,
}

/// A caller, and what its sign-ins are signed with.
struct Credential {
    caller: Arc<Caller>,
    key: Vec<u8>,
}

impl Access {
    pub fn new(mut tokens: Vec<Token>, soloist: Coordinator) -> Self {
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        let tokens = tokens.into_iter().map(|token| (token.secret.clone(), Arc::new(token.caller()))).collect();
        Self { tokens, local: Arc::new(Caller::new("local", Role::Admin)), soloist }
    }

    pub fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    pub async fn identify(&self, request: &HttpRequest) -> Result<Arc<Caller>, Problem> {
        if self.tokens.is_empty() {
            return self.check_origin(request).map(|()| self.local.clone());
        }
        if let Some(secret) = presented_secret(request) {
            return self.by_secret(&secret).await;
        }
        let Some(Credential { caller, key }) = Box::pin(self.by_cookie(request)).await? else {
            let advice = "Send a token as `Authorization: Bearer TOKEN`. The command line reads SOLOIST_TOKEN.";
            return Err(Problem::new(Code::Unauthorized, advice));
        };
        let has_key = || {
            request
                .headers()
                .get(PAGE_HEADER)
                .is_some_and(|given| given.as_bytes().ct_eq(page_key(&key).as_bytes()).into())
        };
        if !request.method().is_safe() && !has_key() {
            return Err(Problem::new(
                Code::Unauthorized,
                "The sign-in cookie alone changes nothing. Sign in on this page, or send a token.",
            ));
        }
        Ok(caller)
    }

    /// With no tokens, a page of another site must not reach Soloist through the user's browser.
    pub fn check_origin(&self, request: &HttpRequest) -> Result<(), Problem> {
        if !self.tokens.is_empty() {
            return Ok(());
        }
        if !host(request).parse::<Authority>().is_ok_and(|host| Address::names_loopback(host.host())) {
            let detail = "With no tokens, Soloist refuses a foreign Host. Call it as localhost, or add [[tokens]].";
            return Err(Problem::new(Code::Forbidden, detail));
        }
        Self::check_same_origin(request)
    }

    pub fn check_same_origin(request: &HttpRequest) -> Result<(), Problem> {
        let Some(origin) = request.headers().get(header::ORIGIN) else { return Ok(()) };
        match origin.to_str().ok().and_then(|origin| origin.split_once("://")) {
            Some((_, origin)) if origin.eq_ignore_ascii_case(host(request)) => Ok(()),
            _ => {
                Err(Problem::new(Code::Forbidden, "The request comes from another site's page. Call Soloist directly."))
            }
        }
    }

    /// Gives a cookie and a key, which any replica can check. A browser sends cookies to every
    /// port of a host, so a change also needs the key, which only the page's own origin can read.
    pub async fn sign_in(&self, request: &HttpRequest, secret: &str) -> Result<(Cookie<'static>, String), Problem> {
        let caller = self.by_secret(secret).await?;
        self.soloist.confirm(&caller).await?;
        let credential = match caller.token {
            Some(id) => self.made_at_run_time(id).await?,
            None => Credential { caller, key: secret.trim().into() },
        };
        let value = credential.cookie_value(Timestamp::now().as_second() + SIGNED_IN_FOR.whole_seconds());
        let secure =
            request.headers().get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
        let cookie = Cookie::build(COOKIE, value).path("/").http_only(true).same_site(SameSite::Strict);
        Ok((cookie.secure(secure).max_age(SIGNED_IN_FOR).finish(), page_key(&credential.key)))
    }

    async fn by_secret(&self, secret: &str) -> Result<Arc<Caller>, Problem> {
        match self.tokens.iter().find(|(known, _)| known.expose().as_bytes().ct_eq(secret.trim().as_bytes()).into()) {
            Some((_, caller)) => Ok(caller.clone()),
            None => Ok(self.soloist.identify(secret.trim()).await?),
        }
    }

    /// Its key has a part from the database and one from the config file, so that neither alone can forge a sign-in.
    async fn made_at_run_time(&self, id: Uuid) -> Result<Credential, Problem> {
        let (caller, hash) = self.soloist.find_token(id).await?;
        let configured = self.tokens.first().map_or("", |(secret, _)| secret.expose());
        Ok(Credential { caller, key: [&hash, configured.as_bytes()].concat() })
    }

    async fn by_cookie(&self, request: &HttpRequest) -> Result<Option<Credential>, Problem> {
        let Some(cookie) = request.cookie(COOKIE) else { return Ok(None) };
        let mut parts = cookie.value().split('.');
        let until =
            parts.next().and_then(|until| until.parse().ok()).filter(|until| *until > Timestamp::now().as_second());
        let configured = |(secret, caller): &(Secret, Arc<Caller>)| Credential {
            caller: caller.clone(),
            key: secret.expose().into(),
        };
        let candidates = match parts.nth(1).and_then(|id| id.parse().ok()) {
            Some(id) => vec![self.made_at_run_time(id).await?],
            None => self.tokens.iter().map(configured).collect(),
        };
        let fits = |one: &Credential| {
            until.is_some_and(|until| one.cookie_value(until).as_bytes().ct_eq(cookie.value().as_bytes()).into())
        };
        Ok(candidates.into_iter().find(fits))
    }
}

impl Credential {
    fn cookie_value(&self, until: i64) -> String {
        let id = self.caller.token.map(|id| format!(".{id}")).unwrap_or_default();
        format!("{until}.{}{id}", signed(&self.key, &format!("sign-in until {until}")))
    }
}

fn host(request: &HttpRequest) -> &str {
    request.headers().get(header::HOST).map_or("localhost", |host| host.to_str().unwrap_or_default())
}

fn signed(key: &[u8], text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}

fn page_key(key: &[u8]) -> String {
    signed(key, "page key")
}

pub fn from_page(request: &HttpRequest) -> Result<(), Problem> {
    if request.headers().contains_key(PAGE_HEADER) {
        return Ok(());
    }
    Err(Problem::new(Code::Forbidden, "Only Soloist's own page signs in and out. Send a bearer token instead."))
}

fn presented_secret(request: &HttpRequest) -> Option<std::borrow::Cow<'_, str>> {
    let (scheme, value) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.into());
    }
    // For Alertmanager's clients only. A browser repeats such credentials unasked, and names its origin.
    let is_sender = request.path().starts_with("/api/v2/") && !request.headers().contains_key(header::ORIGIN);
    let pair =
        BASE64_STANDARD.decode(value.trim()).ok().filter(|_| is_sender && scheme.eq_ignore_ascii_case("basic"))?;
    Some(String::from_utf8(pair).ok()?.split_once(':')?.1.to_owned().into())
}
