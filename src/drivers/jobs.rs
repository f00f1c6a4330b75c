//! Jobs from the config file: a command, or an HTTP POST.

use anyhow::Result;
use async_trait::async_trait;
use reqwest::Client;
use serde_json::json;
use soloist_actors::{Job, JobRun, Period};

use super::{
    Program, client,
    process::{Exit, outlast_shortage},
};
use crate::config::{Address, Secret};

/// A far side that never answers would otherwise hold the job for good.
const HTTP_TIMEOUT: Period = Period::secs(600);

pub struct CommandJob {
    pub program: Program,
    pub timeout: Option<Period>,
}

#[async_trait]
impl Job for CommandJob {
    async fn run(&self, run: JobRun) -> Result<(), String> {
        let variables = [
            ("SOLOIST_JOB", run.job.to_string()),
            ("SOLOIST_WINDOW_START", run.window_start.to_string()),
            ("SOLOIST_WINDOW_END", run.window_end.to_string()),
            ("SOLOIST_KEY", run.key),
        ];
        let (variables, stop) =
            (variables.map(|(name, value)| (name.into(), value.into())).into(), run.stop.child_token());
        let mut running =
            std::pin::pin!(self.program.run(variables, run.deadline, &stop, |_, bytes| run.output.write(bytes)));
        let exit = match self.timeout {
            None => running.await,
            Some(limit) => match tokio::time::timeout(limit.0, &mut running).await {
                Ok(exit) => exit,
                Err(_) => {
                    stop.cancel();
                    match running.await {
                        Exit::Stopped(_) => {
                            return Err(format!(
                                "The run timed out after {limit}. Make it faster, or raise its timeout."
                            ));
                        }
                        exit => exit,
                    }
                }
            },
        };
        exit.error(&self.program).map_or(Ok(()), Err)
    }
}

pub struct HttpJob {
    address: Address,
    client: Client,
}

impl HttpJob {
    pub fn new(address: Address, token: Option<&Secret>, timeout: Option<Period>) -> Result<Self> {
        let client = client::builder(&address)
            .default_headers(client::bearer(token)?)
            .timeout(timeout.unwrap_or(HTTP_TIMEOUT).0);
        // A kept connection that the far side has closed meanwhile would fail a whole window.
        Ok(Self { client: client.pool_max_idle_per_host(0).build()?, address })
    }
}

#[async_trait]
impl Job for HttpJob {
    async fn run(&self, run: JobRun) -> Result<(), String> {
        let body = json!({ "job": run.job, "window_start": run.window_start, "window_end": run.window_end });
        let post = || async {
            // A shortage of sockets would fail a whole window, so it is waited out first.
            drop(tokio::net::TcpSocket::new_v4()?);
            let request = self.client.post(self.address.0.clone()).header("Idempotency-Key", &run.key).json(&body);
            Ok(client::fetch(request, 1 << 20).await)
        };
        let reply = run.stop.run_until_cancelled(outlast_shortage(&run.stop, post)).await.flatten();
        let reply = reply.ok_or("The replica was stopped.")?.map_err(|error| error.to_string())??;
        run.output.write(&reply.body);
        if reply.status.is_success() { Ok(()) } else { Err(reply.summary()) }
    }
}
