//! The named values of a publish.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;

use super::{Error, Result, prose, quote};

const MAX_PARAMS: usize = 100;
const MAX_PARAM_BYTES: usize = 32 * 1024;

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
    pub(crate) fn deserialize_exactly<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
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
    use super::*;

    #[test]
    fn params_keep_their_digits_and_never_share_a_variable() {
        let params = |json| Params::deserialize_exactly(&mut serde_json::Deserializer::from_str(json));
        assert_eq!(
            params(r#"{"n": 3, "dry-run": true, "v": 1.10}"#).unwrap(),
            params(r#"{"n": "3", "dry-run": "true", "v": "1.10"}"#).unwrap()
        );
        for bad in [r#"{"a": "1", "A": "2"}"#, r#"{"a-b": 1, "a_b": 2}"#, r#"{"a=b": "1"}"#, r#"{"a": "\u0000"}"#] {
            assert!(params(bad).is_err(), "{bad}");
        }
    }
}
