//! Sandbox providers.

mod docker;
mod e2b;

use std::time::Duration;

use reqwest::RequestBuilder;
use soloist_actors::Backoff;

pub use self::{docker::Docker, e2b::E2b};
use super::client::{self, Reply};

const TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: u32 = 4;
const RETRIES: Backoff = Backoff::new(Duration::from_millis(300), Duration::from_secs(2));
const MAX_REPLY: usize = 512 << 20;

/// A read, repeated a few times after a passing error, as late as `Retry-After` asks.
async fn read(request: impl Fn() -> RequestBuilder) -> Result<Reply, String> {
    let mut attempt = 1;
    loop {
        let result = client::fetch(request().timeout(TIMEOUT), MAX_REPLY).await;
        if attempt == ATTEMPTS || result.as_ref().is_ok_and(|reply| !reply.is_temporary()) {
            return result;
        }
        let asked = result.ok().and_then(|reply| reply.retry_after());
        tokio::time::sleep(asked.unwrap_or(RETRIES.pause(attempt)).min(Duration::from_secs(60))).await;
        attempt += 1;
    }
}
