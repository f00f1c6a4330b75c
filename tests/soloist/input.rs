//! Input as people and platforms really give it.

use reqwest::Method;

use crate::support::{world::COMMAND, *};

#[actix::test]
async fn a_platforms_own_variables_and_empty_ones_do_not_stop_the_start() {
    let world = World::new();
    let mut a = world.prepare(COMMAND);
    for service in ["SOLOIST", "SOLOIST_ALERTS", "SOLOIST_PUBLISH", "SOLOIST_JOBS", "SOLOIST_RECONCILE_HEADLESS"] {
        for (end, value) in [
            ("SERVICE_HOST", "127.0.0.1"),
            ("SERVICE_PORT", "80"),
            ("SERVICE_PORT_HTTP", "80"),
            ("PORT", "tcp://127.0.0.1:80"),
            ("PORT_80_TCP", "tcp://127.0.0.1:80"),
            ("PORT_80_TCP_PROTO", "tcp"),
        ] {
            a.set(&[(&format!("{service}_{end}"), value)]);
        }
    }
    a.set(
        &[
            "SOLOIST_REDIS_URL",
            "SOLOIST_DATABASE_URL",
            "SOLOIST_PUBLISH_LEASE",
            "SOLOIST_RECONCILE_API_KEY",
            "SOLOIST_LOG",
        ]
        .map(|name| (name, "")),
    );
    a.set(&[("SOLOIST_PUBLISH_SECRETS_DB_PORT", "5432")]);
    let findings = a.check().await.exits(0).out;
    assert!(!findings.contains("fits no key"), "{findings}");
    a.start().await;
    a.ends(&a.run("shop", "[ $DB_PORT = 5432 ]").await, "succeeded").await;

    let mut alone = world.prepare("database_url = 'absent'");
    alone.set(&[("SOLOIST_DATABASE_URL", "")]);
    assert!(
        alone.check().await.exits(1).err.contains("SOLOIST_DATABASE_URL is empty"),
        "a private database is no guess to make"
    );
}

#[actix::test]
async fn params_keep_their_names_and_digits_and_stay_readable_for_format_1() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let body = r#"{"params": {"dry-run": true, "canary.share": 0.50, "run": "echo $SOLOIST_PARAM_DRY_RUN $SOLOIST_PARAM_CANARY_SHARE; gate"}}"#;
    let publish = async || Reply::of(a.request(Method::POST, "/v1/apps/my_app/publish").body(body)).await;
    let deployment = publish().await.is(202);
    assert_eq!(publish().await.is(409)["same_request"], true);
    world.open(&deployment);
    let ended = a.ends(&deployment, "succeeded").await;
    assert_eq!(
        [&ended["slug"], &ended["params"]["dry-run"], &ended["params"]["canary.share"]],
        ["my-app", "true", "0.50"]
    );
    assert_eq!(a.read(&deployment, "/log").await.text, "true 0.50\n");
    assert_eq!(
        world.sql("SELECT jsonb_object_keys(params) FROM deployments").await,
        ["run", "dry_run", "canary_share"]
    );
}

#[actix::test]
async fn no_error_names_a_rust_type() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let (nil, mut errors) = (uuid::Uuid::nil(), Vec::new());
    for config in [
        "max_requests = 'many'",
        "max_requests = -1",
        "publish = 1",
        "[publish]\nmax_log_bytes = 1.5",
        "[sinks]",
        "standalone = 'yes'",
    ] {
        errors.push(world.prepare(config).check().await.exits(1).err);
    }
    for (path, body) in [
        ("/v1/apps/shop/publish", json!({ "sequence": 1.5 })),
        ("/v1/apps/shop/publish", json!({ "params": [] })),
        ("/v1/apps/shop/rollback", json!({ "to": 1 })),
        ("/api/v2/alerts", json!({})),
        ("/api/v2/alerts", json!([7])),
    ] {
        errors.push(a.post(path, body).await.text);
    }
    for path in [
        "/v1/apps?limit=x",
        "/v1/apps?limit=99999999999",
        "/v1/deployments/7",
        &format!("/v1/deployments/{nil}/log?tail=0"),
    ] {
        errors.push(a.get(path).await.text);
    }
    for arguments in [
        &["publish", "shop", "--sequence", "x"][..],
        &["history", "shop", "-n", "0"],
        &["reset-sequence", "shop", "--to", "v1"],
    ] {
        errors.push(a.cli(arguments).await.exits(2).err);
    }
    let arguments = json!({ "deployment_id": nil, "seconds": "soon" });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "wait_for_deployment", "arguments": arguments } });
    errors.push(
        Reply::of(a.request(Method::POST, "/mcp").header("accept", "application/json, text/event-stream").json(&call))
            .await
            .text,
    );
    let rust = regex::Regex::new(
        r"[uif](32|64|size)\b|struct |a sequence|a map|invalid (type|digit|value:)|target type|UUID|non-?zero",
    )
    .unwrap();
    for error in errors {
        assert!(error.contains("this ") && !rust.is_match(&error), "{error}");
    }
}

#[actix::test]
async fn a_capital_m_is_refused_wherever_a_length_of_time_is_read() {
    let world = World::new();
    let a = world.replica("").await;
    for error in [
        world.prepare("[[jobs]]\nname = 'bill'\nevery = '1M'\ncommand = ['true']").check().await.exits(1).err,
        a.post("/v1/alerts", json!({ "name": "x", "window": "1M" })).await.text,
        a.cli(&["alert", "raise", "x", "--window", "1M"]).await.exits(2).err,
        a.get(&format!("/v1/deployments/{}?wait=1M", uuid::Uuid::nil())).await.text,
    ] {
        assert!(error.contains("minutes or months"), "{error}");
    }
}

#[actix::test]
async fn a_size_with_a_unit_is_told_to_be_a_whole_number() {
    let world = World::new();
    let mut a = world.prepare(COMMAND);
    a.set(&[("SOLOIST_PUBLISH_MAX_LOG_BYTES", "10MB")]);
    let error = a.check().await.exits(1).err;
    assert!(error.contains("SOLOIST_PUBLISH_MAX_LOG_BYTES: this must be a whole number"), "{error}");
}
