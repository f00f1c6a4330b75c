//! The validated parts of a publish.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    text::{digest, identifier, line, prose, quote, text_type},
};

const MAX_SLUG: usize = 63;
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
        if plain && hyphens_fit && (1..=MAX_SLUG).contains(&slug.len()) {
            return Ok(slug);
        }
        Err(Error::invalid(format!(
            "{} is not a valid slug. Use 1 to 63 letters, digits or '-', with no '-' first or last, and no '--' \
             as third and fourth character.",
            quote(text)
        )))
    }
);

impl AppId {
    /// The slug of a first publish that names none.
    pub(crate) fn default_slug(&self) -> Slug {
        self.0.parse().unwrap_or_else(|_| {
            let words: Vec<&str> = self.0.split(['.', '_', '-']).filter(|word| !word.is_empty()).collect();
            let mut slug = words.join("-").to_ascii_lowercase();
            if slug.len() > MAX_SLUG {
                // Long ids often differ only at their ends.
                slug = format!("{}-{}", slug[..MAX_SLUG - 9].trim_suffix('-'), &digest(&[&self.0]).to_string()[..8]);
            }
            Slug(slug)
        })
    }
}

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
        line("Idempotency-Key", text.strip_circumfix('"', '"').unwrap_or(text), 255)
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
            if !(1..=64).contains(&name.len())
                || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
            {
                return Err(Error::invalid(format!(
                    "{} is not a valid param name. Use 1 to 64 letters, digits, '_', '-' or '.'.",
                    quote(name)
                )));
            }
            let variable = Self::variable(name);
            if !seen.insert(variable.clone()) {
                return Err(Error::invalid(format!(
                    "The param {name} is given twice: two names become {variable}. Keep one."
                )));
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

    /// The environment variable that gives a param to a command.
    pub fn variable(name: &str) -> String {
        format!("SOLOIST_PARAM_{}", underscored(name).to_ascii_uppercase())
    }

    /// For the columns `params` and `exact_params`.
    pub(crate) fn columns(&self) -> (String, Option<String>) {
        let exact = serde_json::to_string(self).unwrap_or_default();
        if !self.0.keys().any(|name| name.contains(['-', '.'])) {
            return (exact, None);
        }
        (Value::from_iter(self.iter().map(|(name, value)| (underscored(name), value))).to_string(), Some(exact))
    }

    /// Reads a request's JSON, keeping each number as it was written: 1.10 is not 1.1.
    pub(super) fn deserialize_exactly<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let exact = |raw: Box<RawValue>| match raw.get().starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            true => Ok(Value::from(raw.get())),
            false => serde_json::from_str(raw.get()),
        };
        let given = Option::<BTreeMap<String, Box<RawValue>>>::deserialize(deserializer)?.unwrap_or_default();
        let values = given.into_iter().map(|(name, raw)| Ok((name, exact(raw)?))).collect::<serde_json::Result<_>>();
        Self::try_from(Some(values.map_err(de::Error::custom)?)).map_err(de::Error::custom)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

fn underscored(name: &str) -> String {
    name.replace(['-', '.'], "_")
}

impl TryFrom<Option<BTreeMap<String, Value>>> for Params {
    type Error = Error;

    fn try_from(values: Option<BTreeMap<String, Value>>) -> Result<Self> {
        let text = |(name, value): (String, Value)| match value {
            Value::String(text) => Ok((name, text)),
            Value::Bool(_) | Value::Number(_) => Ok((name, value.to_string())),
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
    fn params_keep_their_digits_and_never_share_a_variable() {
        let params =
            |json| serde_json::from_str::<crate::Spec>(&format!(r#"{{"params": {json}}}"#)).map(|spec| spec.params);
        assert_eq!(
            params(r#"{"n": 3, "dry-run": true, "v": 1.10}"#).unwrap(),
            params(r#"{"n": "3", "dry-run": "true", "v": "1.10"}"#).unwrap()
        );
        for bad in [r#"{"a": "1", "A": "2"}"#, r#"{"a-b": 1, "a_b": 2}"#, r#"{"a=b": "1"}"#, r#"{"a": "\u0000"}"#] {
            assert!(params(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_app_id_has_a_valid_slug(id in "[aB0][aB0._-]{0,127}") {
            let slug = id.parse::<AppId>().unwrap().default_slug();
            prop_assert_eq!(slug.as_str().parse(), Ok(slug));
        }

        #[test]
        fn parsing_a_slug_twice_or_in_capitals_changes_nothing(text in "[ a-zA-Z0-9é_-]{0,8}") {
            let slug = text.parse::<Slug>().ok();
            prop_assert_eq!(&slug, &text.to_ascii_uppercase().parse().ok());
            prop_assert_eq!(&slug, &slug.as_ref().map(|slug| slug.as_str().parse().unwrap()));
        }
    }
}
