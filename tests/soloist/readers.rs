//! Clients that stall or leave cost little, and not for long.

use std::fs;

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{world::COMMAND, *};

async fn send(replica: &Replica, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(replica.address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

fn get(deployment: &Value, rest: &str) -> String {
    format!("GET /v1/deployments/{}{rest} HTTP/1.1\r\nHost: localhost\r\n\r\n", text(&deployment["id"]))
}

#[actix::test]
async fn a_reader_that_never_reads_costs_a_small_buffer_and_is_dropped() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let deployment = a.run("shop", "yes '' | head -c 9000000").await;
    a.ends(&deployment, "succeeded").await;
    let resident_kib = || {
        let status = fs::read_to_string(format!("/proc/{}/status", a.process_id())).unwrap();
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    let files = || fs::read_dir(format!("/proc/{}/fd", a.process_id())).unwrap().count();
    let (memory_before, files_before, mut most) = (resident_kib(), files(), 0);
    let _readers =
        join_all((0..100).map(async |n| send(&a, &get(&deployment, ["/events", "/log"][n % 2])).await)).await;
    until("they are served", async || files() >= files_before + 100).await;
    until("they are dropped", async || {
        most = most.max(resident_kib());
        files() < files_before + 20
    })
    .await;
    assert!(most < memory_before + 64 * 1024, "from {memory_before} KiB to {most}");
}

#[actix::test]
async fn waiters_at_their_limit_keep_no_probe_out_and_give_their_places_back() {
    let world = World::new();
    let a = world.replica(&format!("max_requests = 2\n{COMMAND}")).await;
    let deployment = a.run("shop", "gate").await;
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call",
        "params": { "name": "wait_for_deployment", "arguments": { "deployment_id": deployment["id"], "seconds": 600 } } });
    let headers = "Host: localhost\r\nAccept: application/json, text/event-stream\r\nContent-Type: application/json";
    let agent = format!("POST /mcp HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{call}", call.to_string().len());
    for request in [get(&deployment, "?wait=10m"), agent] {
        let mut waiters = Vec::new();
        until("the places are taken", async || {
            waiters.push(send(&a, &request).await);
            a.read(&deployment, "?wait=1ms").await.status == 503
        })
        .await;
        for path in ["/readyz", "/metrics", "/v1/health"] {
            a.get(path).await.is(200);
        }
        drop(waiters);
        let wait = async |_| a.read(&deployment, "?wait=100ms").await.status;
        until("the places are free", async || join_all((0..8).map(wait)).await == [200; 8]).await;
    }
}

#[actix::test]
async fn senders_that_stall_in_a_body_block_no_other() {
    let world = World::new();
    let a = world.replica("").await;
    let head = "POST /api/v2/alerts HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8000000\r\n\r\n[";
    let stall = async |n: usize| send(&a, &(head.to_owned() + &" ".repeat(n % 2 * 300_000))).await;
    let stalled = join_all((0..80).map(stall)).await;
    for size in [10, 1_000_000] {
        let alert = json!([{ "labels": { "size": size.to_string() }, "annotations": { "text": "x".repeat(size) } }]);
        a.post("/api/v2/alerts", alert).await.is(200);
    }
    assert!(stalled[0].try_read(&mut [0]).is_err(), "the first of them has not even timed out");
}
