//! Requests as people really send them, bad ones, and paging.

use reqwest::Method;

use crate::support::*;

const ACCEPT_ONLY: &str = "[publish]\ncommand = ['true']\nmax_builds = 0";

#[actix::test]
async fn untidy_bodies_give_the_same_result_as_clean_ones() {
    let world = World::new();
    let a = world.replica(ACCEPT_ONLY).await;
    let send = async |app: &str, body: &'static str| {
        Reply::of(a.request(Method::POST, &format!("/v1/apps/{app}/publish")).body(body)).await
    };
    send("shop", r#"{"revision":"v1","slug":"store","params":{"n":"1"}}"#).await.is(202);
    let untidy = "\u{feff}\r\n{ \"revision\": \"v1\\n\", \"slug\": \" Store \", \"params\": {\"n\": 1}, \"if_busy\": \"Reject\", \"sequence\": null }\r\n";
    assert_eq!(send("shop", untidy).await.is(409)["same_request"], true);
    send("empty", "").await.is(202);
    assert_eq!(send("empty", r#"{"params": null, "if_busy": null}"#).await.is(409)["same_request"], true);
}

#[actix::test]
async fn a_bad_request_gets_a_problem_that_names_its_cause() {
    let world = World::new();
    let a = world.replica(ACCEPT_ONLY).await;
    let deep = format!(r#"{{"params":{{"a":{}}}}}"#, "[".repeat(5000));
    for (body, cause) in [
        ("{", "not valid JSON"),
        ("[]", "not a JSON object"),
        ("revision=v1", "not a JSON object"),
        (r#"{"revison":"v1"}"#, "unknown field `revison`"),
        (r#"{"revision":""}"#, "revision is empty"),
        (r#"{"revision":"a\u0000"}"#, "control character"),
        (r#"{"revision":"a","revision":"b"}"#, "duplicate field"),
        (r#"{"slug":"xn--a"}"#, "slug: "),
        (r#"{"if_busy":"wait"}"#, "if_busy: "),
        (r#"{"sequence":"8"}"#, "sequence: "),
        (r#"{"params":{"a":{"b":1}}}"#, "not text"),
        (&deep, "not valid JSON"),
    ] {
        let problem = Reply::of(a.request(Method::POST, "/v1/apps/shop/publish").body(body.to_owned()))
            .await
            .refused(400, "invalid_request");
        assert!(text(&problem["detail"]).contains(cause), "{problem}");
    }
    a.post("/v1/apps/shop/publish?revision=v1", json!({})).await.refused(400, "invalid_request");
    let nil = uuid::Uuid::nil();
    for path in [
        "/v1/apps/a%20b",
        "/v1/apps/%00",
        "/v1/deployments/7",
        "/v1/apps?limit=0",
        "/v1/apps?limit=x",
        "/v1/apps?search=%00",
        "/v1/alerts?cursor=x",
        &format!("/v1/deployments/{nil}?wait=1h"),
    ] {
        a.get(path).await.refused(400, "invalid_request");
    }
    for path in ["/v1/apps/shop", "/v1/apps/shop/deployments", "/v2", &format!("/v1/deployments/{nil}/events")] {
        a.get(path).await.refused(404, "not_found");
    }
    let wrong_method = a.get("/v1/apps/shop/publish").await;
    assert_eq!(wrong_method.headers["allow"], "POST");
    wrong_method.refused(405, "method_not_allowed");
    assert_eq!(world.count("apps").await, 0);
}

#[actix::test]
async fn paging_gives_each_item_once() {
    let world = World::new();
    let a = world.replica(ACCEPT_ONLY).await;
    for n in 0..12 {
        a.publish(&format!("app-{n:02}"), json!({})).await.is(202);
        a.publish("zed", json!({ "revision": format!("{:02}", 11 - n), "if_busy": "queue" })).await.is(202);
        a.raise("x", &format!("{:02}", 11 - n)).await.is(202);
        a.put(&format!("/v1/workspaces/{n:02}"), json!({ "sandbox_id": "s", "state": "gone" })).await.is(200);
    }
    for (path, field) in [
        ("/v1/apps?search=app&", "app"),
        ("/v1/apps/zed/deployments?", "revision"),
        ("/v1/alerts?", "subject"),
        ("/v1/alerts?name=x&", "subject"),
        ("/v1/workspaces?", "id"),
    ] {
        let (mut seen, mut cursor) = (Vec::new(), json!(""));
        while let Some(after) = cursor.as_str() {
            let page = a.get(&format!("{path}limit=4&cursor={after}")).await.is(200);
            assert_eq!(items(&page).len(), 4);
            seen.extend(
                items(&page).iter().map(|item| text(&item[field]).trim_start_matches("app-").parse::<usize>().unwrap()),
            );
            cursor = page["next"].clone();
        }
        assert_eq!(seen, (0..12).collect::<Vec<_>>(), "{path}");
    }
}

#[actix::test]
async fn schemathesis_finds_no_server_error_and_no_reply_outside_the_schema() {
    let world = World::new();
    let a = world
        .replica("[publish]\ncommand = ['echo', 'built']\n[[jobs]]\nname = '0'\nevery = '1h'\ncommand = ['true']")
        .await;
    a.ends(&a.publish("0", json!({})).await.is(202), "succeeded").await;
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut command = std::process::Command::new("schemathesis");
    command.args([
        "run",
        &format!("{}/openapi.json", a.url()),
        "--checks",
        checks,
        // It takes the schema of a stream for that of the lines around the data. Generated clients test those two routes.
        "--exclude-path-regex=/(stream|\\{id\\}/events)$",
        "--seed=1",
        "--max-examples=15",
        "--phases=coverage,fuzzing",
    ]);
    servers::run(command.args(["--suppress-health-check=all"]).current_dir(world.folder.path()));
}
