//! Arguments that know their PostgreSQL type, so that a call needs no prepared statement.

use jiff::Timestamp;
use tokio_postgres::types::{ToSql, Type};
use uuid::Uuid;

pub(crate) trait Param: Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

pub(crate) trait Scalar: ToSql + Sync {
    const ONE: Type;
    const MANY: Type;
}

macro_rules! scalars {
    ($($rust:ty => $one:ident $many:ident,)*) => {$(
        impl Scalar for $rust {
            const ONE: Type = Type::$one;
            const MANY: Type = Type::$many;
        }
    )*};
}

scalars! {
    bool => BOOL BOOL_ARRAY,
    i16 => INT2 INT2_ARRAY,
    i64 => INT8 INT8_ARRAY,
    f64 => FLOAT8 FLOAT8_ARRAY,
    &str => TEXT TEXT_ARRAY,
    String => TEXT TEXT_ARRAY,
    Uuid => UUID UUID_ARRAY,
    Timestamp => TIMESTAMPTZ TIMESTAMPTZ_ARRAY,
    serde_json::Value => JSONB JSONB_ARRAY,
    &serde_json::Value => JSONB JSONB_ARRAY,
}

impl<T: Scalar> Scalar for Option<T> {
    const ONE: Type = T::ONE;
    const MANY: Type = T::MANY;
}

impl<T: Scalar> Param for T {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::ONE)
    }
}

impl<T: Scalar> Param for &[T] {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::MANY)
    }
}

impl<T: Scalar> Param for Vec<T> {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::MANY)
    }
}

impl<T: Scalar> Param for Option<Vec<T>> {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::MANY)
    }
}
