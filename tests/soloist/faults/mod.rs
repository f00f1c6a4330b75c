//! A seeded fault run: three replicas under mixed load while processes, stores and links break.
//!
//! `FAULTS` sets the number of faults in each of its two tests, and `SEED` their order.

mod alerts;
mod callers;
mod checker;
mod episodes;
mod feed;
mod load;

use std::{cell::Cell, collections::BTreeMap, ops::Range, time::Instant};

use futures_util::future::{OptionFuture, join_all};
use nix::sys::signal::Signal;

use self::{checker::Evidence, load::Load};
use crate::support::{world::SHORT_LEASE, *};

/// The meter's command records its window, and any overlap, as the deploy script does.
const METER: &str = "[[jobs]]\nname = 'meter'\nevery = '1s'\ncatch_up = true\ncommand = ['bash', '-c', \
    'exec 9>lock-meter; flock -n 9 || echo meter >>overlaps; echo $SOLOIST_WINDOW_START >>windows; sleep 0.1']\n";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Kill,
    Freeze,
    Restart,
    PostgresCrash,
    RedisFlush,
    PostgresLink,
    RedisLink,
    OrchestratorLink,
}

#[derive(Debug)]
struct Struck {
    kind: Kind,
    /// None when it struck a store, and so every replica.
    replica: Option<usize>,
    during: Range<Instant>,
}

struct Site {
    postgres: Postgres,
    redis: Redis,
    replicas: Vec<Replica>,
    /// For each replica: its links to PostgreSQL, to Redis and, if there is one, to the orchestrator.
    links: Vec<Vec<Proxy>>,
}

impl Site {
    /// Breaks one thing for a while, and mends it.
    async fn break_something(&mut self, random: &mut fastrand::Rng) -> Struck {
        let (at, began) = (random.usize(..3), Instant::now());
        // Most are brief, and some outlast a lease.
        let length = pause(if random.u8(..6) == 0 { random.u64(3000..4500) } else { random.u64(20..600) });
        // The link to PostgreSQL is chosen twice as often as each of the others.
        let (replica, link) = (&mut self.replicas[at], random.usize(..=self.links[at].len()).saturating_sub(1));
        let kind = match random.u8(..12) {
            0 | 1 => {
                replica.kill();
                length.await;
                replica.start().await;
                Kind::Kill
            }
            2 | 3 => {
                replica.signal(Signal::SIGSTOP);
                length.await;
                replica.signal(Signal::SIGCONT);
                Kind::Freeze
            }
            4 => {
                replica.stop().await;
                replica.start().await;
                Kind::Restart
            }
            5 => {
                self.postgres.crash();
                length.await;
                self.postgres.start_again();
                Kind::PostgresCrash
            }
            6 => {
                self.redis.call(&["flushall"]);
                Kind::RedisFlush
            }
            kind => {
                self.links[at][link].set([Fault::Cut, Fault::Stall, Fault::DropReplies][kind as usize % 3]);
                length.await;
                self.links[at][link].set(Fault::None);
                [Kind::PostgresLink, Kind::RedisLink, Kind::OrchestratorLink][link]
            }
        };
        let replica = (!matches!(kind, Kind::PostgresCrash | Kind::RedisFlush)).then_some(at);
        Struck { kind, replica, during: began..Instant::now() }
    }
}

/// A defect that is put in, to show that the checker finds it.
#[derive(Clone, Copy, PartialEq)]
enum Defect {
    UnguardedAlerts,
    SerialCursor,
}

async fn run(remote: Option<Orchestrator>, faults: u64, defect: Option<Defect>) {
    let seed = setting("SEED", 1);
    let (postgres, redis, sink) = (Postgres::start(), Redis::start().await, Far::start());
    let world = World::on(postgres.url());
    let mut site = Site { postgres, redis, replicas: Vec::new(), links: Vec::new() };
    let publish = remote.as_ref().map_or(SHORT_LEASE.into(), |remote| {
        remote.setting() + "heartbeat = '300ms'\nlease = '3s'\nrequest_timeout = '1s'\n"
    });
    let (database, redis_url) = (world.database_url.clone(), format!("redis://{}", site.redis.address));
    let config = format!(
        "database_url = '{database}'\nredis_url = '{redis_url}'\njob_heartbeat = '300ms'\njob_lease = '3s'\n{publish}max_builds = 2\n{METER}{}",
        sink.sink("ops")
    );
    for at in 0..3 {
        let links = join_all(
            [&database, &redis_url]
                .into_iter()
                .chain(remote.iter().map(|remote| &remote.far.url))
                .map(|url| Proxy::before(url)),
        )
        .await;
        // The path tells the checker which replica sent each delivery.
        let config = config.replace(&format!("'{}'", sink.url), &format!("'{}/{at}'", sink.url));
        site.replicas
            .push(world.replica_to_upgrade(&links.iter().fold(config, |config, link| link.through(&config))).await);
        site.links.push(links);
    }

    if defect == Some(Defect::SerialCursor) {
        feed::use_serial_cursor(&world).await;
    }
    let (urls, done) = (Vec::from_iter(site.replicas.iter().map(Replica::url)), Cell::new(false));
    let load = Load::new(urls.clone(), if defect == Some(Defect::UnguardedAlerts) { 10 } else { 0 });
    // The released version has no feed and no silences.
    let mut reader = std::env::var_os("UPGRADE_FROM").is_none().then(feed::Reader::default);
    let clients = if reader.is_some() && defect.is_none() { 2 } else { 0 };
    let episodes = join_all((0..clients).map(|client| episodes::run(&urls, seed * 100 + client, &done)));
    let read = OptionFuture::from(reader.as_mut().map(|reader| reader.follow(&urls, seed, &done)));
    let mut struck = Vec::new();
    let strike = async {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..faults {
            struck.push(site.break_something(&mut random).await);
            pause(random.u64(..300)).await;
        }
        done.set(true);
    };
    let callers =
        (0..if remote.is_none() { 3 } else { 0 }).map(|caller| callers::run(&world, &urls, seed * 100 + caller, &done));
    let (runs, episodes, ..) = tokio::join!(
        join_all(callers),
        episodes,
        strike,
        read,
        join_all((0..8).map(|client| load.run(seed * 100 + client, faults * 400, &done)))
    );

    // Everything must recover unaided.
    join_all(site.replicas.iter().map(Replica::ready)).await;
    until("each deployment has ended", async || world.count("deployments WHERE finished_at IS NULL").await == 0).await;
    let due = "incidents WHERE ends_at IS NOT NULL OR key IN (SELECT key FROM withheld WHERE until <= now())";
    until("each end has been dealt with", async || world.count(due).await == 0).await;
    until("the outbox is empty", async || world.count("outbox").await == 0).await;
    until("the job has caught up", async || world.count("jobs WHERE done_until > now()").await == 1).await;
    // They queue, since a request that a fault has held up can still arrive after its caller has given up.
    for (app, replica) in (0..load::APPS).zip(site.replicas.iter().cycle()) {
        replica
            .ends(
                &replica
                    .publish(&format!("app-{app}"), json!({ "params": { "millis": 0 }, "if_busy": "queue" }))
                    .await
                    .is(202),
                "succeeded",
            )
            .await;
    }
    let told = load.told();
    let evidence = Evidence {
        world: &world,
        remote: remote.as_ref(),
        sink: &sink,
        told: &told,
        struck: &struck,
        replica: &site.replicas[0],
    };
    let summary = evidence.check().await;
    let episodes = Vec::from_iter(episodes.into_iter().flatten());
    let (exact, episodes) = (evidence.episodes(&episodes), episodes.len());
    assert!(clients == 0 || exact > 0, "no episode's course was known");
    OptionFuture::from(reader.as_mut().map(|reader| reader.check(&site.replicas[0]))).await;
    let events = reader.map_or(0, |reader| reader.events.len());
    let (runs, started) = (runs.concat().len(), callers::check(&world, &runs.concat()).await);
    assert!(remote.is_some() || started > 0, "no caller ran its command");
    let mut kinds = BTreeMap::<Kind, usize>::new();
    struck.iter().for_each(|fault| *kinds.entry(fault.kind).or_default() += 1);
    println!(
        "seed {seed}, {faults} faults {kinds:?}: no violation in {summary}, {events} events, {runs} runs of callers ({started} started), {episodes} episodes ({exact} checked exactly)"
    );
}

#[actix::test]
async fn command_builds_alerts_and_jobs_survive_faults() {
    run(None, setting("FAULTS", 25), None).await;
}

#[actix::test]
async fn remote_builds_alerts_and_jobs_survive_faults() {
    run(Some(Orchestrator::start()), setting("FAULTS", 25), None).await;
}

#[actix::test]
#[should_panic(expected = "a repeat with no cause")]
async fn the_checker_notices_if_one_raise_in_ten_is_not_deduplicated() {
    run(None, 20, Some(Defect::UnguardedAlerts)).await;
}

#[actix::test]
#[should_panic(expected = "the feed differs")]
async fn the_checker_notices_a_plain_serial_cursor() {
    run(Some(Orchestrator::start()), 10, Some(Defect::SerialCursor)).await;
}
