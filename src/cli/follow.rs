//! Follows a deployment's events to its end, across restarts of the server.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use soloist_actors::{Deployment, Status};
use uuid::Uuid;

use super::{
    TRY_LATER,
    api::{Api, RETRY_PAUSE, is_outage},
    show,
};

/// As long as a default lease: a build can outlive an outage of that length.
const PATIENCE: Duration = Duration::from_secs(300);

/// Gives each piece of the log to `print`, and the deployment when it has ended.
pub async fn follow(
    api: &Api,
    id: Uuid,
    tail: Option<u32>,
    mut print: impl FnMut(&str) -> io::Result<()>,
) -> Result<Deployment> {
    // It draws only on a terminal.
    let progress = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {msg} {elapsed}")?);
    progress.enable_steady_tick(Duration::from_millis(120));
    let (mut last_line, mut last_heard) = (String::new(), None::<Instant>);
    loop {
        let request = api.request(Method::GET, &["deployments", &id.to_string(), "events"]).query(&[("tail", tail)]);
        let mut events = match api.send(request.header("Last-Event-ID", &last_line)).await {
            Ok(response) => response.bytes_stream().eventsource().ready_chunks(1024),
            Err(error) => {
                if is_outage(&error) && last_heard.is_some_and(|heard| heard.elapsed() < PATIENCE) {
                    continue;
                }
                return Err(error);
            }
        };
        let mut broken = false;
        while !broken && let Some(batch) = events.next().await {
            let (mut text, mut end) = (String::new(), None);
            for event in batch {
                let Ok(event) = event else {
                    broken = true;
                    break;
                };
                match event.event.as_str() {
                    "log" => (text, last_line) = (text + &event.data + "\n", event.id),
                    "status" => {
                        let deployment: Deployment = serde_json::from_str(&event.data)?;
                        progress.set_message(deployment.status.as_str());
                        deployment
                            .waiting
                            .inspect(|waiting| progress.suspend(|| show::note(format_args!("It {waiting}."))));
                    }
                    "end" => end = Some(serde_json::from_str(&event.data)?),
                    _ => {}
                }
            }
            progress.suspend(|| print(&text))?;
            if let Some(deployment) = end {
                progress.finish_and_clear();
                return Ok(deployment);
            }
        }
        last_heard = Some(Instant::now());
        progress.set_message("reconnecting");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// Follows a publish to its end. A successor with the very same request stands in for it.
pub async fn to_end(api: &Api, mut id: Uuid) -> Result<Deployment> {
    let print = |text: &str| {
        if api.json { io::stderr().write_all(text.as_bytes()) } else { io::stdout().write_all(text.as_bytes()) }
    };
    loop {
        show::note(format_args!("Following deployment {id}."));
        let ended = follow(api, id, None, print)
            .await
            .with_context(|| format!("The publish goes on; `soloist logs -f {id}` follows it"))?;
        if ended.status != Status::Superseded {
            return Ok(ended);
        }
        let result = result_of(api, id).await?;
        if result.id == id {
            return Ok(ended);
        }
        id = result.id;
    }
}

/// The deployment itself, or the equal request that has superseded it.
pub async fn result_of(api: &Api, id: Uuid) -> Result<Deployment> {
    api.call(api.request(Method::GET, &["deployments", &id.to_string()]).query(&[("result", true)])).await
}

pub fn exit_code(deployment: &Deployment) -> ExitCode {
    match deployment.status {
        Status::Succeeded | Status::Queued | Status::Building => ExitCode::SUCCESS,
        Status::Superseded => ExitCode::from(TRY_LATER),
        Status::Failed | Status::Cancelled | Status::Abandoned => ExitCode::FAILURE,
    }
}

pub fn verdict(deployment: &Deployment) -> String {
    let Deployment { id, status, url, error, replaced_by, .. } = deployment;
    let (release, error) = (deployment.release(), error.as_deref().unwrap_or_default());
    let text = match status {
        Status::Succeeded => {
            format!("Published {release}{}", url.as_ref().map_or(".".into(), |url| format!(": {url}")))
        }
        Status::Queued | Status::Building => format!("Deployment {id} of {release} is {}.", status.as_str()),
        Status::Failed => format!("The publish of {release} failed. {error}"),
        Status::Abandoned => format!("The publish of {release} was abandoned. {error}"),
        Status::Cancelled => format!(
            "The publish of {release} was cancelled by {}. {error}",
            deployment.canceller().unwrap_or_else(|| "the orchestrator".into())
        ),
        Status::Superseded => {
            format!("{release} was not built: it was superseded by deployment {}.", show::or_dash(*replaced_by))
        }
    };
    text.trim_end().to_owned()
}
