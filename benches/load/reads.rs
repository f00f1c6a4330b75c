//! Reads of the large database, through each interface.

use std::time::Duration;

use soloist_actors::{Coordinator, GetApp};

use crate::{
    client::{Traffic, repeat, request},
    handle,
    latencies::{self, each, timed},
    length,
    scale::APPS,
    site::Site,
    support::{browser::Browser, *},
};

pub async fn run(site: &Site, replica: &Replica) {
    println!("\nreads at that size, ms");
    let deployment = |n: u32| format!("00000000-0000-7000-8000-{:012x}", u64::from(n) * 10 + 9);
    let paths = [
        "/v1/apps?cursor=app-N",
        "/v1/apps?search=app-N",
        "/v1/apps/app-N",
        "/v1/apps/app-N/deployments",
        "/v1/deployments/ID",
        "/v1/deployments/ID/log",
        "/v1/alerts",
        "/v1/alerts?name=kind-7",
        "/v1/workspaces?cursor=workspace-N",
        "/v1/workspaces/workspace-N",
        "/v1/jobs",
        "/v1/jobs/meter/runs",
        "/v1/replicas",
        "/metrics",
        "/",
    ];
    for path in paths {
        let get = move || {
            let n = fastrand::u32(1..=APPS);
            request("GET", &path.replace('N', &n.to_string()).replace("ID", &deployment(n)), "")
        };
        latencies::report(path, Traffic::new(200, "", get).times(replica.address, 1, 1000).await.latencies);
    }
    let app = || any("app-N");
    let call = move || json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "get_app", "arguments": { "app": app() } } });
    let mcp = Traffic::new(200, "succeeded", move || request("POST", "/mcp", &call().to_string()));
    latencies::report("MCP get_app", mcp.times(replica.address, 1, 1000).await.latencies);
    let soloist = Coordinator::builder(handle::settings(&site.world)).start().await.unwrap();
    let send = async move || assert!(soloist.send(GetApp(app().parse().unwrap())).await.unwrap().live.is_some());
    latencies::report("the message GetApp", repeat(vec![send], length(), 1000).await.latencies);
    for command in ["status", "status app-N", "history app-N", "alert list", "workspace list"] {
        let call = async || {
            let command = any(command);
            timed(async { replica.cli(&command.split(' ').collect::<Vec<_>>()).await.exits(0) }).await
        };
        each(&format!("soloist {command}"), 100, call).await;
    }
    page(site, replica).await;
}

fn any(text: &str) -> String {
    text.replace('N', &fastrand::u32(1..=APPS).to_string())
}

/// By the browser's clock, from the navigation to the frame that shows its list.
async fn page(site: &Site, replica: &Replica) {
    let browser = Browser::start(&site.world).await;
    let look = "() => document.querySelector('td, .timeline') ? done(performance.now()) : requestAnimationFrame(look)";
    let shown = format!("new Promise(done => {{ const look = {look}; look() }})");
    for view in ["apps", "apps/app-N", "alerts", "workspaces"] {
        let open = async || {
            browser.call("/url", json!({ "url": "about:blank" })).await;
            browser.open(replica, &any(view)).await;
            Duration::from_secs_f64(browser.evaluate(&shown).await.as_f64().unwrap() / 1000.0)
        };
        each(&format!("the page at #/{view}"), 20, open).await;
    }
}
