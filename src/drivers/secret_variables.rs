//! Finds the secrets in a caller's environment, so that they are masked before its log leaves the machine.

use std::{collections::BTreeSet, ffi::OsString, path::Path};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use soloist_actors::MaskedLines;

/// A word that ends in one of these marks a secret anywhere in a name, as in `PGPASSWORD` and `DB_PASSWORD_PROD`.
const CLEAR_WORDS: &[&str] = &[
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "ACCESSKEY",
    "SECRETKEY",
    "PRIVATEKEY",
    "ACCOUNTKEY",
    "SSHPASS",
];
/// These have other meanings too. Before the end of a name, as in `AUTH_REALM`, they mark only a long value.
const VAGUE_WORDS: &[&str] = &[
    "KEY",
    "PASS",
    "PWD",
    "PW",
    "AUTH",
    "AUTHORIZATION",
    "CRED",
    "PAT",
    "DSN",
    "JWT",
    "COOKIE",
    "SALT",
    "WEBHOOK",
    "HOOK",
];
/// A name that ends in one of these tells something about a secret, as in `SSH_KEY_FILE` and `TOKEN_TTL`.
const DESCRIBING_WORDS: &[&str] = &[
    "FILE",
    "PATH",
    "DIR",
    "SOCK",
    "SOCKET",
    "NAME",
    "ID",
    "ARN",
    "USER",
    "USERNAME",
    "HOST",
    "PORT",
    "DOMAIN",
    "REGION",
    "URL",
    "URI",
    "ENDPOINT",
    "TYPE",
    "MODE",
    "METHOD",
    "SOURCE",
    "PROVIDER",
    "BACKEND",
    "HELPER",
    "COMMAND",
    "VERSION",
    "LENGTH",
    "SIZE",
    "TTL",
    "TIMEOUT",
    "EXPIRY",
    "EXPIRATION",
    "ENABLED",
];
const SWITCHES: &[&str] =
    &["true", "false", "none", "null", "auto", "default", "enabled", "disabled", "required", "optional", "undefined"];
const LONG: usize = 16;

#[derive(Default)]
pub struct SecretVariables {
    /// What to mask.
    pub values: Vec<String>,
    /// The extra names whose variable is unset or empty.
    pub unset: Vec<String>,
    /// The extra names whose value is too short to be masked.
    pub too_short: Vec<String>,
}

impl SecretVariables {
    /// The variables that `extra` names are secret whatever they hold.
    pub fn find(environment: impl IntoIterator<Item = (OsString, OsString)>, extra: &[String]) -> Self {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let environment: Vec<_> = environment.into_iter().map(|(name, value)| (text(name), text(value))).collect();
        let (mut this, mut values) = (Self::default(), BTreeSet::new());
        for (name, value) in &environment {
            if extra.contains(name) || is_secret(name, value.trim()) {
                values.insert(value.clone());
                values.extend(serde_json::from_str(value).iter().flat_map(|json| secrets_in("", json)));
                // The token of `Bearer TOKEN` is also printed by itself.
                values.extend(
                    ["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme)).map(String::from),
                );
            }
            for password in url_passwords(value).chain(assigned_passwords(value)) {
                values.extend([password.into(), percent_decode_str(password).decode_utf8_lossy().into()]);
            }
        }
        for name in extra {
            match environment.iter().find(|(given, _)| given == name).map_or(0, |(_, value)| value.trim().len()) {
                0 => this.unset.push(name.clone()),
                1..MaskedLines::SHORTEST_SECRET => this.too_short.push(name.clone()),
                _ => {}
            }
        }
        this.values = values.into_iter().filter(|value| value.trim().len() >= MaskedLines::SHORTEST_SECRET).collect();
        this
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let words = words(name);
    let Some(last) = words.last().map(String::as_str) else { return false };
    let is_vague = |word: &str| [word, singular(word)].iter().any(|word| VAGUE_WORDS.contains(word));
    let is_marked = if matches!(last, "URL" | "URI") {
        // Whoever has the address of a webhook can use it.
        words.iter().any(|word| singular(word).ends_with("HOOK"))
    } else if last == "ID" {
        // Vault's AppRole calls its password so.
        words.iter().nth_back(1).is_some_and(|word| word == "SECRET")
    } else {
        !DESCRIBING_WORDS.contains(&last)
            && (words.iter().any(|word| is_clear(word))
                || is_vague(last)
                || (value.len() >= LONG && words.iter().any(|word| is_vague(word))))
    };
    is_marked && name != "PWD" && !is_ordinary(value)
}

/// The members of a secret that is JSON, such as a `private_key`, are also printed by themselves.
fn secrets_in(name: &str, json: &Value) -> Vec<String> {
    match json {
        Value::String(text) if is_secret(name, text.trim()) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(|item| secrets_in(name, item)).collect(),
        Value::Object(members) => members.iter().flat_map(|(name, member)| secrets_in(name, member)).collect(),
        _ => Vec::new(),
    }
}

/// In upper case, and without digits, as in `TOKEN2`.
fn words(name: &str) -> Vec<String> {
    let words = name.split(|character: char| !character.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_uppercase).collect()
}

fn singular(word: &str) -> &str {
    word.strip_suffix('S').unwrap_or(word)
}

fn is_clear(word: &str) -> bool {
    CLEAR_WORDS.iter().any(|clear| word.ends_with(clear) || singular(word).ends_with(clear))
}

/// A key in base64 can begin with a slash too, so a path counts only if it exists.
fn is_ordinary(value: &str) -> bool {
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
        || (value.contains('/') && Path::new(value).exists())
}

/// The password of each `scheme://user:password@host`, or a long user's name that stands alone, as a token does.
fn url_passwords(value: &str) -> impl Iterator<Item = &str> {
    value.split("://").skip(1).filter_map(|rest| {
        let rest = rest.split(char::is_whitespace).next()?;
        let authority = rest.split(['/', '?', '#']).next()?;
        // What follows a colon and is no port is a password with a character that should have been escaped.
        let is_cut = !authority.contains(['@', '['])
            && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let (login, _) = if is_cut { rest } else { authority }.rsplit_once('@')?;
        match login.split_once(':') {
            Some((token, "" | "x-oauth-basic")) => Some(token).filter(|token| token.len() >= LONG),
            Some((_, password)) => Some(password),
            None => Some(login).filter(|token| token.len() >= LONG),
        }
    })
}

/// Those in a query or a connection string, as in `host=db password=…`.
fn assigned_passwords(value: &str) -> impl Iterator<Item = &str> {
    value.split(['?', '&', ';', ' ', '\n']).filter_map(|part| {
        let (name, password) = part.split_once('=')?;
        let (password, last) = (password.trim_matches(['"', '\'']), words(name).pop()?);
        let is_marked = is_clear(&last) || last == "PWD" || (last == "KEY" && password.len() >= LONG);
        (is_marked && !is_ordinary(password)).then_some(password)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(variables: &[(&str, &str)], extra: &[&str]) -> SecretVariables {
        let extra: Vec<String> = extra.iter().map(|name| name.to_string()).collect();
        SecretVariables::find(variables.iter().map(|(name, value)| (name.into(), value.into())), &extra)
    }

    #[test]
    fn names_mark_secrets_in_any_case() {
        let names = "TOKEN PASSWORD GITHUB_TOKEN npm_config__authToken client_secret PGPASSWORD MYSQL_PWD DB_PASS SSHPASS \
            GPG_PASSPHRASE AZURE_CREDENTIALS AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE SENTRY_DSN REDISCLI_AUTH GH_PAT \
            Api_Key apiKey API_KEYS TOKEN2 DB_PASSWORD_PROD SLACK_WEBHOOK SLACK_WEBHOOK_URL DEPLOY_HOOK_URL CI_JOB_JWT my_ToKeN \
            VAULT_SECRET_ID";
        for name in names.split(' ') {
            assert_eq!(find(&[(name, "hunter2")], &[]).values, ["hunter2"], "{name}");
        }
        for name in ["DOCKER_AUTH_CONFIG", "SSH_KEY_BASE64", "AWS_SECRET_ACCESS_KEY"] {
            assert_eq!(find(&[(name, "/JalrXUtnFEMI/K7MDENG")], &[]).values.len(), 1, "{name}");
        }
    }

    #[test]
    fn switches_paths_and_descriptions_are_no_secrets() {
        let variables = [
            ("USE_TOKEN", "true"),
            ("SKIP_AUTH", "False"),
            ("HAS_KEY", "1"),
            ("SSH_KEY_FILE", "/no/such/key"),
            ("SSH_AUTH_SOCK", "/tmp/ssh-abcdefgh/agent.123"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/passwd"),
            ("PWD", "/no/such/folder"),
            ("OLDPWD", "/no/such/folder"),
            ("GIT_AUTHOR_NAME", "Somebody With A Long Name"),
            ("GIT_ASKPASS", "echo"),
            ("AUTH_REALM", "staging"),
            ("MONKEY", "banana"),
            ("TOKENIZERS_PARALLELISM", "many"),
            ("TOKEN_TTL", "3600"),
            ("OAUTH_TOKEN_URL", "https://login.example.com/token"),
            ("REGISTRY", "https://registry.example.com:8443/@scope/name"),
            ("REMOTE", "ssh://git@example.com/shop.git"),
        ];
        assert_eq!(find(&variables, &[]).values, [""; 0]);
    }

    #[test]
    fn a_password_is_found_inside_any_value() {
        for (value, expected) in [
            ("postgres://me:p%40ss-word@db:5432/shop", &["p%40ss-word", "p@ss-word"][..]),
            ("redis://:first@a,redis://:sec@ond@b", &["first", "sec@ond"]),
            ("amqp://me:with/slash@queue", &["with/slash"]),
            ("https://ghp_0123456789abcdef@example.com/shop.git", &["ghp_0123456789abcdef"]),
            ("jdbc:postgresql://db/shop?user=me&password=hunter2", &["hunter2"]),
            ("Server=db;Pwd=hunter2;", &["hunter2"]),
        ] {
            assert_eq!(find(&[("ANY", value)], &[]).values, expected, "{value}");
        }
    }

    #[test]
    fn the_secret_members_of_json_are_masked_by_themselves() {
        let json = r#"{"type":"service_account","private_key":"one\ntwo","auths":{"host":{"auth":"bWU6cHc="}}}"#;
        assert_eq!(find(&[("GOOGLE_CREDENTIALS", json)], &[]).values, ["bWU6cHc=", "one\ntwo", json]);
    }

    #[test]
    fn an_extra_name_is_masked_or_reported() {
        let found = find(&[("PLAIN", "true"), ("EMPTY", ""), ("PIN", "123")], &["PLAIN", "EMPTY", "PIN", "ABSENT"]);
        assert_eq!(found.values, ["true"]);
        assert_eq!(found.unset, ["EMPTY", "ABSENT"]);
        assert_eq!(found.too_short, ["PIN"]);
    }
}
