//! Callers of `soloist run`, which are killed, frozen, interrupted and cut off at random.

use std::{cell::Cell, collections::HashSet, process::Stdio};

use nix::sys::signal::Signal;

use super::load::APPS;
use crate::support::{replica::PROGRAM, *};

/// Gives the revision of each run, and whether it exited with 0.
pub async fn run(world: &World, urls: &[String], seed: u64, done: &Cell<bool>) -> Vec<(String, bool)> {
    let links = futures_util::future::join_all(urls.iter().map(|url| Proxy::before(url))).await;
    let (mut random, mut runs) = (fastrand::Rng::with_seed(seed), Vec::new());
    while !done.get() {
        let (link, revision) = (&links[random.usize(..links.len())], format!("caller-{seed}-{}", runs.len()));
        // Some outlast a lease, so that a command which was not stopped would overlap with the next.
        let (seconds, succeeds) = (if random.u8(..3) == 0 { 4.5 } else { random.f64() / 3.0 }, random.u8(..8) > 0);
        let script = format!("run=echo begun; sleep {seconds}; {succeeds} && echo $SOLOIST_DEPLOYMENT >>released");
        let mut command = std::process::Command::new("setsid");
        command.args([
            PROGRAM,
            "run",
            &format!("app-{}", random.u64(..APPS)),
            "-r",
            &revision,
            "-p",
            &script,
            "--grace=300ms",
        ]);
        command.args((random.u8(..4) > 0).then_some("--queue")).args(["--", "./deploy.sh"]);
        command.env("SOLOIST_URL", format!("http://{}", link.address)).current_dir(world.folder.path());
        let mut caller = Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
        pause(random.u64(..700)).await;
        let length = pause(if random.bool() { random.u64(3000..4000) } else { random.u64(..1000) });
        match random.u8(..8) {
            _ if caller.0.try_wait().unwrap().is_some() => {}
            0 => caller.kill(),
            1 => caller.signal(Signal::SIGTERM),
            2 => {
                caller.signal(Signal::SIGSTOP);
                length.await;
                caller.signal(Signal::SIGCONT);
            }
            kind @ 3..=5 => {
                link.set([Fault::Cut, Fault::Stall, Fault::DropReplies][kind as usize - 3]);
                length.await;
                link.set(Fault::None);
            }
            _ => {}
        }
        runs.push((revision, caller.exit().await.success()));
    }
    runs
}

/// No replica ran one, each final state is true, and so is each exit with 0. Gives the number that started.
pub async fn check(world: &World, runs: &[(String, bool)]) -> usize {
    assert_eq!(world.count("deployments WHERE revision LIKE 'caller-%' AND replica IS NOT NULL").await, 0);
    let (released, mut live) = (HashSet::<String>::from_iter(world.lines("released")), HashSet::new());
    let rows = world.sql("SELECT concat_ws(' ', id, revision, status) FROM deployments WHERE runner = 'caller'").await;
    for row in &rows {
        let [id, revision, status] = Vec::from_iter(row.split(' '))[..] else { panic!("{row}") };
        // A command can be stopped between its last line and its exit.
        assert!(
            ["cancelled", "abandoned"].contains(&status) || released.contains(id) == (status == "succeeded"),
            "untrue: {row}"
        );
        live.extend(released.contains(id).then_some(revision));
    }
    for (revision, succeeded) in runs {
        assert!(!succeeded || live.contains(revision.as_str()), "a wrong success: {revision}");
    }
    world.count("deployments WHERE runner = 'caller' AND started_at IS NOT NULL").await
}
