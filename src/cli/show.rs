//! Writing to the terminal. Results go to standard output, and remarks to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use comfy_table::Table;
use jiff::Timestamp;
use serde::Serialize;
use soloist_actors::{Deployment, Hold, Period, shorten};

pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string(value)?)
}

/// In one write, so that the remarks of two commands on one terminal do not mingle.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| shorten(&cell.replace(char::is_control, " "), 100))));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn took(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    let round = |millis: u64| if millis < 1000 { Period::millis(millis) } else { Period::secs((millis + 500) / 1000) };
    or_dash(start.zip(end).map(|(start, end)| round(end.duration_since(start).unsigned_abs().as_millis() as u64)))
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// The name of a state or an outcome, as the API spells it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn hold(hold: &Hold) -> String {
    format!("by {}{}", hold.by, hold.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default())
}

/// Such as `shop at v2`.
pub fn release(deployment: &Deployment) -> String {
    let Deployment { app, revision, .. } = deployment;
    revision.as_ref().map_or_else(|| app.to_string(), |revision| format!("{app} at {revision}"))
}
