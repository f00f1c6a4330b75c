//! Reads `database_url` and the `PG*` variables as libpq does. An option whose meaning cannot be kept is refused.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use percent_encoding::percent_decode_str;

use crate::value::{Error, Result, quote};

pub(super) const FORM: &str =
    "Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded.";

/// Any value will do, or the code that uses the option checks it.
const ANY: &[&str] = &[];
const FLAG: &[&str] = &["0", "1"];
const TLS_VERSIONS: &[&str] = &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/// Each option with its variable, and the values that Soloist can honour.
const KNOWN: &[(&str, &str, &[&str])] = &[
    ("host", "PGHOST", ANY),
    ("hostaddr", "PGHOSTADDR", ANY),
    ("port", "PGPORT", ANY),
    ("dbname", "PGDATABASE", ANY),
    ("user", "PGUSER", ANY),
    ("password", "PGPASSWORD", ANY),
    ("passfile", "PGPASSFILE", ANY),
    ("options", "PGOPTIONS", ANY),
    ("application_name", "PGAPPNAME", ANY),
    ("fallback_application_name", "", ANY),
    ("client_encoding", "", &["UTF8", "UTF-8", "auto"]),
    ("connect_timeout", "PGCONNECT_TIMEOUT", ANY),
    ("keepalives", "", FLAG),
    ("keepalives_idle", "", ANY),
    ("keepalives_interval", "", ANY),
    ("keepalives_count", "", ANY),
    ("keepalives_retries", "", ANY),
    ("tcp_user_timeout", "", ANY),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", &["any", "read-write", "primary"]),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", &["disable", "random"]),
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer", "require"]),
    ("sslmode", "PGSSLMODE", &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
    ("requiressl", "PGREQUIRESSL", FLAG),
    ("ssl", "", &["true"]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["postgres", "direct"]),
    ("sslrootcert", "PGSSLROOTCERT", ANY),
    ("sslcert", "PGSSLCERT", ANY),
    ("sslkey", "PGSSLKEY", ANY),
    ("sslpassword", "", ANY),
    ("sslcertmode", "PGSSLCERTMODE", &["disable", "allow"]),
    ("sslcrl", "PGSSLCRL", ANY),
    ("sslsni", "PGSSLSNI", FLAG),
    ("sslcompression", "PGSSLCOMPRESSION", &["0"]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", TLS_VERSIONS),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", TLS_VERSIONS),
    // Without GSSAPI, `prefer` goes on to TLS, as in a libpq that was built without it.
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", &["3.0"]),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION", ANY),
];

/// To pass over one of these would skip a check, or reach another server.
const UNSUPPORTED_VARIABLES: [&str; 4] = ["PGSERVICE", "PGREQUIREAUTH", "PGREQUIREPEER", "PGSSLCRLDIR"];

/// The options of one connection. It has no `Debug`, since it holds passwords.
pub(super) struct Options {
    values: BTreeMap<&'static str, String>,
    home: Option<PathBuf>,
}

impl Options {
    /// What the URL leaves out comes from `environment`.
    pub fn parse(url: &str, environment: &BTreeMap<String, String>) -> Result<Self> {
        let variable = |name: &str| environment.get(name).filter(|value| !value.is_empty());
        let mut options = Self { values: BTreeMap::new(), home: variable("HOME").map(PathBuf::from) };
        if let Some(name) = UNSUPPORTED_VARIABLES.iter().find(|name| variable(name).is_some()) {
            return Err(Error::invalid(format!("{name} is set, and Soloist cannot honour it. Unset it.")));
        }
        for (key, value) in pairs(url.trim())?.into_iter().filter(|(_, value)| !value.is_empty()) {
            let Some((key, _, choices)) = KNOWN.iter().find(|known| known.0.eq_ignore_ascii_case(key.trim())) else {
                let key = quote(&key);
                return Err(Error::invalid(format!(
                    "database_url: Soloist cannot honour the option {key}. Remove it."
                )));
            };
            options.values.insert(key, choose(&format!("database_url: {key}"), value, choices)?);
        }
        options.apply_old_spellings();
        for (key, name, choices) in KNOWN {
            if let Some(value) = variable(name).filter(|_| !options.values.contains_key(key)) {
                options.values.insert(key, choose(name, value.clone(), choices)?);
            }
        }
        options.apply_old_spellings();
        Ok(options)
    }

    fn apply_old_spellings(&mut self) {
        if self.get("ssl").is_some() || self.get("requiressl") == Some("1") {
            self.values.entry("sslmode").or_insert("require".into());
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The parts of an option that has one for each host.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let bad = |_| Error::invalid(format!("database_url: {key} is not a whole number. Correct it."));
        self.get(key).map(|text| text.trim().parse().map_err(bad)).transpose()
    }

    /// The file that the option names or else, if it exists, libpq's default under the home folder.
    pub fn file(&self, key: &str, default: &str) -> Option<PathBuf> {
        self.get(key)
            .map(PathBuf::from)
            .or_else(|| Some(self.home.as_ref()?.join(default)).filter(|path| path.exists()))
    }

    /// The password that is given, or that of the first line of the password file that fits.
    pub fn password(&self, host: &str, port: u16) -> Option<String> {
        if let Some(password) = self.get("password") {
            return Some(password.into());
        }
        let (user, port) = (self.get("user").unwrap_or_default(), port.to_string());
        let wanted = [host, &port, self.get("dbname").unwrap_or(user), user];
        let fits = |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, own)| field == "*" || field == own);
        let text = std::fs::read_to_string(self.file("passfile", ".pgpass")?).ok()?;
        text.lines().map(fields).filter(fits).find_map(|fields| fields.into_iter().nth(4))
    }
}

fn choose(what: &str, value: String, choices: &[&str]) -> Result<String> {
    match choices.iter().find(|choice| choice.eq_ignore_ascii_case(value.trim())) {
        Some(choice) => Ok((*choice).to_owned()),
        None if choices.is_empty() => Ok(value),
        None => {
            Err(Error::invalid(format!("{what} has a value that Soloist cannot honour. Use {}.", choices.join(" or "))))
        }
    }
}

/// Splits a URL into options. A URL parser would refuse its list of hosts.
fn pairs(url: &str) -> Result<Vec<(String, String)>> {
    let not_a_url = || Error::invalid(format!("database_url is not a PostgreSQL URL. {FORM}"));
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")).ok_or_else(not_a_url)?;
    let (login, rest) = split_login(rest);
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers
        .split(',')
        .map(|server| server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, "")))
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let (host, port) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
    let given = [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)];
    let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').ok_or_else(not_a_url));
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| not_a_url());
    given
        .into_iter()
        .map(Ok)
        .chain(query)
        .map(|pair| pair.and_then(|(key, value)| Ok((decode(key)?, decode(value)?))))
        .collect()
}

/// As in libpq, an `@` before any `/` ends the login, which can thus hold a `?`. A bare `@` or `/` in a password is
/// taken too, though libpq would misread it: the rest of the password would be shown in an error as a host.
fn split_login(url: &str) -> (&str, &str) {
    // In `host?password=a@b`, a known option shows that the query has begun.
    let in_query = |at: usize| {
        let option = url[..at].split_once('?').and_then(|(_, query)| query.split_once('='));
        option.is_some_and(|(name, _)| KNOWN.iter().any(|known| known.0.eq_ignore_ascii_case(name)))
    };
    let end = match url.find(['@', '/']).filter(|at| url[*at..].starts_with('@') && !in_query(*at)) {
        Some(at) => url[at..].find(['/', '?']).map(|length| at + length),
        None => url.find('?'),
    };
    url[..end.unwrap_or(url.len())].rfind('@').map_or(("", url), |at| (&url[..at], &url[at + 1..]))
}

/// A line of the password file. A backslash makes the next character plain.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_at_sign_in_the_query_is_no_login() {
        assert_eq!(split_login("db:5432?user=me&password=a@b"), ("", "db:5432?user=me&password=a@b"));
        assert_eq!(split_login("me:a?b=c@db"), ("me:a?b=c", "db"));
    }

    fn parse(url: &str, environment: &[(&str, &str)]) -> Result<Options> {
        Options::parse(url, &environment.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn the_url_comes_before_the_environment() {
        let environment = [("PGUSER", "other"), ("PGSSLMODE", "Require"), ("PGDATABASE", "db"), ("PGPORT", "1")];
        let options = parse("postgres://me:p%40ss@one:5,[::1],%2Ftmp:7?gssencmode=disable", &environment).unwrap();
        assert_eq!(
            ["user", "password", "host", "port", "dbname", "sslmode"].map(|key| options.get(key).unwrap()),
            ["me", "p@ss", "one,::1,/tmp", "5,,7", "db", "require"]
        );
    }

    #[test]
    fn the_login_is_split_off_before_the_query() {
        for password in ["ab?cd", "a?b=c&d", "a?b@c", "a@b", "a/b"] {
            for rest in ["/db?application_name=a@b", "?dbname=db&application_name=a@b"] {
                let options = parse(&format!("postgres://me:{password}@one{rest}"), &[]).unwrap();
                assert_eq!(
                    ["user", "password", "host", "dbname", "application_name"].map(|key| options.get(key).unwrap()),
                    ["me", password, "one", "db", "a@b"]
                );
            }
        }
        assert_eq!(parse("postgres://one/db?user=a@b", &[]).unwrap().get("user"), Some("a@b"));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (query, environment, named) in [
            ("gssencmode=require", &[][..], "gssencmode"),
            ("target_session_attrs=standby", &[], "target_session_attrs"),
            ("require_auth=scram-sha-256", &[], "require_auth"),
            ("", &[("PGSSLMODE", "strict")], "PGSSLMODE"),
            ("", &[("PGSERVICE", "main")], "PGSERVICE"),
        ] {
            let error = parse(&format!("postgres://db?{query}"), environment).err().unwrap();
            assert!(error.detail.contains(named), "{error}");
        }
    }
}
