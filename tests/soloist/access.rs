//! Tokens, roles, app patterns, and the rules for a replica with no tokens.

use reqwest::Method;

use crate::support::{world::COMMAND, *};

pub fn tokens() -> String {
    let token =
        |name: &str, role: &str| format!("[[tokens]]\nname = '{name}'\nrole = '{role}'\nsecret = '{}'\n", secret(name));
    ["read", "publish", "alert", "admin"].map(|role| token(role, role)).concat()
        + &token("shops", "publish")
        + "apps = ['shop_*', 'blog']\n"
}

pub fn secret(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

#[actix::test]
async fn every_route_but_the_probes_needs_a_token_with_its_role() {
    let world = World::new();
    let mut a = world.replica(&(COMMAND.to_owned() + &tokens())).await;
    a.token = Some(secret("read"));
    let paths = a.get("/openapi.json").await.is(200)["paths"].as_object().unwrap().clone();
    assert!(paths.len() > 20);
    for (pattern, methods) in &paths {
        let path = pattern.replace("{app}", "x").replace("{name}", "x").replace("{id}", &uuid::Uuid::nil().to_string());
        for method in methods.as_object().unwrap().keys() {
            let allowed = match (method.as_str(), pattern.as_str()) {
                (_, "/healthz" | "/readyz") => "nobody wrong read publish alert admin",
                ("get", "/v1/me" | "/v1/alerts") => "read publish alert admin",
                ("get", _) => "read publish admin",
                (_, path) if path.contains("/alerts") || path.contains("/sinks") => "alert admin",
                (_, path)
                    if ["/publish", "/rollback", "/cancel", "/start", "/renew", "/append", "/finish"]
                        .iter()
                        .any(|end| path.ends_with(end)) =>
                {
                    "publish admin"
                }
                _ => "admin",
            };
            let body = match pattern.as_str() {
                "/v1/alerts" | "/v1/alerts/resolve" => json!({ "name": "x" }),
                "/v1/workspaces/{id}" => json!({ "sandbox_id": "x", "state": "gone" }),
                path if path.ends_with("/start") || path.ends_with("/renew") => json!({ "token": uuid::Uuid::nil() }),
                path if path.ends_with("/append") => json!({ "token": uuid::Uuid::nil(), "offset": 0, "lines": [] }),
                path if path.ends_with("/finish") => json!({ "token": uuid::Uuid::nil(), "status": "failed" }),
                _ => json!({}),
            };
            let path = path.replace("/stream", "/stream?wait=1ms");
            for caller in ["nobody", "wrong", "read", "publish", "alert", "admin"] {
                a.token = (caller != "nobody").then(|| secret(caller));
                let status =
                    Reply::of(a.request(method.to_uppercase().parse().unwrap(), &path).json(&body)).await.status;
                let refusal = if matches!(caller, "nobody" | "wrong") { 401 } else { 403 };
                assert_eq!(
                    matches!(status, 401 | 403).then_some(status),
                    (!allowed.contains(caller)).then_some(refusal),
                    "{caller} {method} {path}"
                );
            }
        }
    }
    a.token = None;
    for path in ["/openapi.json", "/mcp", "/assets/main.js", "/nothing"] {
        a.get(path).await.refused(401, "unauthorized");
    }
    assert!(!a.log().contains("0123456789abcdef"));
}

#[actix::test]
async fn a_token_with_app_patterns_sees_only_its_apps() {
    let world = World::new();
    let mut a = world.replica(&(COMMAND.to_owned() + &tokens())).await;
    a.token = Some(secret("admin"));
    let hidden = a.run("shopXeu", "gate").await;
    a.run("blog-2", "").await;
    a.token = Some(secret("shops"));
    let own = a.run("blog", "gate").await;
    a.publish("shop_eu", json!({ "slug": "eu" })).await.is(202);
    assert_eq!(a.list("/v1/apps").await.iter().map(|app| text(&app["app"])).collect::<Vec<_>>(), ["blog", "shop_eu"]);
    assert_eq!((a.list("/v1/apps?search=shopxeu").await.len(), a.list("/v1/apps?search=EU").await.len()), (0, 1));
    let cancel = |deployment: &Value| format!("/v1/deployments/{}/cancel", text(&deployment["id"]));
    for reply in [
        a.publish("shopXeu", json!({})).await,
        a.get("/v1/apps/blog-2/deployments").await,
        a.read(&hidden, "").await,
        a.read(&hidden, "/log").await,
        a.read(&hidden, "/events").await,
        a.post(&cancel(&hidden), json!({})).await,
        a.post(&cancel(&own), json!({ "force": true })).await,
        a.get("/v1/alerts").await,
    ] {
        assert!(!reply.refused(403, "forbidden").to_string().contains("shopXeu"));
    }
    assert_eq!(a.cancel(&own, false).await["cancelled_by"], "shops");
}

#[actix::test]
async fn with_no_tokens_a_foreign_host_or_origin_is_refused() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    for path in ["/v1/apps/shop/publish", "/mcp"] {
        for (name, value) in [
            ("host", "evil.example"),
            ("host", "127.0.0.1.evil.example"),
            ("origin", "https://evil.example"),
            ("origin", "null"),
            ("origin", "http://localhost:1"),
        ] {
            Reply::of(a.request(Method::POST, path).header(name, value)).await.refused(403, "forbidden");
        }
    }
    Reply::of(a.request(Method::POST, "/v1/apps/shop/publish").header("origin", a.url())).await.is(202);
    Reply::of(a.request(Method::GET, "/v1/apps").header("host", "[::1]:7654")).await.is(200);
}

#[actix::test]
async fn the_sign_in_cookie_works_on_any_replica_and_only_from_the_page() {
    let world = World::new();
    let [a, b] = world.replicas(&(COMMAND.to_owned() + &tokens())).await;
    let sign_in = |token: String| a.request(Method::POST, "/signin").json(&json!({ "token": token }));
    Reply::of(sign_in(secret("admin"))).await.refused(403, "forbidden");
    Reply::of(sign_in(secret("wrong")).header("x-soloist-page", "1")).await.refused(401, "unauthorized");
    let signed_in = Reply::of(sign_in(secret("admin")).header("x-soloist-page", "1")).await;
    let (set, key) = (signed_in.headers["set-cookie"].to_str().unwrap(), text(&signed_in.json["key"]));
    assert!(set.contains("HttpOnly") && set.contains("SameSite=Strict") && !set.contains(&secret("admin")));
    let cookie = set.split(';').next().unwrap();
    let publish = |cookie: &str| b.request(Method::POST, "/v1/apps/shop/publish").header("cookie", cookie);
    Reply::of(publish(cookie)).await.refused(401, "unauthorized");
    for (cookie, key) in [(cookie, "1"), (&cookie.replacen("=1", "=2", 1), key), ("", key)] {
        Reply::of(publish(cookie).header("x-soloist-page", key)).await.refused(401, "unauthorized");
    }
    assert_eq!(Reply::of(publish(cookie).header("x-soloist-page", key)).await.is(202)["by"], "admin");
}
