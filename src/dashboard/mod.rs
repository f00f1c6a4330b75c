//! The web page: static files that call the HTTP API, and the sign-in.

use actix_web::{
    HttpRequest, HttpResponse, HttpResponseBuilder,
    cookie::Cookie,
    get,
    http::header,
    post,
    web::{Data, Path, ServiceConfig},
};
use serde::Deserialize;
use soloist_actors::Code;

use crate::http::{Access, Body, Problem, Session, access};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

macro_rules! assets {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

/// The sign-in page needs these, so they are open to all.
const OPEN: &[(&str, &str)] = assets!["style.css", "icon.svg", "signin.js", "api.js", "dom.js"];
const GUARDED: &[(&str, &str)] = assets![
    "main.js",
    "parts.js",
    "apps.js",
    "app.js",
    "actions.js",
    "log.js",
    "events.js",
    "alerts.js",
    "jobs.js",
    "workspaces.js",
    "replicas.js"
];

pub fn routes(config: &mut ServiceConfig) {
    config.service((index, asset, sign_in, sign_out));
}

fn served(mut response: HttpResponseBuilder, name: &str, text: &'static str) -> HttpResponse {
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/html",
    };
    response
        .content_type(format!("{kind}; charset=utf-8"))
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .body(text)
}

/// The sign-in page stands at the same address, so that a link into the page survives it.
#[get("/")]
async fn index(caller: Result<Session, Problem>) -> Result<HttpResponse, Problem> {
    match caller {
        Ok(_) => Ok(served(HttpResponse::Ok(), "index.html", include_str!("assets/index.html"))),
        Err(problem) if problem.code == Code::Unauthorized => {
            Ok(served(HttpResponse::Ok(), "signin.html", include_str!("assets/signin.html")))
        }
        Err(problem) => Err(problem),
    }
}

#[get("/assets/{name}")]
async fn asset(caller: Result<Session, Problem>, name: Path<String>) -> Result<HttpResponse, Problem> {
    let find =
        |assets: &[(&str, &'static str)]| assets.iter().find(|(known, _)| **known == *name).map(|(_, text)| *text);
    let text = match find(OPEN) {
        Some(text) => text,
        None => caller
            .map(|_| find(GUARDED))?
            .ok_or_else(|| Problem::new(Code::NotFound, "There is no such file. Reload the page."))?,
    };
    Ok(served(HttpResponse::Ok(), &name, text))
}

#[derive(Deserialize)]
struct Credentials {
    token: String,
}

#[post("/signin")]
async fn sign_in(
    access: Data<Access>,
    request: HttpRequest,
    credentials: Body<Credentials>,
) -> Result<HttpResponse, Problem> {
    access::from_page(&request)?;
    let (cookie, key) = access.sign_in(&request, &credentials.0.token).await?;
    Ok(HttpResponse::Ok().cookie(cookie).json(serde_json::json!({ "key": key })))
}

#[post("/signout")]
async fn sign_out(request: HttpRequest) -> Result<HttpResponse, Problem> {
    access::from_page(&request)?;
    let mut cookie = Cookie::build(access::COOKIE, "").path("/").finish();
    cookie.make_removal();
    Ok(HttpResponse::NoContent().cookie(cookie).finish())
}
