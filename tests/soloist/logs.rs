//! Build logs: any bytes, the cap, masking, following and resuming.

use eventsource_stream::{Event, Eventsource};
use futures_util::{Stream, StreamExt};
use reqwest::Method;

use crate::support::{world::COMMAND, *};

async fn events(replica: &Replica, deployment: &Value, last: &str) -> impl Stream<Item = Event> + use<> {
    let request = replica.request(Method::GET, &format!("/v1/deployments/{}/events", text(&deployment["id"])));
    request.header("Last-Event-ID", last).send().await.unwrap().bytes_stream().eventsource().map(Result::unwrap)
}

#[actix::test]
async fn a_stream_resumes_on_another_replica_after_the_end() {
    let world = World::new();
    let [a, b] = world.replicas(COMMAND).await;
    let deployment = a.run("shop", "seq 150; gate; seq 151 300; echo; echo '  event: end'").await;
    let live: Vec<Event> = events(&b, &deployment, "").await.take(101).collect().await;
    assert_eq!((&*live[0].event, &*live[100].data, &*live[100].id), ("status", "100", "100"));
    world.open(&deployment);
    a.ends(&deployment, "succeeded").await;
    let mut rest: Vec<Event> = events(&a, &deployment, "100").await.collect().await;
    let end = rest.pop().unwrap();
    assert!(end.event == "end" && end.data.contains("succeeded"));
    let expected: Vec<String> = (101..=300).map(|n| n.to_string()).chain(["".into(), "  event: end".into()]).collect();
    assert_eq!(rest.into_iter().map(|event| event.data).collect::<Vec<_>>(), expected);
    assert_eq!(b.read(&deployment, "/log?tail=3").await.text, "300\n\n  event: end\n");
}

#[actix::test]
async fn binary_output_and_progress_bars_do_no_harm() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let run =
        r"printf 'a\0b\377\r\n\033[1m10%%\r50%%\033[0m\r' >&2; head -c 300000 /dev/urandom; printf '\nno newline'";
    let deployment = a.run("shop", run).await;
    a.ends(&deployment, "succeeded").await;
    let log = a.read(&deployment, "/log").await.text;
    assert!(log.starts_with("ab\u{fffd}\n10%\n50%\n") && log.ends_with("\nno newline\n"));
    assert!(!log.contains(|c: char| c.is_control() && !"\n\t".contains(c)));
}

#[actix::test]
async fn endless_output_is_capped_at_both_ends_and_the_lease_holds() {
    let world = World::new();
    let a = world.replica(&format!("{COMMAND}heartbeat = '200ms'\nlease = '3s'\nmax_log_bytes = 300000")).await;
    let deployment = a
        .run("shop", "echo first; timeout --foreground 5 yes 'a line of the middle of the log'; echo; echo last")
        .await;
    a.ends(&deployment, "succeeded").await;
    let log = a.read(&deployment, "/log").await.text;
    assert!(log.starts_with("first\n") && log.ends_with("\nlast\n"));
    assert!((200_000..=300_000).contains(&log.len()), "{}", log.len());
    assert_eq!(log.matches("lines were cut here").count(), 1);
}

#[actix::test]
async fn a_secret_printed_in_two_writes_is_masked_everywhere() {
    let world = World::new();
    let a = world.replica(&format!("{COMMAND}secrets = {{ KEY = 'correct-horse' }}")).await;
    let deployment = a
        .run("shop", "printf 'key: %s' ${KEY:0:5}; sleep 0.3; echo ${KEY:5}.; echo https://$KEY@x >$SOLOIST_URL_FILE")
        .await;
    let streamed: Vec<_> = events(&a, &deployment, "").await.collect().await;
    assert!(
        streamed.iter().any(|event| event.data == "key: ***.")
            && !streamed.iter().any(|event| event.data.contains("horse"))
    );
    assert_eq!(
        world.sql("SELECT text FROM logs UNION ALL SELECT url FROM deployments").await,
        ["key: ***.\n", "https://***@x"]
    );
}

#[actix::test]
async fn a_large_log_gets_through_a_slow_link() {
    let world = World::new();
    let proxy = Proxy::before(&world.database_url).await;
    let (a, b) = (world.replica(&(proxy.database(&world.database_url) + COMMAND)).await, world.replica("").await);
    proxy.set(Fault::Slow);
    let deployment = a.run("shop", "seq -f %0100g 60000").await;
    b.ends(&deployment, "succeeded").await;
    assert_eq!(b.read(&deployment, "/log").await.text.lines().count(), 60_000);
}
