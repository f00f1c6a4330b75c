//! The peers, each started afresh with its durable defaults. `scripts/bench-peers` installs them.

use std::{fs, net::SocketAddr, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Load,
    client::{Sample, Traffic, new_key, request},
    compare::Figures,
    etcd_grpc, length, prometheus,
    receiver::Receiver,
    site::resident,
    support::*,
};

fn installed(path: &str) -> PathBuf {
    PathBuf::from(std::env::var("PEERS").unwrap()).join(path)
}

async fn node(script: &str, address: SocketAddr, more: &[&str]) -> Process {
    let mut node = Command::new("node");
    Process::listening(
        node.arg(installed(script)).args([address.ip().to_string(), address.port().to_string()]).args(more),
        address,
    )
    .await
}

async fn succeeds(request: impl Fn() -> reqwest::RequestBuilder) {
    until("the peer is ready", async || request().send().await.is_ok_and(|response| response.status().is_success()))
        .await;
}

async fn figures(load: Load, server: &Process, drive: impl Future<Output = Sample>) -> Figures {
    let idle = resident(server);
    let mut sample = drive.await;
    let value = if load == Load::Single { sample.millis(0.5) } else { sample.rate() };
    Figures { value, memory: Some((idle, resident(server))), postgres_memory: None }
}

pub async fn restate(load: Load, options: &[&str]) -> Figures {
    let (folder, client, [node_address, admin, ingress, worker]) =
        (tempfile::tempdir().unwrap(), http_client(), [(); 4].map(|()| own_address()));
    let config = format!(
        "disable-telemetry = true\nlisten-mode = 'tcp'\nlog-filter = 'error'\nbind-address = '{node_address}'\nadvertised-address = 'http://{node_address}'\n\
         [admin]\nbind-address = '{admin}'\n[ingress]\nbind-address = '{ingress}'"
    );
    fs::write(folder.path().join("restate.toml"), config).unwrap();
    let _worker = node("restate-worker.js", worker, &[]).await;
    let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let mut command = Command::new(installed(&format!(
        "node_modules/@restatedev/restate-server-linux-{platform}/bin/restate-server"
    )));
    let server = Process::listening(
        command.args(["-c", "restate.toml", "--base-dir", "data"]).args(options).current_dir(&folder),
        ingress,
    )
    .await;
    succeeds(|| client.post(format!("http://{admin}/deployments")).json(&json!({ "uri": format!("http://{worker}") })))
        .await;
    // Enough keys to wake every partition.
    for _ in 0..100 {
        succeeds(|| client.post(format!("http://{ingress}/Cycle/{}/run", new_key()))).await;
    }
    succeeds(|| client.post(format!("http://{ingress}/Hold/held/run/send?delay=1h"))).await;
    let traffic = match load {
        Load::Storm => Traffic::new(202, "PreviouslyAccepted", || request("POST", "/Hold/held/run/send", "")),
        Load::Cycle => Traffic::new(200, "done", || request("POST", &format!("/Cycle/{}/run", new_key()), "")),
        _ => Traffic::new(202, "\"Accepted", || request("POST", &format!("/Hold/{}/run/send?delay=1h", new_key()), "")),
    };
    figures(load, &server, traffic.drive(&[ingress], load.connections(), length())).await
}

pub async fn start_etcd() -> (Process, tempfile::TempDir, SocketAddr) {
    let (folder, address, peer) = (tempfile::tempdir().unwrap(), own_address(), own_address());
    let options = format!(
        "--data-dir data --listen-client-urls http://{address} --advertise-client-urls http://{address} --listen-peer-urls http://{peer} \
         --initial-advertise-peer-urls http://{peer} --initial-cluster default=http://{peer}"
    );
    let server = Process::listening(Command::new("etcd").args(options.split(' ')).current_dir(&folder), address).await;
    succeeds(|| http_client().get(format!("http://{address}/health"))).await;
    (server, folder, address)
}

pub async fn etcd(load: Load, grpc: bool) -> Figures {
    let (server, _folder, address) = start_etcd().await;
    if grpc {
        return figures(load, &server, etcd_grpc::drive(address, load)).await;
    }
    let claim = || {
        let key = BASE64_STANDARD.encode(new_key());
        let body = format!(
            r#"{{"compare":[{{"key":"{key}","target":"CREATE","create_revision":0}}],"success":[{{"request_put":{{"key":"{key}","value":"eA=="}}}}],"failure":[{{"request_range":{{"key":"{key}"}}}}]}}"#
        );
        request("POST", "/v3/kv/txn", &body)
    };
    figures(
        load,
        &server,
        Traffic::new(200, "\"succeeded\":true", claim).drive(&[address], load.connections(), length()),
    )
    .await
}

pub async fn pg_boss(load: Load) -> Figures {
    let (postgres, address) = (Postgres::start(), own_address());
    let server =
        node("pg-boss-server.js", address, &[&postgres.url(), if load == Load::Cycle { "work" } else { "" }]).await;
    let traffic = Traffic::new(202, "id", || request("POST", &format!("/{}", new_key()), ""));
    let mut figures = figures(load, &server, traffic.drive(&[address], load.connections(), length())).await;
    if load == Load::Cycle {
        figures.value = Reply::of(http_client().get(format!("http://{address}"))).await.json.as_f64().unwrap()
            / length().as_secs_f64();
    }
    figures
}

/// Its development server, on SQLite. That is not how it runs in production.
pub async fn temporal(load: Load) -> Figures {
    // Its parts look for each other on this address.
    let [grpc, address] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], own_address().port())));
    let folder = tempfile::tempdir().unwrap();
    let options = format!(
        "server start-dev --headless --log-level error --db-filename data --ip {} --port {} --http-port {}",
        address.ip(),
        grpc.port(),
        address.port()
    );
    let mut command = Command::new("temporal");
    let server = Process::listening(command.args(options.split(' ')).current_dir(&folder), address).await;
    let (path, body) =
        ("/api/v1/namespaces/default/workflows", r#"{"workflowType":{"name":"hold"},"taskQueue":{"name":"none"}}"#);
    succeeds(|| http_client().post(format!("http://{address}{path}/held")).body(body)).await;
    let traffic = match load {
        Load::Storm => Traffic::new(409, "already running", move || request("POST", &format!("{path}/held"), body)),
        _ => Traffic::new(200, "runId", move || request("POST", &format!("{path}/{}", new_key()), body)),
    };
    figures(load, &server, traffic.drive(&[address], load.connections(), length())).await
}

pub async fn alertmanager(load: Load) -> Figures {
    let (folder, address, receiver) = (tempfile::tempdir().unwrap(), own_address(), Receiver::start());
    let config = json!({
        "route": { "receiver": "ops", "group_by": ["..."], "group_wait": "0s", "repeat_interval": "24h" },
        "receivers": [{ "name": "ops", "webhook_configs": [{ "url": format!("http://{}", receiver.address) }] }],
    });
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let options = format!(
        "--config.file=config.json --storage.path=data --web.listen-address={address} --cluster.listen-address= --log.level=error"
    );
    let server = Process::listening(
        Command::new("prometheus-alertmanager").args(options.split(' ')).current_dir(&folder),
        address,
    )
    .await;
    if matches!(load, Load::Firings | Load::Repeats | Load::Resolves) {
        let (idle, value) = (resident(&server), prometheus::rate(load, &[address], &receiver).await);
        return Figures { value, memory: Some((idle, resident(&server))), postgres_memory: None };
    }
    let alert = |key: String| {
        request("POST", "/api/v2/alerts", &format!(r#"[{{"labels":{{"alertname":"low_credits","key":"{key}"}}}}]"#))
    };
    let traffic = Traffic::new(200, "", move || {
        alert(if load == Load::Duplicates { fastrand::u32(..1000).to_string() } else { new_key() })
    });
    if load == Load::Duplicates {
        traffic.times(address, 8, 20_000).await;
    }
    let mut figures = figures(load, &server, traffic.drive(&[address], load.connections(), length())).await;
    if load == Load::Delivered {
        figures.value = receiver.alerts() / length().as_secs_f64();
    }
    figures
}
