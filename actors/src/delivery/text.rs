//! What people are told about an event or a deployment.

use std::fmt::Write;

use url::Url;

use crate::value::{Deployment, Event, EventData, Period, shorten};

/// With the rest of a message, they fit the smallest limit of a sink: Slack's.
const TAIL_LINES: usize = 12;
const TAIL_LINE: usize = 160;
const MAX_DETAIL: usize = 600;

/// Writes messages, with links to the web page at this address.
#[derive(Clone)]
pub(crate) struct Texts(pub Option<Url>);

impl Texts {
    pub fn of_event(&self, event: &Event, log: Option<&str>) -> String {
        let mut text = event.detail().map(|detail| shorten(detail, MAX_DETAIL) + "\n").unwrap_or_default();
        let place = match &event.data {
            EventData::Deployment(deployment) => {
                let other = (event.doer() != deployment.asker()).then(|| format!("Done by: {}\n", event.doer()));
                return text + &other.unwrap_or_default() + &self.of_deployment(deployment, log);
            }
            EventData::App(app) if event.kind != "app.deleted" => format!("apps/{}", app.app),
            EventData::Job(job) if let Some(run) = job.last_run.as_ref().filter(|_| event.kind == "job.failed") => {
                let took = Period::between(run.started_at, run.finished_at.unwrap_or(run.started_at));
                let _ = write!(text, "Window: {:.0}\nTook: {took}\n{}", run.window_start, self.link("jobs"));
                return text + &tail("output", &run.output);
            }
            EventData::Job(_) => "jobs".into(),
            _ => "events".into(),
        };
        let _ = writeln!(text, "By: {}", event.doer());
        text + &self.link(&place)
    }

    /// The link stands before the log, since a receiver's limit cuts the end.
    pub fn of_deployment(&self, deployment: &Deployment, log: Option<&str>) -> String {
        let Deployment { id, app, revision, started_at, finished_at, .. } = deployment;
        let mut text = revision.as_ref().map(|revision| format!("Revision: {revision}\n")).unwrap_or_default();
        let _ = writeln!(text, "Published by: {}", deployment.asker());
        if let Some((start, end)) = started_at.zip(*finished_at) {
            let _ = writeln!(text, "Took: {}", Period::between(start, end));
        }
        let _ = write!(text, "Deployment: {id}\n{}", self.link(&format!("apps/{app}/{id}")));
        text + &tail("log", log.unwrap_or_default())
    }

    fn link(&self, place: &str) -> String {
        self.0.as_ref().map(|url| format!("{}/#/{place}\n", url.as_str().trim_suffix('/'))).unwrap_or_default()
    }
}

fn tail(what: &str, text: &str) -> String {
    let lines = text.lines().rev().filter(|line| !line.trim().is_empty());
    let mut tail = Vec::from_iter(lines.take(TAIL_LINES).map(|line| shorten(line, TAIL_LINE)));
    tail.reverse();
    if tail.is_empty() { String::new() } else { format!("\nThe end of its {what}:\n{}\n", tail.join("\n")) }
}
