//! Query strings, with errors that name the parameter.

use std::future::{Ready, ready};

use actix_web::{FromRequest, HttpRequest, dev::Payload};
use serde::de::DeserializeOwned;
use soloist_actors::{Code, shorten};

use super::Problem;
use crate::wording;

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Query<T> {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(request.query_string().as_bytes()));
        ready(serde_path_to_error::deserialize(pairs).map(Self).map_err(|error| {
            let detail = format!("In the query, {}: {}", error.path(), wording::plain(&error.inner().to_string()));
            Problem::new(Code::InvalidRequest, shorten(&detail, 400))
        }))
    }
}
