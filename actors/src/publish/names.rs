//! The validated parts of a publish.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Error, Result,
    text::{identifier, line, prose, quote, text_type},
};

const MAX_PARAMS: usize = 100;
const MAX_PARAM_BYTES: usize = 32 * 1024;

text_type!(
    /// The platform's own id of an app. Letter case matters.
    AppId,
    |text| identifier("app id", text)
);

text_type!(
    /// App ids, with `*` for any text.
    AppPattern,
    |text| identifier("app pattern", &text.replace('*', "x")).map(|_| text.trim().to_owned()).map_err(|_| {
        Error::invalid(format!("{} is not an app pattern. Write an app id, with * for any text.", quote(text)))
    })
);

text_type!(
    /// An app's link name: a DNS label, in lower case.
    Slug,
    |text| {
        let slug = text.trim().to_ascii_lowercase();
        let plain = slug.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let hyphens_fit = !slug.starts_with('-') && !slug.ends_with('-') && slug.get(2..4) != Some("--");
        if plain && hyphens_fit && (1..=63).contains(&slug.len()) {
            return Ok(slug);
        }
        Err(Error::invalid(format!(
            "{} is not a valid slug. Use 1 to 63 letters, digits or '-', with no '-' first or last, and no '--' \
             as third and fourth character.",
            quote(text)
        )))
    }
);

text_type!(
    /// What to build, such as a commit or an image tag.
    Revision,
    |text| line("revision", text, 512)
);

text_type!(
    /// Makes a repeat of a request, within 24 hours, give the first one's deployment.
    IdempotencyKey,
    |text| {
        let text = text.trim();
        line("Idempotency-Key", text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text), 255)
    }
);

/// Named values for the orchestrator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Option<BTreeMap<String, Value>>")]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let (mut params, mut seen, mut bytes) = (BTreeMap::new(), BTreeSet::new(), 0);
        for (name, value) in pairs {
            let name = name.trim();
            if !(1..=64).contains(&name.len()) || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
                return Err(Error::invalid(format!(
                    "{} is not a valid param name. Use 1 to 64 letters, digits or '_'.",
                    quote(name)
                )));
            }
            // They become environment variables in upper case.
            if !seen.insert(name.to_ascii_uppercase()) {
                return Err(Error::invalid(format!("The param {name} is given twice, ignoring case. Keep one.")));
            }
            bytes += prose(&format!("param {name}"), &value, MAX_PARAM_BYTES)?.len();
            if seen.len() > MAX_PARAMS || bytes > MAX_PARAM_BYTES {
                return Err(Error::invalid(format!(
                    "The params are too large. Send at most {MAX_PARAMS}, with {MAX_PARAM_BYTES} bytes of values in all."
                )));
            }
            params.insert(name.to_owned(), value);
        }
        Ok(Self(params))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl TryFrom<Option<BTreeMap<String, Value>>> for Params {
    type Error = Error;

    fn try_from(values: Option<BTreeMap<String, Value>>) -> Result<Self> {
        let text = |(name, value): (String, Value)| match value {
            Value::String(text) => Ok((name, text)),
            // A fraction is left out: 1.10 would come back as 1.1.
            _ if value.is_boolean() || value.is_i64() => Ok((name, value.to_string())),
            _ => Err(Error::invalid(format!("The param {} is not text. Put its value in quotes.", quote(&name)))),
        };
        Self::new(values.into_iter().flatten().map(text).collect::<Result<Vec<_>>>()?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_slug_is_a_dns_label() {
        assert_eq!(" Shop-2 ".parse::<Slug>().unwrap().as_str(), "shop-2");
        for bad in ["", "-a", "a-", "xn--a", "a_b", "a.b", "é", &"a".repeat(64)] {
            assert!(bad.parse::<Slug>().is_err(), "{bad}");
        }
    }

    #[test]
    fn params_that_would_share_a_variable_or_lose_digits_are_refused() {
        let params = |json| serde_json::from_str::<Params>(json);
        assert_eq!(params(r#"{"n": 3, "on": true}"#).unwrap(), params(r#"{"n": "3", "on": "true"}"#).unwrap());
        for bad in [r#"{"a": "1", "A": "2"}"#, r#"{"v": 1.10}"#, r#"{"a=b": "1"}"#, r#"{"a": "\u0000"}"#] {
            assert!(params(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn parsing_a_slug_twice_or_in_capitals_changes_nothing(text in "[ a-zA-Z0-9é_-]{0,8}") {
            let slug = text.parse::<Slug>().ok();
            prop_assert_eq!(&slug, &text.to_ascii_uppercase().parse().ok());
            prop_assert_eq!(&slug, &slug.as_ref().map(|slug| slug.as_str().parse().unwrap()));
        }
    }
}
