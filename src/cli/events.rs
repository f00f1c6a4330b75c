//! `events`

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Args;
use reqwest::Method;
use serde::Serialize;
use soloist_actors::{AppPattern, Event, EventId, EventPage, EventPattern, Order, Since};

use super::{
    api::{Api, RETRY_PAUSE, is_outage},
    show,
};

/// How many of the latest are printed when nothing says where to start.
const LATEST: u32 = 50;
const PAGE: u32 = 1000;

#[derive(Args)]
pub struct Events {
    /// Keep printing new events
    #[arg(long, short)]
    follow: bool,
    /// Only this app's; may be repeated, and may have * for any text
    #[arg(long, value_delimiter = ',')]
    app: Vec<AppPattern>,
    /// Only this type, such as deployment.failed or 'job.*'; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<EventPattern>,
    /// Only what this token did
    #[arg(long)]
    by: Option<String>,
    /// Start at this time, or this long ago, such as 7d
    #[arg(long)]
    since: Option<Since>,
    /// Start after the event with this id
    #[arg(long, conflicts_with = "since")]
    cursor: Option<EventId>,
    /// Print only the latest so many [default: 50, or all with --since or --cursor]
    #[arg(long, short = 'n', conflicts_with = "cursor", value_parser = crate::wording::parse::<u32>)]
    limit: Option<u32>,
}

impl Events {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        let mut cursor = self.cursor;
        if let Some(limit) = self.limit.or((self.since.is_none() && cursor.is_none()).then_some(LATEST)) {
            cursor = Some(self.print_latest(api, limit).await?);
            if !self.follow {
                return Ok(ExitCode::SUCCESS);
            }
        }
        // The first read does not wait, so that it gives a cursor at once.
        let (mut wait, mut is_away) = (None, false);
        loop {
            let page = match self.read(api, cursor, &[("since", self.since)], PAGE, Order::Oldest, wait).await {
                Err(error) if wait.is_some() && is_outage(&error) => {
                    if !std::mem::replace(&mut is_away, true) {
                        show::note(format_args!("{error} Still trying; no event will be missed."));
                    }
                    tokio::time::sleep(RETRY_PAUSE).await;
                    continue;
                }
                Err(error) if cursor != self.cursor => {
                    return Err(error).with_context(|| format!("Stopped after {}", show::or_dash(cursor)));
                }
                page => page?,
            };
            print(api, page.items.iter())?;
            if page.items.is_empty() && !self.follow {
                return Ok(ExitCode::SUCCESS);
            }
            (cursor, wait, is_away) = (Some(page.next), self.follow.then_some("25s"), false);
        }
    }

    /// Gives the cursor from which to follow.
    async fn print_latest(&self, api: &Api, limit: u32) -> Result<EventId> {
        // Read first, so that whatever the rest does not find comes after it.
        let end = self.read(api, None, &[("since", "0s")], 1, Order::Oldest, None).await?.next;
        let mut latest = Vec::<Event>::new();
        while let rest @ 1.. = limit - latest.len() as u32 {
            let before = latest.last().map(|oldest| oldest.id);
            let page = self.read(api, before, &[("since", self.since)], rest.min(PAGE), Order::Newest, None).await?;
            if page.items.is_empty() {
                break;
            }
            latest.extend(page.items);
        }
        print(api, latest.iter().rev())?;
        Ok(latest.first().map(|newest| newest.id).max(Some(end)).unwrap_or(end))
    }

    async fn read(
        &self,
        api: &Api,
        cursor: Option<EventId>,
        since: &impl Serialize,
        limit: u32,
        order: Order,
        wait: Option<&str>,
    ) -> Result<EventPage> {
        let apps = self.app.iter().map(|app| ("app", app.as_str()));
        let types = self.types.iter().map(|kind| ("type", kind.as_str()));
        let others = [("by", self.by.as_deref()), ("wait", wait)];
        let request = api.request(Method::GET, &["events"]).query(&Vec::from_iter(apps.chain(types))).query(&others);
        api.call(request.query(since).query(&(("cursor", cursor), ("limit", limit), ("order", order)))).await
    }
}

/// One line for each, also as JSON, so that a pipe gets each at once.
fn print<'a>(api: &Api, events: impl Iterator<Item = &'a Event>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    for event in events {
        if api.json {
            writeln!(out, "{}", serde_json::to_string(event)?)?;
        } else {
            let (Event { timestamp, kind, .. }, by) = (event, event.doer());
            let detail = event.detail().map(|detail| format!(": {}", show::cell(detail))).unwrap_or_default();
            writeln!(out, "{}  {kind:<21}  {}, by {by}{detail}", show::time(*timestamp), event.subject())?;
        }
    }
    out.flush()
}
