//! Which texts of the config are secret.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::Config;

impl Config {
    /// Soloist's own secrets: commands do not inherit them.
    pub(super) fn own_secrets(&self) -> Vec<String> {
        let provider = self.reconcile.iter().map(|reconcile| &reconcile.api_key);
        let keys = self.sinks.iter().flat_map(|sink| [&sink.secret, &sink.routing_key]).chain(provider);
        let keys =
            keys.chain(self.publish.iter().map(|publish| &publish.token)).chain(self.jobs.iter().map(|job| &job.token));
        let urls = self.sinks.iter().map(|sink| &sink.url).chain([&self.database_url, &self.redis_url]);
        let all = keys.chain(urls).flatten().chain(self.tokens.iter().map(|token| &token.secret));
        let mut secrets: Vec<String> = all.map(|secret| secret.expose().to_owned()).collect();
        let addresses =
            self.publish.iter().map(|publish| &publish.url).chain(self.jobs.iter().map(|job| &job.url)).flatten();
        let urls = secrets.iter().map(String::as_str).chain(addresses.map(|address| address.0.as_str()));
        let mut passwords: Vec<String> =
            urls.flat_map(|url| passwords(url).map(|password| concealed(password, url))).collect();
        if let Some(url) = self.database_url.as_ref().map(|url| url.expose()).filter(|url| !has_password(url)) {
            passwords.extend(std::env::var("PGPASSWORD").map(|password| concealed(password, url)));
        }
        secrets.extend(passwords);
        secrets
    }

    /// All that is masked.
    pub(super) fn secrets(&self) -> Vec<String> {
        let given = self.publish.iter().map(|publish| &publish.secrets).chain(self.jobs.iter().map(|job| &job.secrets));
        given.flat_map(BTreeMap::values).map(|secret| secret.0.clone()).chain(self.own_secrets()).collect()
    }
}

/// A URL parser would refuse PostgreSQL's lists of hosts. Parsers differ on where a login ends, so it gives each reading.
fn passwords(url: &str) -> impl Iterator<Item = String> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    // For PostgreSQL the login comes first, and ends at an `@` before any `/`. So there a password can hold a `?`.
    let before_path = if scheme.starts_with("postgres") { rest.split('/').next().unwrap_or_default() } else { "" };
    let for_postgres = before_path.match_indices('@').map(|(at, _)| &before_path[..at]);
    // Other parsers take the query first, and the login up to the last `@`.
    let for_others = rest.split('?').next().and_then(|base| Some(base.rsplit_once('@')?.0));
    let in_login = for_postgres.chain(for_others).filter_map(|login| Some(login.split_once(':')?.1));
    let pairs = rest.match_indices('?').flat_map(|(at, _)| rest[at + 1..].split('&'));
    let in_query = pairs.filter_map(|pair| {
        let (name, value) = pair.split_once('=')?;
        name.to_ascii_lowercase().trim_prefix("ssl").eq("password").then_some(value)
    });
    in_login.chain(in_query).map(|raw| percent_decode_str(raw).decode_utf8_lossy().into())
}

/// Whether it plainly has one, so that `PGPASSWORD` is not Soloist's own and commands may inherit it.
fn has_password(url: &str) -> bool {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut in_query = query.split('&').filter_map(|pair| pair.strip_prefix("password="));
    passwords(base).any(|password| !password.is_empty()) || in_query.any(|password| !password.is_empty())
}

/// A password that is also its URL's scheme, user, host or database, such as `postgres`, is an everyday word
/// there. It is hidden only where it stands as a password.
fn concealed(password: String, url: &str) -> String {
    let rest = url.replacen(&format!(":{password}@"), "@", 1).replacen(&format!("password={password}"), "", 1);
    let is_everyday = password.len() < 12
        && (rest.split([':', '/', '@', '?']).any(|word| word == password) || rest.starts_with(&password));
    if is_everyday { format!(":{password}@") } else { password }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_whatever_it_holds() {
        for (url, password) in [
            ("postgres://u:ab?SeCrEtTail@host/db?sslmode=disable", "ab?SeCrEtTail"),
            ("postgres://u:ab?c@host/db?sslpassword=key", "key"),
            ("postgres://host:5432/db?password=a@b", "a@b"),
            ("postgres://u:a@b%2Fc@one:1,two:2/db", "a@b/c"),
            ("postgres://me:a?b@LongTail@host/db", "a?b@LongTail"),
            ("postgres://host:5432?user=me&password=Top@Secret", "Top@Secret"),
            ("postgres://host/db?Password=Secret", "Secret"),
            ("redis://:a@b@host", "a@b"),
        ] {
            assert!(passwords(url).any(|found| found == password), "{url}");
        }
        assert_eq!(passwords("https://host:8443?to=me@example.com").count(), 0);
        let urls = ["postgres://me:x@host/db", "postgres://host:5432?user=me@corp", "postgres://me:@host/db"];
        assert_eq!(urls.map(has_password), [true, false, false]);
    }
}
