//! One load on every contestant that can take it, in alternating runs from an empty store.

use crate::{Load, baseline, peers, setting, site, spread};

#[derive(Default)]
pub struct Figures {
    pub value: f64,
    /// Resident MiB, before and after the load.
    pub memory: Option<(f64, f64)>,
    pub postgres_memory: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Contestant {
    Soloist,
    EmptyRoute,
    OneClaimAStatement,
    ThirtyTwoClaimsAStatement,
    RestateOnePartition,
    RestateDefault,
    EtcdGrpc,
    EtcdHttp,
    PgBoss,
    Temporal,
    Alertmanager,
}

fn contestants(load: Load) -> Vec<Contestant> {
    use Contestant::*;
    let (baselines, peers): (&[_], &[_]) = match load {
        Load::Accept => (
            &[OneClaimAStatement, ThirtyTwoClaimsAStatement],
            &[RestateOnePartition, EtcdGrpc, EtcdHttp, PgBoss, Temporal],
        ),
        Load::Storm => (&[EmptyRoute, OneClaimAStatement], &[RestateOnePartition, RestateDefault, EtcdGrpc, Temporal]),
        Load::Cycle => (&[], &[RestateOnePartition, PgBoss]),
        Load::Duplicates => (&[EmptyRoute], &[Alertmanager]),
        Load::Delivered | Load::Firings | Load::Repeats | Load::Resolves => (&[], &[Alertmanager]),
        Load::Single => (&[OneClaimAStatement], &[EtcdHttp, EtcdGrpc]),
    };
    let baselines = if setting("BENCH_BASELINES", 1) == 1 { baselines } else { &[] };
    [&[Soloist][..], baselines, if std::env::var_os("PEERS").is_some() { peers } else { &[] }].concat()
}

async fn measure(contestant: Contestant, load: Load) -> Figures {
    match contestant {
        Contestant::Soloist => site::run(load).await,
        Contestant::EmptyRoute => Figures { value: site::empty_route(load).await, ..Figures::default() },
        Contestant::OneClaimAStatement if load == Load::Single => {
            Figures { value: 1000.0 / baseline::run(1, 1).await, ..Figures::default() }
        }
        Contestant::OneClaimAStatement => Figures { value: baseline::run(1, 16).await, ..Figures::default() },
        Contestant::ThirtyTwoClaimsAStatement => Figures { value: baseline::run(32, 2).await, ..Figures::default() },
        Contestant::RestateOnePartition => peers::restate(load, &["--default-num-partitions", "1"]).await,
        Contestant::RestateDefault => peers::restate(load, &[]).await,
        Contestant::EtcdGrpc => peers::etcd(load, true).await,
        Contestant::EtcdHttp => peers::etcd(load, false).await,
        Contestant::PgBoss => peers::pg_boss(load).await,
        Contestant::Temporal => peers::temporal(load).await,
        Contestant::Alertmanager => peers::alertmanager(load).await,
    }
}

pub async fn run(load: Load) {
    let mut all: Vec<(Contestant, Vec<Figures>)> =
        contestants(load).into_iter().map(|contestant| (contestant, Vec::new())).collect();
    for _ in 0..setting("BENCH_RUNS", 3) {
        for (contestant, runs) in &mut all {
            runs.push(measure(*contestant, load).await);
        }
    }
    println!("\n{}, {}", load.name(), if load == Load::Single { "ms" } else { "a second" });
    let mut ours = None;
    for (contestant, runs) in &all {
        let of = |field: fn(&Figures) -> Option<f64>| {
            runs.iter().map(field).collect::<Option<Vec<_>>>().map(|values| spread(&values))
        };
        let (median, shown) = of(|run| Some(run.value)).unwrap();
        let ours = *ours.get_or_insert(median);
        let ratio = if load == Load::Single { median / ours } else { ours / median };
        let memory = of(|run| Some(run.memory?.0)).zip(of(|run| Some(run.memory?.1)));
        let memory =
            memory.map(|(idle, loaded)| format!("  {:.0} then {:.0} MiB", idle.0, loaded.0)).unwrap_or_default();
        let postgres =
            of(|run| run.postgres_memory).map(|(size, _)| format!(", PostgreSQL {size:.0} MiB")).unwrap_or_default();
        println!("  {:<28}{shown:<26}Soloist is {ratio:.2}×{memory}{postgres}", format!("{contestant:?}"));
    }
}
