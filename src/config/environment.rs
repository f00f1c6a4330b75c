//! `SOLOIST_*` variables: a key's path in capitals, joined by `_`.
//!
//! A variable that fits no key or section is left alone, since container platforms and Soloist's
//! own command line use the same prefix.

use anyhow::{Result, anyhow};
use toml::{Table, Value};

const KEYS: [&str; 17] = [
    "listen",
    "database_url",
    "redis_url",
    "namespace",
    "data_dir",
    "standalone",
    "replica_name",
    "log_format",
    "retention",
    "drain",
    "drain_delay",
    "max_requests",
    "job_heartbeat",
    "job_lease",
    "sinks",
    "jobs",
    "tokens",
];
const SECTIONS: [&str; 3] = ["publish", "alerts", "reconcile"];
const LISTS: [&str; 3] = ["sinks", "jobs", "tokens"];
/// Keys whose value is written in TOML. All others are text.
const NOT_TEXT: [&str; 13] = [
    "standalone",
    "catch_up",
    "max_requests",
    "max_builds",
    "max_log_bytes",
    "command",
    "windows",
    "secrets",
    "apps",
    "to",
    "sinks",
    "jobs",
    "tokens",
];

/// Gives the names of the variables that it left alone.
pub(super) fn apply(config: &mut Table, variables: impl Iterator<Item = (String, String)>) -> Result<Vec<String>> {
    let (mut variables, mut ignored) = (variables.collect::<Vec<_>>(), Vec::new());
    // A whole list comes before its entries' keys.
    variables.sort();
    for (name, text) in variables {
        let Some(path) = name.strip_prefix("SOLOIST_").map(str::to_ascii_lowercase) else { continue };
        let (head, rest) = path.split_once('_').unwrap_or((&path, ""));
        let (table, key) = if KEYS.contains(&path.as_str()) {
            (&mut *config, path.as_str())
        } else if SECTIONS.contains(&head) && !rest.is_empty() {
            (section(config, head)?, rest)
        } else if LISTS.contains(&head) {
            entry(config, head, rest)
                .ok_or_else(|| anyhow!("{name} fits no [[{head}]] entry. Add the entry, or unset the variable."))?
        } else {
            ignored.extend((!["url", "token", "config", "log"].contains(&path.as_str())).then_some(name));
            continue;
        };
        set(table, key, text).map_err(|error| anyhow!("{name}: {error}"))?;
    }
    Ok(ignored)
}

fn section<'a>(table: &'a mut Table, name: &str) -> Result<&'a mut Table> {
    table
        .entry(name)
        .or_insert(Table::new().into())
        .as_table_mut()
        .ok_or_else(|| anyhow!("{name} must be a [{name}] section."))
}

/// The entry with the longest name that `path` starts with, and the key after that name.
fn entry<'a, 'p>(config: &'a mut Table, list: &str, path: &'p str) -> Option<(&'a mut Table, &'p str)> {
    let entries = config.get_mut(list)?.as_array_mut()?.iter_mut().filter_map(Value::as_table_mut);
    let fitting = entries.filter_map(|entry| {
        let name = entry.get("name")?.as_str()?.to_ascii_lowercase().replace(['-', '.'], "_");
        Some((entry, path.strip_prefix(&name)?.strip_prefix('_')?))
    });
    fitting.min_by_key(|(_, key)| key.len())
}

fn set(table: &mut Table, key: &str, text: String) -> Result<()> {
    if let Some(name) = key.strip_prefix("secrets_") {
        section(table, "secrets")?.insert(name.to_ascii_uppercase(), text.into());
    } else if let Some(name) = key.strip_prefix("windows_") {
        let windows = section(table, "windows")?;
        windows.retain(|listed, _| !listed.eq_ignore_ascii_case(name));
        windows.insert(name.into(), text.into());
    } else if NOT_TEXT.contains(&key) {
        let value = text
            .trim()
            .parse()
            .map_err(|_| anyhow!(r#"write the value as in TOML, such as true, 8 or ["./deploy.sh"]."#))?;
        table.insert(key.into(), value);
    } else {
        table.insert(key.into(), text.into());
    }
    Ok(())
}
