//! Lists, paged by cursor.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Error, Rest, Result, quote};

const DEFAULT_LIMIT: u32 = 50;
const MAX_LIMIT: u32 = 1000;

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<String>,
}

impl<T> From<Vec<T>> for Page<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

/// Which part of a list to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the previous page.
    pub cursor: Option<String>,
    /// By default 50.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _rest: Rest,
}

impl Paging {
    pub(crate) fn position<C: FromStr>(&self) -> Result<Option<C>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| {
                Error::invalid(format!(
                    "{} is not a cursor of this list. Pass the `next` of the previous page.",
                    quote(text)
                ))
            })
        };
        self.cursor.as_deref().filter(|text| !text.is_empty()).map(parse).transpose()
    }

    /// One more than the limit: the extra row shows that there is a next page.
    pub(crate) fn rows(&self) -> Result<i64> {
        Ok(i64::from(Self::checked_limit(self.limit)?) + 1)
    }

    pub(crate) fn checked_limit(limit: Option<u32>) -> Result<u32> {
        match limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(limit),
            limit => Err(Error::invalid(format!("limit is {limit}. Choose from 1 to {MAX_LIMIT}."))),
        }
    }

    pub(crate) fn page<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT) as usize;
        let more = items.len() > limit;
        items.truncate(limit);
        Page { next: items.last().filter(|_| more).map(cursor), items }
    }
}
