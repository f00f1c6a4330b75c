//! A known caller, and the coordinator as that caller may use it.

use std::{
    future::{Ready, ready},
    sync::Arc,
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, web::Data};
use serde::Serialize;
use soloist_actors::{Caller, Code, Coordinator, Error, Request};
use utoipa::ToSchema;

use super::{Access, Problem};

#[derive(Clone, Serialize, ToSchema)]
pub struct Identity {
    #[serde(flatten)]
    #[schema(inline)]
    pub caller: Caller,
    /// False when Soloist has no tokens.
    pub signs_in: bool,
}

/// Taking one as an argument is what protects a route. Each request that it sends is checked against the caller.
#[derive(Clone)]
pub struct Session {
    pub identity: Arc<Identity>,
    soloist: Coordinator,
}

impl Session {
    pub fn name(&self) -> &str {
        &self.identity.caller.name
    }

    pub async fn send<R: Request>(&self, request: R) -> Result<R::Reply, Error> {
        self.soloist.send_as(&self.identity.caller, request).await
    }

    pub async fn authorize(&self, request: &impl Request) -> Result<(), Error> {
        self.soloist.authorize(&self.identity.caller, request).await
    }

    /// Only to read on in a log whose first page was allowed.
    pub fn unchecked(&self) -> Coordinator {
        self.soloist.clone()
    }
}

impl FromRequest for Session {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(match request.app_data::<Data<Access>>().zip(request.app_data::<Data<Coordinator>>()) {
            Some((access, soloist)) => {
                access.identify(request).map(|identity| Self { identity, soloist: soloist.get_ref().clone() })
            }
            None => Err(Problem::new(Code::Internal, "The access rules are not set up.")),
        })
    }
}
