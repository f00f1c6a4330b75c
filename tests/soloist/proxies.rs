//! Soloist behind HAProxy and nginx.

use std::{fs, process::Command};

use reqwest::Method;

use crate::{
    access::{secret, tokens},
    rolling::balance,
    support::{world::COMMAND, *},
};

async fn nginx(world: &World, address: std::net::SocketAddr, recipe: &str) -> (Process, Replica) {
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {paths} {recipe} }}"
    );
    fs::write(world.path("nginx.conf"), config).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(world.folder.path());
    let mut front = Replica::new(world.path("nginx"), address);
    front.token = Some(secret("admin"));
    (Process::listening(&mut nginx, address).await, front)
}

#[actix::test]
async fn every_command_works_behind_nginxs_default_proxy_pass() {
    let (world, address) = (World::new(), own_address());
    let a = world
        .replica(&format!("{COMMAND}[[jobs]]\nname = 'tick'\nevery = '1h'\ncommand = ['true']\n{}", tokens()))
        .await;
    let (_nginx, front) =
        nginx(&world, address, &format!("server {{ listen {address}; location / {{ proxy_pass {}; }} }}", a.url()))
            .await;
    assert!(
        front
            .cli(&["publish", "shop", "-p", "run=echo one; sleep 0.2; echo two"])
            .await
            .exits(0)
            .out
            .starts_with("one\ntwo\n")
    );
    assert_eq!(front.cli(&["logs", "shop"]).await.exits(0).out, "one\ntwo\n");
    for line in [
        "alert test log",
        "alert raise x",
        "job run tick",
        "job pause tick",
        "job resume tick",
        "freeze shop",
        "unfreeze shop",
        "delete shop",
        "ready",
    ] {
        front.cli(&line.split(' ').collect::<Vec<_>>()).await.exits(0);
    }
}

#[actix::test]
async fn the_nginx_recipe_serves_any_client_and_passes_over_a_dead_replica() {
    let (world, address) = (World::new(), own_address());
    let [mut a, b] = world.replicas(&(COMMAND.to_owned() + &tokens())).await;
    let recipe = fs::read_to_string(repository("examples/deploy/nginx.conf")).unwrap();
    let addresses = [("7654", a.address), ("7655", b.address), ("8080", address)];
    let recipe = addresses
        .iter()
        .fold(recipe, |recipe, (port, own)| recipe.replace(&format!("127.0.0.1:{port}"), &own.to_string()));
    let (_nginx, front) = nginx(&world, address, &recipe).await;
    a.kill();
    let deployment = Reply::of(front.request(Method::POST, "/v1/apps/shop/publish")).await.is(202);
    front.ends(&deployment, "succeeded").await;
    assert!(front.read(&deployment, "/events").await.text.contains("event: end"));
    front
        .post("/api/v2/alerts", json!([{ "labels": { "a": "b" }, "annotations": { "text": "x".repeat(2 << 20) } }]))
        .await
        .is(200);
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let agent = front
        .request(Method::POST, "/mcp")
        .header("origin", front.url())
        .header("accept", "application/json, text/event-stream");
    Reply::of(agent.json(&list)).await.is(200);
}

#[actix::test]
async fn without_postgres_alerts_pass_haproxy_and_the_images_health_check() {
    let (world, sink) = (World::new(), Far::start());
    let proxy = Proxy::before(&world.database_url).await;
    let replicas = world.replicas::<3>(&(proxy.database(&world.database_url) + &sink.sink("ops"))).await;
    let (_balancer, front) = balance(&world, &replicas).await;
    proxy.set(Fault::Cut);
    for replica in &replicas {
        until("it is not ready", async || replica.cli(&["ready"]).await.code == 75).await;
    }
    pause(1500).await;
    front.raise("x", "").await.is(202);
    let image = fs::read_to_string(repository("Dockerfile")).unwrap();
    let check: Vec<&str> =
        image.lines().find_map(|line| serde_json::from_str(line.split_once("s CMD ")?.1).ok()).unwrap();
    replicas[0].cli(&check[1..]).await.exits(0);
}
