//! `soloist run` beside `etcdctl lock`, in alternating turns.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::{latencies::report, peers, site::Site, support::*};

pub async fn run() {
    println!("\na command under a lock, ms");
    let (site, (_etcd, _folder, etcd)) = (Site::start("").await, peers::start_etcd().await);
    let (world, server) = (&site.world, site.world.replica("").await);
    let soloist = format!("{} run shop --queue --url {} --", server.program.display(), server.url());
    let tools = [("soloist run", soloist), ("etcdctl lock", format!("etcdctl --endpoints {etcd} lock shop --"))];
    let spawn = |tool: &str, rest: &[&str]| {
        let mut words = tool.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(rest).current_dir(world.folder.path());
        Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()))
    };
    let (mut alone, mut handover) = ([vec![], vec![]], [vec![], vec![]]);
    for (at, (_, tool)) in tools.iter().enumerate().cycle().take(400) {
        let began = Instant::now();
        assert!(spawn(tool, &["true"]).0.wait().unwrap().success());
        alone[at].push(began.elapsed());
    }
    for (at, (_, tool)) in tools.iter().enumerate().cycle().take(100) {
        let holder = spawn(tool, &["bash", "-c", "sleep 0.4; echo $EPOCHREALTIME >ended"]);
        pause(150).await;
        let next = spawn(tool, &["bash", "-c", "echo $EPOCHREALTIME >started"]);
        assert!([holder, next].iter_mut().all(|process| process.0.wait().unwrap().success()));
        let [ended, started] = ["ended", "started"].map(|file| world.lines(file)[0].parse::<f64>().unwrap());
        handover[at].push(Duration::from_secs_f64(started - ended));
    }
    for (what, times) in [("an empty command", alone), ("one's end to the next start", handover)] {
        tools.iter().zip(times).for_each(|((name, _), times)| report(&format!("{name}, {what}"), times));
    }
}
