//! Tokens, roles, app patterns, and the rules for a replica with no tokens.

use reqwest::Method;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};

use crate::{
    mcp::Agent,
    support::{world::COMMAND, *},
};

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

const READERS: &str = "read publish admin";
const PUBLISHERS: &str = "publish admin";
const ALERTERS: &str = "alert admin";
const ALL: &str = "read publish alert admin";

/// Which tokens with `apps` may do it.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Those that have the app that it names.
    App,
    /// All of them, and each gets its own part.
    Own,
    /// None.
    Everything,
}

fn rule(route: &str) -> (&'static str, Scope) {
    match route {
        "GET /v1/me" => (ALL, Scope::Own),
        "GET /v1/apps" | "GET /v1/events" | "GET /v1/events/stream" | "list_apps" => (READERS, Scope::Own),
        "GET /v1/tokens" | "POST /v1/tokens" | "DELETE /v1/tokens/{name}" => ("admin", Scope::Own),
        "GET /v1/apps/{app}"
        | "GET /v1/apps/{app}/deployments"
        | "GET /v1/deployments/{id}"
        | "GET /v1/deployments/{id}/log"
        | "GET /v1/deployments/{id}/events"
        | "get_app"
        | "list_deployments"
        | "get_logs"
        | "wait_for_deployment" => (READERS, Scope::App),
        "POST /v1/apps/{app}/publish"
        | "POST /v1/apps/{app}/rollback"
        | "POST /v1/deployments/{id}/cancel"
        | "POST /v1/deployments/{id}/start"
        | "POST /v1/deployments/{id}/renew"
        | "POST /v1/deployments/{id}/append"
        | "POST /v1/deployments/{id}/finish"
        | "publish"
        | "rollback"
        | "cancel" => (PUBLISHERS, Scope::App),
        "DELETE /v1/apps/{app}"
        | "PUT /v1/apps/{app}/freeze"
        | "DELETE /v1/apps/{app}/freeze"
        | "PUT /v1/apps/{app}/sequence" => ("admin", Scope::App),
        "GET /v1/incidents"
        | "GET /v1/silences"
        | "GET /v1/silences/{id}"
        | "GET /api/v2/alerts"
        | "GET /api/v2/alerts/groups"
        | "GET /api/v2/status"
        | "GET /api/v2/silences"
        | "GET /api/v2/silence/{id}"
        | "GET /v1/alerts" => (ALL, Scope::Everything),
        "POST /v1/silences"
        | "DELETE /v1/silences/{id}"
        | "POST /api/v2/silences"
        | "DELETE /api/v2/silence/{id}"
        | "POST /v1/alerts/{id}/retry"
        | "POST /v1/sinks/{name}/retry"
        | "POST /v1/alerts"
        | "POST /v1/alerts/resolve"
        | "POST /api/v2/alerts"
        | "POST /v1/sinks/{name}/test" => (ALERTERS, Scope::Everything),
        "GET /v1/jobs"
        | "GET /v1/jobs/{name}/runs"
        | "GET /v1/workspaces"
        | "GET /v1/workspaces/{id}"
        | "GET /v1/health"
        | "GET /metrics"
        | "GET /v1/replicas" => (READERS, Scope::Everything),
        "POST /v1/jobs/{name}/run"
        | "PUT /v1/jobs/{name}/pause"
        | "DELETE /v1/jobs/{name}/pause"
        | "PUT /v1/workspaces/{id}"
        | "DELETE /v1/workspaces/{id}" => ("admin", Scope::Everything),
        _ => panic!("say here who may use {route}"),
    }
}

struct Holder {
    secret: String,
    role: &'static str,
    apps: Option<&'static str>,
}

impl Holder {
    /// The request names an app of the tenant `acme`.
    fn may(&self, route: &str) -> bool {
        let (roles, scope) = rule(route);
        roles.contains(self.role)
            && self.apps.is_none_or(|apps| scope == Scope::Own || (scope == Scope::App && apps == "acme-*"))
    }

    fn check_answer(&self, route: &str, is_refused: bool, answer: &str) {
        assert_eq!(is_refused, !self.may(route), "{} of {:?}: {route}: {answer}", self.role, self.apps);
        assert!(self.apps != Some("zeta-*") || !answer.contains("hidden"), "{route}: {answer}");
    }
}

/// Every role, configured and made at run time, with no limit, with the apps of `acme`, and with those of another.
async fn holders(a: &mut Replica) -> Vec<Holder> {
    let mut all = Vec::new();
    a.token = Some(secret("admin"));
    for role in ["read", "publish", "alert", "admin"] {
        all.push(Holder { secret: secret(role), role, apps: None });
        for (name, apps) in [("hidden-all", None), ("hidden", Some("acme-*")), ("zeta", Some("zeta-*"))] {
            if role != "alert" || apps.is_none() {
                let token = json!({ "name": format!("{name}-{role}"), "role": role, "apps": apps.map(|apps| [apps]) });
                all.push(Holder {
                    secret: text(&a.post("/v1/tokens", token).await.is(201)["secret"]).into(),
                    role,
                    apps,
                });
            }
        }
    }
    all
}

/// An ended deployment of `acme-shop`, all of whose details say `hidden`.
async fn hidden_deployment(a: &mut Replica) -> Value {
    a.token = Some(secret("admin"));
    a.delete("/v1/apps/acme-shop/freeze").await;
    let request =
        json!({ "revision": "hidden", "tenant": "hidden", "if_busy": "queue", "params": { "run": "echo hidden" } });
    a.ends(&a.publish("acme-shop", request).await.is(202), "succeeded").await
}

#[actix::test]
async fn every_route_but_the_probes_needs_a_token_with_its_role_and_scope() {
    let world = World::new();
    let mut a = world.replica(&(COMMAND.to_owned() + &tokens())).await;
    let (holders, mut deployment) = (holders(&mut a).await, hidden_deployment(&mut a).await);
    let paths = a.get("/openapi.json").await.is(200)["paths"].as_object().unwrap().clone();
    assert!(paths.len() > 20);
    for (pattern, methods) in paths.iter().filter(|(path, _)| !["/healthz", "/readyz"].contains(&path.as_str())) {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let (route, lease) = (format!("{method} {pattern}"), uuid::Uuid::nil());
            let path =
                pattern.replace("{app}", "acme-shop").replace("{name}", "x").replace("{id}", text(&deployment["id"]));
            let body = match pattern.rsplit('/').next().unwrap() {
                "alerts" | "resolve" if pattern.starts_with("/v1") => json!({ "name": "x" }),
                "alerts" => json!([]),
                "silences" if pattern.starts_with("/v1") => json!({ "name": "x", "for": "1h", "reason": "x" }),
                "silences" => json!({ "matchers": [], "endsAt": "2030-01-01T00:00:00Z", "comment": "x" }),
                "tokens" => json!({ "name": "made", "role": "read" }),
                "{id}" => json!({ "sandbox_id": "x", "state": "gone" }),
                "start" | "renew" => json!({ "token": lease }),
                "append" => json!({ "token": lease, "offset": 0, "lines": [] }),
                "finish" => json!({ "token": lease, "status": "failed" }),
                _ => json!({}),
            };
            let path = path.replace("/stream", "/stream?wait=1ms");
            let mut send = async |token: Option<String>| {
                a.token = token;
                Reply::of(a.request(method.parse().unwrap(), &path).json(&body)).await
            };
            for token in [None, Some(secret("wrong")), Some(holders[1].secret.replace(['a', 'b'], "0"))] {
                send(token).await.is(401);
            }
            // Those who may go last, since they change what there is to hide.
            for may in [false, true] {
                for holder in holders.iter().filter(|holder| holder.may(&route) == may) {
                    let reply = send(Some(holder.secret.clone())).await;
                    holder.check_answer(&route, matches!(reply.status, 401 | 403), &reply.text);
                }
            }
            if method != "GET" {
                deployment = hidden_deployment(&mut a).await;
            }
        }
    }
    a.token = None;
    for path in ["/openapi.json", "/mcp", "/assets/main.js", "/nothing"] {
        a.get(path).await.refused(401, "unauthorized");
    }
    assert!(holders.iter().all(|holder| !a.log().contains(&holder.secret)));
}

#[actix::test]
async fn every_agent_tool_needs_a_token_with_its_role_and_scope() {
    let world = World::new();
    let mut a = world.replica(&(COMMAND.to_owned() + &tokens())).await;
    let (holders, deployment) = (holders(&mut a).await, hidden_deployment(&mut a).await);
    let connect = async |secret: &str| Agent::with_secret(&a, secret.into(), &ProtocolVersion::V_2026_07_28).await.0;
    let tools = connect(&secret("admin")).await.list_all_tools().await.unwrap();
    assert!(tools.len() >= 8);
    for holder in &holders {
        let agent = connect(&holder.secret).await;
        for tool in &tools {
            let mut arguments =
                json!({ "app": "acme-shop", "deployment_id": deployment["id"] }).as_object().unwrap().clone();
            arguments.retain(|name, _| {
                tool.input_schema.get("required").is_some_and(|all| all.as_array().unwrap().contains(&json!(name)))
            });
            let result = json!(
                agent.call_tool(CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments)).await.unwrap()
            )
            .to_string();
            holder.check_answer(&tool.name, result.contains("forbidden"), &result);
        }
    }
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
    a.publish("shop_eu", json!({})).await.is(202);
    assert_eq!(a.list("/v1/apps").await.iter().map(|app| text(&app["app"])).collect::<Vec<_>>(), ["blog", "shop_eu"]);
    assert_eq!((a.list("/v1/apps?search=shopxeu").await.len(), a.list("/v1/apps?search=SHOP-EU").await.len()), (0, 1));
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
