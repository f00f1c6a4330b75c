//! This build against other builds of Soloist.
//!
//! The machine's speed drifts within seconds. So all builds stay up, each on stores of its own, and take short
//! turns. A turn is compared only with those of its own round.

use std::time::{Duration, Instant};

use crate::{Load, client::Traffic, length, setting, site::Site, spread, support::Replica};

const TURN: Duration = Duration::from_millis(200);

/// `programs` is a list of paths, as in `PATH`.
pub async fn run(load: Load, programs: &str) {
    let mut all = Vec::new();
    for program in [None].into_iter().chain(std::env::split_paths(programs).map(Some)) {
        let mut site = Site::start("").await;
        site.program = program;
        let replica = site.replica_for(load).await;
        all.push((site.traffic(load, &replica).await, replica, site));
    }
    let (mut speeds, mut order) = (vec![Vec::new(); all.len()], Vec::from_iter(0..all.len()));
    for _ in 0..setting("BENCH_RUNS", 30) {
        fastrand::shuffle(&mut order);
        for &at in &order {
            let (traffic, replica, site) = &all[at];
            speeds[at].push(match traffic {
                Some(traffic) => turn(load, site, replica, traffic).await,
                None => site.measure(load, &[replica], length()).await,
            });
        }
    }
    println!("\n{}: a second, and this build's speed as a multiple of that", load.name());
    for ((.., site), theirs) in all.iter().zip(&speeds) {
        let ratios = Vec::from_iter(speeds[0].iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
        let name = site.program.as_ref().map_or("this build".into(), |program| program.display().to_string());
        println!("  {name:<36}{:<26}{}", spread(theirs).1, spread(&ratios).1);
    }
}

/// It lasts until its builds or deliveries have ended, so that it leaves no work for the next turn.
pub async fn turn(load: Load, site: &Site, replica: &Replica, traffic: &Traffic) -> f64 {
    let (before, began) = (site.done(load, &[replica]).await, Instant::now());
    let requests = traffic.drive(&[replica.address], load.connections(), TURN).await.latencies.len() as f64;
    while matches!(load, Load::Cycle | Load::Delivered) && site.done(load, &[replica]).await < before + requests {
        assert!(began.elapsed() < TURN * 300, "the work did not end");
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    requests / began.elapsed().as_secs_f64()
}
