//! The agent tools, through the official client, in the current and the previous protocol revision.

use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, ClientConfig, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};

use crate::{
    access::{secret, tokens},
    support::{world::COMMAND, *},
};

pub struct Agent(pub RunningService<RoleClient, ClientConfig>);

impl Agent {
    async fn connect(replica: &Replica, token: &str, version: &ProtocolVersion) -> Self {
        Self::with_secret(replica, secret(token), version).await
    }

    pub async fn with_secret(replica: &Replica, secret: String, version: &ProtocolVersion) -> Self {
        let config = StreamableHttpClientTransportConfig::with_uri(replica.url() + "/mcp").auth_header(secret);
        let transport = StreamableHttpClientTransport::with_client(http_client(), config);
        let lifecycle = match *version == ProtocolVersion::V_2025_11_25 {
            true => ClientLifecycleMode::Initialize,
            false => ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] },
        };
        let client = ClientConfig::default()
            .with_protocol_version(version.clone())
            .serve_with_lifecycle(transport, lifecycle)
            .await
            .unwrap();
        assert_eq!(&client.peer_info().unwrap().protocol_version, version);
        Self(client)
    }

    async fn call(&self, tool: &'static str, arguments: Value, is_error: bool) -> Value {
        let result = self
            .0
            .call_tool(CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone()))
            .await
            .unwrap();
        assert_eq!((result.is_error, result.content.len()), (Some(is_error), 1), "{result:?}");
        result.structured_content.unwrap_or_default()
    }
}

#[actix::test]
async fn b7_an_agent_that_loses_is_told_to_wait_and_a_real_failure_comes_with_its_log() {
    for version in [ProtocolVersion::V_2026_07_28, ProtocolVersion::V_2025_11_25] {
        let world = World::new();
        let [a, b] = world.replicas(&(COMMAND.to_owned() + &tokens())).await;
        let (one, two) = (Agent::connect(&a, "publish", &version).await, Agent::connect(&b, "shops", &version).await);
        let tools = one.0.list_all_tools().await.unwrap();
        let read_only: Vec<_> = tools
            .iter()
            .filter(|tool| tool.annotations.as_ref().unwrap().read_only_hint == Some(true))
            .map(|tool| &tool.name)
            .collect();
        assert_eq!(
            (tools.len(), read_only),
            (
                8,
                vec![
                    &"get_app".into(),
                    &"get_logs".into(),
                    &"list_apps".into(),
                    &"list_deployments".into(),
                    &"wait_for_deployment".into()
                ]
            )
        );

        let v1 = json!({ "app": "blog", "revision": "v1", "params": { "run": "gate; seq 100" } });
        let won = one.call("publish", v1.clone(), false).await;
        let id = json!({ "deployment_id": won["deployment_id"] });
        for (request, same) in [(v1, true), (json!({ "app": "blog", "revision": "v2" }), false)] {
            let lost = two.call("publish", request, false).await;
            assert_eq!(
                [&lost["outcome"], &lost["deployment_id"], &lost["same_request"]],
                [&json!("publish_in_progress"), &won["deployment_id"], &json!(same)]
            );
            assert!(text(&lost["next"]).contains("change nothing"));
        }
        let waited = two
            .call("wait_for_deployment", json!({ "deployment_id": won["deployment_id"], "seconds": 0 }), false)
            .await;
        assert_eq!(waited["status"], "building");
        world.open(&won["deployment"]);
        assert_eq!(two.call("wait_for_deployment", id.clone(), false).await["status"], "succeeded");
        assert!(text(&two.call("get_logs", id, false).await["log"]).starts_with("51\n"));
        let start = two
            .call("get_logs", json!({ "deployment_id": won["deployment_id"], "after_line": 0, "lines": 2 }), false)
            .await;
        assert_eq!(start, json!({ "log": "1\n2\n", "last_line": 2, "more": true }));

        let bad = two
            .call("publish", json!({ "app": "blog", "params": { "run": "echo no Dockerfile; exit 1" } }), false)
            .await;
        let failed = one.call("wait_for_deployment", json!({ "deployment_id": bad["deployment_id"] }), true).await;
        assert!(text(&failed["error"]).contains("status 1") && failed["log_tail"] == "no Dockerfile\n");
        assert!(!text(&failed["next"]).contains("unchanged") && text(&failed["next"]).contains("may have changed"));
        let history = two.call("list_deployments", json!({ "app": "blog", "limit": 1 }), false).await;
        let older = two.call("list_deployments", json!({ "app": "blog", "cursor": history["next"] }), false).await;
        assert_eq!(
            [&items(&history)[0]["id"], &items(&older)[0]["id"]],
            [&bad["deployment_id"], &won["deployment_id"]]
        );
        one.call("publish", json!({ "app": "foreign" }), false).await;
        let apps = two.call("list_apps", json!({}), false).await;
        assert_eq!(Vec::from_iter(items(&apps).iter().map(|app| text(&app["app"]))), ["blog"]);
        let back = two.call("rollback", json!({ "app": "blog", "to": won["deployment_id"] }), false).await;
        assert_eq!(
            one.call("cancel", json!({ "deployment_id": back["deployment_id"] }), false).await["status"],
            "cancelled"
        );
        assert_eq!(two.call("get_app", json!({ "app": "blog" }), false).await["live"]["revision"], "v1");

        assert_eq!(two.call("publish", json!({ "app": "other" }), true).await["code"], "forbidden");
        assert_eq!(
            Agent::connect(&a, "read", &version).await.call("publish", json!({ "app": "blog" }), true).await["code"],
            "forbidden"
        );
        assert_eq!(one.call("publish", json!({ "app": "a b" }), true).await["code"], "invalid_request");
        one.call("publish", json!({ "application": "blog" }), true).await;
    }
}

#[actix::test]
async fn an_agent_gets_the_result_of_an_equal_successor_and_of_no_other() {
    let world = World::new();
    let [replica] = world.replicas(&(COMMAND.to_owned() + &tokens())).await;
    let agent = Agent::connect(&replica, "publish", &ProtocolVersion::V_2026_07_28).await;
    let publish = async |revision: &str, run: &str| {
        agent
            .call(
                "publish",
                json!({ "app": "blog", "revision": revision, "params": { "run": run }, "queue": true }),
                false,
            )
            .await
    };
    let wait = async |accepted: &Value| {
        agent.call("wait_for_deployment", json!({ "deployment_id": accepted["deployment_id"] }), false).await
    };
    let holder = publish("v1", "gate").await;
    let (older, first) = (publish("v2", "true").await, publish("v3", "true").await);
    publish("v3", "true").await;
    let last = publish("v3", "true").await;
    world.open(&holder["deployment"]);
    let (result, lost) = (wait(&first).await, wait(&older).await);
    assert_eq!([&result["status"], &result["deployment_id"]], [&json!("succeeded"), &last["deployment_id"]]);
    assert_eq!([&lost["status"], &lost["deployment_id"]], [&json!("superseded"), &older["deployment_id"]]);
}
