//! The arguments and the result of one call.

use serde::de::DeserializeOwned;
use tokio_postgres::{Row, types::Json};

use super::Param;
use crate::{
    store::{StoreError, Stored},
    value::causes,
};

pub(crate) type Arguments<'a> = &'a [(&'a str, &'a dyn Param)];

/// Calls an SQL function, passing each argument by name: `call!(db, cancel(id, by: name))` sets `p_id` and `p_by`.
macro_rules! call {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($db:expr, $function:ident($($name:ident $(: $value:expr)?),* $(,)?)) => {
        $db.call(stringify!($function), &[$((stringify!($name), &call!(@value $name $($value)?))),*]).await?
    };
}
pub(crate) use call;

pub(crate) struct Rows(pub Vec<Row>);

impl Rows {
    /// For a function that gives one JSON value a row. Nulls are left out.
    pub fn list<T: DeserializeOwned>(&self) -> Stored<Vec<T>> {
        self.0
            .iter()
            .filter_map(|row| row.try_get::<_, Option<Json<T>>>(0).transpose())
            .map(|json| Ok(json?.0))
            .collect()
    }

    /// The same, with a place for each null.
    pub fn each<T: DeserializeOwned>(&self) -> Stored<Vec<Option<T>>> {
        self.0.iter().map(|row| Ok(row.try_get::<_, Option<Json<T>>>(0)?.map(|json| json.0))).collect()
    }

    pub fn first<T: DeserializeOwned>(&self) -> Stored<Option<T>> {
        Ok(self.list()?.into_iter().next())
    }

    pub fn one<T: DeserializeOwned>(&self) -> Stored<T> {
        self.first()?.ok_or_else(no_row)
    }

    /// For a function with `OUT` parameters.
    pub fn row(mut self) -> Stored<Row> {
        self.pop()
    }

    pub fn pop(&mut self) -> Stored<Row> {
        self.0.pop().ok_or_else(no_row)
    }
}

fn no_row() -> StoreError {
    StoreError::Refused("a function gave no row".into())
}

impl From<tokio_postgres::Error> for StoreError {
    /// For a row that does not decode. Its statement has committed, so this is no refusal.
    fn from(error: tokio_postgres::Error) -> Self {
        tracing::error!(error = causes(&error), "a row could not be read");
        Self::Unknown(causes(&error))
    }
}
