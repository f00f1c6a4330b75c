//! `SOLOIST_*` variables: a key's path in capitals, joined by `_`.
//!
//! A variable that fits no key or section is left alone, since container platforms and Soloist's
//! own command line use the same prefix. One that ends in `_FILE` names a file that holds the value.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use toml::{Table, Value};

const KEYS: [&str; 19] = [
    "cors_origins",
    "listen",
    "public_url",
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
const NOT_TEXT: [&str; 18] = [
    "cors_origins",
    "slugs",
    "max_builds_per_tenant",
    "events",
    "alerts",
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
/// Without one of these Soloist would run, but with a private database or without a check.
const NEVER_EMPTY: [&str; 3] = ["database_url", "tokens", "secret"];

pub(super) fn variables() -> Result<Vec<(String, String)>> {
    let ours = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| name.starts_with("SOLOIST_"));
    ours.map(|(name, value)| {
        let value =
            value.into_string().map_err(|_| anyhow!("{name} is not UTF-8 text. Pass binary data as base64."))?;
        Ok((name, value))
    })
    .collect()
}

pub fn read_secret_file(variable: &str, path: &str) -> Result<String> {
    // The path is not shown: it may be the secret itself, put into the wrong variable.
    std::fs::read_to_string(path.trim()).map_err(|error| {
        anyhow!("Cannot read the file that {variable} names: {error}. Name a readable UTF-8 text file.")
    })
}

/// Gives the names of the variables that it left alone.
pub(super) fn apply(config: &mut Table, variables: impl Iterator<Item = (String, String)>) -> Result<Vec<String>> {
    // In this order, a whole list comes before its entries' keys.
    let variables: BTreeMap<String, String> = variables.collect();
    let mut in_order: Vec<_> = variables.iter().collect();
    in_order.sort_by_key(|(name, _)| name.trim_suffix("_FILE"));
    let mut ignored = Vec::new();
    for (name, value) in in_order {
        let (plain, is_given) = (name.trim_suffix("_FILE"), |value: &String| !value.trim().is_empty());
        let Some(path) = plain.strip_prefix("SOLOIST_").map(str::to_ascii_lowercase) else { continue };
        let has_file = variables.get(&format!("{plain}_FILE")).is_some_and(is_given);
        let is_needed = NEVER_EMPTY.iter().any(|key| path.ends_with(key)) || path.contains("_secrets_");
        if is_set_by_platform(&path, value, &variables) || (!is_given(value) && (has_file || !is_needed)) {
            continue;
        }
        let Some((table, key)) = place(config, name, &path)? else {
            ignored.extend((!["url", "token", "config", "log"].contains(&path.as_str())).then(|| name.clone()));
            continue;
        };
        if key.starts_with("secrets_") && plain != name && has_file && !fits_a_variable(name, value) {
            // A keystore, or a file that appears later, is for the command to read.
            set(table, &format!("{key}_file"), value.clone())?;
            continue;
        }
        let text = if plain != name && has_file {
            ensure!(!variables.get(plain).is_some_and(is_given), "{plain} and {name} are both set. Keep one.");
            read_secret_file(name, value)?
        } else {
            value.clone()
        };
        if key.starts_with("secrets_") && plain != name {
            if !has_file {
                continue;
            }
            // Some tools want the path, so a command gets that too.
            set(table, &format!("{key}_file"), value.clone())?;
        } else if !key.starts_with("secrets_") && !is_given(&text) {
            let is_known = table.contains_key(key) || (name != plain && variables.contains_key(plain));
            ensure!(is_known || !is_needed, "{name} is empty. Give it a value, or unset it.");
            continue;
        }
        set(table, key, text).map_err(|error| anyhow!("{name}: {error}"))?;
    }
    Ok(ignored)
}

/// Whether the file is there, and holds text that a program can be started with.
fn fits_a_variable(variable: &str, path: &str) -> bool {
    // Linux limits NAME=value to 128 KiB. Reading a named pipe would use it up, or wait for ever.
    let most = (128 * 1024usize).saturating_sub(variable.len()) as u64;
    std::fs::metadata(path.trim()).is_ok_and(|file| file.is_file() && file.len() < most)
        && read_secret_file(variable, path).is_ok_and(|text| !text.contains('\0'))
}

/// Kubernetes and Docker tell every container the address of each service, such as `soloist-alerts`.
fn is_set_by_platform(path: &str, value: &str, all: &BTreeMap<String, String>) -> bool {
    let is_protocol = |word: &str| ["tcp", "udp", "sctp"].contains(&word);
    let words: Vec<&str> = path.split('_').collect();
    let has_link = |service: &[&str]| {
        let link = all.get(&format!("SOLOIST_{}_PORT", service.join("_").to_ascii_uppercase()));
        link.and_then(|link| link.split_once("://")).is_some_and(|(scheme, _)| is_protocol(scheme))
    };
    // A secret or an alert can have any name, so there only the platform's own link settles it.
    let is_free_name = words.contains(&"secrets") || words.contains(&"windows");
    (0..words.len()).any(|at| match words[at..] {
        // A bare number is someone's attempt to set the port, which deserves its note.
        ["port"] if at == 0 => value.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme)),
        _ if is_free_name && !has_link(&words[..at]) => false,
        ["port"] | ["service", "host"] => true,
        ["port", _, protocol, ..] => is_protocol(protocol),
        ["service", "port", ..] => value.parse::<u16>().is_ok(),
        _ => false,
    })
}

/// The table that `path` leads to, and the key in it.
fn place<'a, 'p>(config: &'a mut Table, name: &str, path: &'p str) -> Result<Option<(&'a mut Table, &'p str)>> {
    let (head, rest) = path.split_once('_').unwrap_or((path, ""));
    Ok(if KEYS.contains(&path) {
        Some((config, path))
    } else if SECTIONS.contains(&head) && !rest.is_empty() {
        Some((section(config, head)?, rest))
    } else if LISTS.contains(&head) {
        let missing = || anyhow!("{name} fits no [[{head}]] entry. Add the entry, or unset the variable.");
        Some(entry(config, head, rest).ok_or_else(missing)?)
    } else {
        None
    })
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
        let advice = if key.starts_with("max_") {
            "this must be a whole number, with no unit."
        } else {
            r#"write the value as in TOML, such as true or ["./deploy.sh"]."#
        };
        let value = text.trim().parse().map_err(|_| anyhow!(advice))?;
        table.insert(key.into(), value);
    } else {
        table.insert(key.into(), text.into());
    }
    Ok(())
}
