//! Tries the stores without joining the replicas or changing anything.

use tokio_util::sync::CancellationToken;

use crate::{
    runtime::Threads,
    store::{Db, Redis},
    value::{Mask, Result, Settings},
};

/// For each store that was tried: what was found, or what to fix.
pub async fn check_stores(settings: &Settings, postgres: bool) -> Result<Vec<(&'static str, Result<String, String>)>> {
    let halt = CancellationToken::new();
    let _halts = halt.clone().drop_guard();
    let (threads, mask) = (Threads::start(&halt).await?, Mask::new(&settings.secrets)?);
    let mut findings = Vec::new();
    if postgres {
        findings
            .push(("postgres", Db::new(settings, &[], &threads)?.inspect().await.map_err(|error| mask.note(&error))));
    }
    let redis = Redis::new(settings, &threads.actors.runtime)?;
    redis.probe().await;
    findings.extend(redis.availability().map(|redis| match redis.outage() {
        Some((_, cause)) => {
            ("redis", Err(format!("{}. Check redis_url, and that Redis is running.", mask.note(&cause))))
        }
        None => ("redis", Ok("takes writes".into())),
    }));
    Ok(findings)
}
