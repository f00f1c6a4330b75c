//! This build against other builds of Soloist, in short runs that take turns.
//!
//! The machine's speed drifts, so each run is compared only with those of its own round.

use std::path::PathBuf;

use crate::{Load, length, setting, site::Site, spread};

/// `programs` is a list of paths, as in `PATH`.
pub async fn run(load: Load, programs: &str) {
    let programs: Vec<Option<PathBuf>> = [None].into_iter().chain(std::env::split_paths(programs).map(Some)).collect();
    let (mut site, mut figures) = (Site::start("").await, vec![Vec::new(); programs.len()]);
    for round in 0..setting("BENCH_RUNS", 3) as usize {
        for at in (0..programs.len()).map(|turn| (turn + round) % programs.len()) {
            site.start_over(programs[at].clone());
            let replica = site.replica_for(load).await;
            figures[at].push(site.measure(load, &[&replica], length()).await);
        }
    }
    println!("\n{}, {}", load.name(), if load == Load::Single { "ms" } else { "a second" });
    for (program, theirs) in programs.iter().zip(&figures) {
        let ratio = |(ours, theirs): (&f64, &f64)| if load == Load::Single { theirs / ours } else { ours / theirs };
        let ratios = spread(&Vec::from_iter(figures[0].iter().zip(theirs).map(ratio))).1;
        let name = program.as_ref().map_or("this build".into(), |program| program.display().to_string());
        println!("  {name:<36}{:<26}this build's speed is {ratios} of it", spread(theirs).1);
    }
}
