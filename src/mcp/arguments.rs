//! The tools' arguments, with errors that name the argument in the caller's words.

use std::{borrow::Cow, collections::BTreeMap, num::NonZeroU32};

use rmcp::schemars::{self, JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use crate::wording;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishArguments {
    /// The app's id.
    pub app: String,
    /// What to build, such as a commit or an image tag.
    pub revision: Option<String>,
    /// The app's link name. Leave it out to keep the present one.
    pub slug: Option<String>,
    /// Named text values for the build.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub params: Option<BTreeMap<String, Value>>,
    /// If the app is being published, go next, in place of any publish that waits.
    pub queue: Option<bool>,
    /// The version's order. One below the highest accepted is refused.
    pub sequence: Option<i64>,
    /// Makes a repeat of this call give the same deployment.
    pub idempotency_key: Option<String>,
    /// The platform's own name for the user who asked.
    pub on_behalf_of: Option<String>,
    /// Whose share of the builds it counts against, unless your token has a tenant.
    pub tenant: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RollbackArguments {
    pub app: String,
    /// The id or the revision of a successful deployment. By default the release before the live one.
    pub to: Option<String>,
    /// If the app is being published, go next.
    pub queue: Option<bool>,
    /// Makes a repeat of this call give the same deployment.
    pub idempotency_key: Option<String>,
    /// The platform's own name for the user who asked.
    pub on_behalf_of: Option<String>,
    /// Whose share of the builds it counts against, unless your token has a tenant.
    pub tenant: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AppArguments {
    pub app: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitArguments {
    pub deployment_id: String,
    /// How long to wait: by default 45, at most 50. A longer wait is cut to that.
    pub seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogArguments {
    pub deployment_id: String,
    /// How many lines: by default 50.
    pub lines: Option<NonZeroU32>,
    /// Read on after this line; 0 is the start. By default the end of the log is read.
    pub after_line: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelArguments {
    pub deployment_id: String,
    /// Also cancel the deployment that is queued behind it, which would otherwise start next.
    pub with_successor: Option<bool>,
    /// The platform's own name for the user who asked.
    pub on_behalf_of: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAppsArguments {
    /// The start of an id, or a whole slug.
    pub search: Option<String>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
    /// How many: by default 20.
    pub limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryArguments {
    pub app: String,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
    /// How many: by default 20.
    pub limit: Option<u32>,
}

pub struct Named<T>(pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_path_to_error::deserialize(deserializer).map(Self).map_err(|error| {
            let cause = wording::plain(&error.inner().to_string());
            D::Error::custom(if error.path().iter().len() == 0 { cause } else { format!("{}: {cause}", error.path()) })
        })
    }
}

impl<T: JsonSchema> JsonSchema for Named<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
