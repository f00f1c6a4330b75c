//! Writing to the terminal. Results go to standard output, and remarks to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use comfy_table::Table;
use jiff::Timestamp;
use serde::Serialize;
use soloist_actors::{Hold, Period, shorten, who};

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
    table.add_rows(rows.map(|row| row.map(|text| cell(&text))));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

/// On one short line.
pub fn cell(text: &str) -> String {
    shorten(&text.replace(char::is_control, " "), 100)
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn took(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    or_dash(start.zip(end).map(|(start, end)| Period::between(start, end)))
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// The name of a state or an outcome, as the API spells it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn hold(hold: &Hold) -> String {
    let until = hold.until.map(|until| format!(" until {}", time(until))).unwrap_or_default();
    format!(
        "by {}{until}{}",
        who(&hold.by, hold.on_behalf_of.as_ref()),
        hold.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
    )
}
