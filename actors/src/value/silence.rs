//! A silence, and the conditions that choose its alerts.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{AlertName, Error, Labels, Result, Subject, UserName, quote};

/// Holds back the alerts that it matches, for a time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Silence {
    pub id: Uuid,
    pub state: SilenceState,
    pub name: Option<AlertName>,
    pub subject: Option<Subject>,
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub labels: Labels,
    /// Further conditions, such as `host=~"db.*"`.
    #[schema(value_type = Vec<String>)]
    pub matchers: Vec<Matcher>,
    pub reason: String,
    pub by: String,
    pub on_behalf_of: Option<UserName>,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SilenceState {
    Pending,
    Active,
    Expired,
}

impl Silence {
    /// All its conditions, as Alertmanager would have them.
    pub fn all_matchers(&self) -> Vec<Matcher> {
        let pattern = |label: &str, text: &str| match text.contains('*') {
            true => Matcher::new(label, true, true, Vec::from_iter(text.split('*').map(regex::escape)).join(".*")),
            false => Matcher::new(label, true, false, text),
        };
        let named = [
            self.name.as_ref().map(|name| pattern("alertname", name.as_str())),
            self.subject.as_ref().map(|subject| pattern("subject", subject.as_str())),
        ];
        let labels = self.labels.iter().map(|(label, value)| Matcher::new(label, true, false, value));
        named.into_iter().flatten().chain(labels).chain(self.matchers.iter().cloned()).collect()
    }

    /// Such as `alertname="disk_full", host="db"`.
    pub fn conditions(&self) -> String {
        Vec::from_iter(self.all_matchers().iter().map(Matcher::to_string)).join(", ")
    }
}

/// A condition on one label, written `host="a"`, `host!="a"`, `host=~"a.*"` or `host!~"a.*"`. A pattern must fit the whole value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct Matcher {
    pub label: String,
    pub is_equal: bool,
    pub is_regex: bool,
    pub value: String,
}

impl Matcher {
    pub fn new(label: impl Into<String>, is_equal: bool, is_regex: bool, value: impl Into<String>) -> Self {
        Self { label: label.into(), is_equal, is_regex, value: value.into() }
    }
}

const OPERATORS: [(&str, bool, bool); 4] =
    [("=~", true, true), ("!~", false, true), ("!=", false, false), ("=", true, false)];

/// Gives the text in the leading quotes, and what follows them. An unknown escape stays, as in `"\d+"`.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut rest, mut plain) = (text.strip_prefix('"')?.chars(), String::new());
    loop {
        match rest.next()? {
            '"' => return Some((plain, rest.as_str())),
            '\\' => match rest.next()? {
                'n' => plain.push('\n'),
                escaped @ ('"' | '\\') => plain.push(escaped),
                other => plain.extend(['\\', other]),
            },
            other => plain.push(other),
        }
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

impl FromStr for Matcher {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |text: &str| {
            let text = text.strip_circumfix('{', '}').unwrap_or(text).trim();
            let plain_label = || text.find(['=', '!']).map(|at| (text[..at].trim().to_owned(), &text[at..]));
            let (label, rest) = unquote(text).or_else(plain_label).filter(|(label, _)| !label.is_empty())?;
            let (sign, is_equal, is_regex) =
                OPERATORS.into_iter().find(|(sign, ..)| rest.trim_start().starts_with(sign))?;
            let value = rest.trim_start()[sign.len()..].trim();
            // Such as `a==b`, `a='b'` and `a=b,c=d`, which would match nothing that was meant.
            if value.starts_with(['=', '\'']) || (!value.starts_with('"') && value.contains(',') && value.contains('='))
            {
                return None;
            }
            let value = if value.starts_with('"') {
                unquote(value).filter(|(_, rest)| rest.is_empty())?.0
            } else {
                value.into()
            };
            Some(Self::new(label, is_equal, is_regex, value))
        };
        parse(text.trim()).ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a matcher. Write one such as host=\"a\", with =, !=, =~ or !~.",
                quote(text)
            ))
        })
    }
}

impl TryFrom<String> for Matcher {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign =
            OPERATORS.iter().find(|(_, is_equal, is_regex)| (*is_equal, *is_regex) == (self.is_equal, self.is_regex));
        let is_plain = self.label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let label = if is_plain { self.label.clone() } else { quoted(&self.label) };
        write!(f, "{label}{}{}", sign.map_or("=", |(sign, ..)| sign), quoted(&self.value))
    }
}

impl From<Matcher> for String {
    fn from(matcher: Matcher) -> Self {
        matcher.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_matcher_is_read_as_people_and_amtool_write_it() {
        for text in [r#"host=~"db\d+""#, r" host =~ db\d+ ", r#"{"host"=~"db\\d+"}"#] {
            assert_eq!(text.parse(), Ok(Matcher::new("host", true, true, r"db\d+")), "{text}");
        }
        for text in ["host", "=a", "a==b", "a='b'", "a=b,c=d", r#"a="b",c="d""#, r#"a="b"#] {
            assert!(text.parse::<Matcher>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_matcher_reads_back(label in "[a=!~\"\\\\ {}]{1,4}", value in "[n=~\"\\\\\n }]{0,5}", is_equal: bool, is_regex: bool) {
            let matcher = Matcher::new(label, is_equal, is_regex, value);
            prop_assert_eq!(matcher.to_string().parse(), Ok(matcher));
        }
    }
}
