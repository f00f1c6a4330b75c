//! A rolling restart of three replicas behind HAProxy, under load.

use std::{cell::Cell, process::Command};

use futures_util::future::join_all;

use crate::support::{world::COMMAND, *};

const MAX_REQUESTS: usize = 200_000;

pub async fn balance(world: &World, replicas: &[Replica]) -> (Process, Replica) {
    let (mut haproxy, address) = (Command::new("/usr/sbin/haproxy"), own_address());
    haproxy.args(["-db", "-f"]).arg(repository("examples/deploy/haproxy.cfg")).env("LISTEN", address.to_string());
    haproxy.envs((1..).zip(replicas).map(|(n, replica)| (format!("REPLICA_{n}"), replica.address.to_string())));
    (Process::listening(&mut haproxy, address).await, Replica::new(world.path("balancer"), address))
}

async fn roll(world: &World, publish: &str, params: Value) -> usize {
    let sink = Far::start();
    let config = format!("drain_delay = '2s'\n{publish}{}", sink.sink("ops"));
    let mut replicas = join_all([(); 3].map(|()| world.replica_to_upgrade(&config))).await;
    let (_balancer, front) = balance(world, &replicas).await;
    let (done, requests) = (Cell::new(false), Cell::new(0));

    let client = async |n: usize| {
        let mut accepted = Vec::new();
        while !done.get() && requests.replace(requests.get() + 3) < MAX_REQUESTS {
            let reply = front.publish(&format!("app-{n}"), json!({ "params": params })).await;
            match reply.status {
                202 => accepted.push(reply.json),
                _ => drop(reply.refused(409, "publish_in_progress")),
            }
            front.app(&format!("app-{n}")).await;
            front.raise("load", &uuid::Uuid::new_v4().to_string()).await.is(202);
            pause(20).await;
        }
        accepted
    };
    let restart = async {
        for replica in &mut replicas {
            pause(1000).await;
            replica.stop().await;
            replica.start().await;
        }
        done.set(true);
    };
    let accepted = tokio::join!(join_all((0..8).map(client)), restart).0.concat();
    for deployment in &accepted {
        front.ends(deployment, "succeeded").await;
    }
    sink.takes("load", requests.get() / 3).await;
    println!("{} requests, none failed; {} builds, none lost", requests.get(), accepted.len());
    accepted.len()
}

#[actix::test]
async fn a_rolling_restart_fails_no_request_and_loses_no_command_build() {
    let world = World::new();
    assert_eq!(roll(&world, COMMAND, json!({ "run": "sleep 2.5" })).await, world.builds().len());
}

#[actix::test]
async fn a_rolling_restart_fails_no_request_and_loses_no_remote_build() {
    let remote = Orchestrator::start();
    assert_eq!(roll(&World::new(), &remote.setting(), json!({ "millis": 2500 })).await, remote.builds().len());
    assert!(remote.builds().iter().all(|build| build.puts == 1));
}
