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
use soloist_actors::Code;
use subtle::ConstantTimeEq;

use soloist_actors::{Caller, Role};

use super::{Problem, session::Identity};
use crate::config::{Address, Secret, Token};

pub const COOKIE: &str = "soloist_signin";
/// A browser sends it across sites only after a preflight, which is never granted.
const PAGE_HEADER: &str = "x-soloist-page";
const SIGNED_IN_FOR: time::Duration = time::Duration::hours(12);

pub struct Access {
    tokens: Vec<(Secret, Arc<Identity>)>,
    local: Arc<Identity>,
}

impl Access {
    pub fn new(tokens: Vec<Token>) -> Self {
        let caller = |name: String, role: Role, apps| {
            Arc::new(Identity { caller: Caller { apps, ..Caller::new(name, role) }, signs_in: true })
        };
        Self {
            tokens: tokens
                .into_iter()
                .map(|token| (token.secret, caller(token.name.to_string(), token.role, token.apps)))
                .collect(),
            local: Arc::new(Identity { caller: Caller::new("local", Role::Admin), signs_in: false }),
        }
    }

    pub fn identify(&self, request: &HttpRequest) -> Result<Arc<Identity>, Problem> {
        if self.tokens.is_empty() {
            return self.check_origin(request).map(|()| self.local.clone());
        }
        if let Some(secret) = presented_secret(request) {
            return self.by_secret(&secret).map(|(_, caller)| caller.clone());
        }
        let (secret, caller) =
            request.cookie(COOKIE).and_then(|cookie| self.by_cookie(cookie.value())).ok_or_else(|| {
                Problem::new(
                    Code::Unauthorized,
                    "Send a token as `Authorization: Bearer TOKEN`. The command line reads SOLOIST_TOKEN.",
                )
            })?;
        let has_key = || {
            request
                .headers()
                .get(PAGE_HEADER)
                .is_some_and(|key| key.as_bytes().ct_eq(page_key(secret).as_bytes()).into())
        };
        if !request.method().is_safe() && !has_key() {
            return Err(Problem::new(
                Code::Unauthorized,
                "The sign-in cookie alone changes nothing. Sign in on this page, or send a token.",
            ));
        }
        Ok(caller.clone())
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
    pub fn sign_in(&self, request: &HttpRequest, secret: &str) -> Result<(Cookie<'static>, String), Problem> {
        let (secret, until) =
            (&self.by_secret(secret)?.0, Timestamp::now().as_second() + SIGNED_IN_FOR.whole_seconds());
        let value = cookie_value(secret, until);
        let secure =
            request.headers().get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
        let cookie = Cookie::build(COOKIE, value).path("/").http_only(true).same_site(SameSite::Strict);
        Ok((cookie.secure(secure).max_age(SIGNED_IN_FOR).finish(), page_key(secret)))
    }

    fn by_secret(&self, secret: &str) -> Result<&(Secret, Arc<Identity>), Problem> {
        let fits =
            |(known, _): &&(Secret, Arc<Identity>)| known.expose().as_bytes().ct_eq(secret.trim().as_bytes()).into();
        self.tokens.iter().find(fits).ok_or_else(|| {
            Problem::new(Code::Unauthorized, "This token is not known. Use the secret of a [[tokens]] entry.")
        })
    }

    fn by_cookie(&self, value: &str) -> Option<&(Secret, Arc<Identity>)> {
        let until = value.split_once('.')?.0.parse().ok().filter(|until| *until > Timestamp::now().as_second())?;
        let fits = |(secret, _): &&(Secret, Arc<Identity>)| {
            cookie_value(secret, until).as_bytes().ct_eq(value.as_bytes()).into()
        };
        self.tokens.iter().find(fits)
    }
}

fn host(request: &HttpRequest) -> &str {
    request.headers().get(header::HOST).map_or("localhost", |host| host.to_str().unwrap_or_default())
}

fn signed(secret: &Secret, text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length");
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}

fn cookie_value(secret: &Secret, until: i64) -> String {
    format!("{until}.{}", signed(secret, &format!("sign-in until {until}")))
}

fn page_key(secret: &Secret) -> String {
    signed(secret, "page key")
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
