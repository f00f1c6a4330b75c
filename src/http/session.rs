//! A known caller, and the coordinator as that caller may use it.

use std::sync::Arc;

use actix_web::{FromRequest, HttpRequest, dev::Payload, web::Data};
use futures_util::future::LocalBoxFuture;
use soloist_actors::{Caller, Code, Coordinator, Error, Request};

use super::{Access, Problem};

/// Taking one as an argument is what protects a route. Each request that it sends is checked against the caller.
#[derive(Clone)]
pub struct Session {
    pub caller: Arc<Caller>,
    soloist: Coordinator,
}

impl Session {
    pub fn name(&self) -> &str {
        &self.caller.name
    }

    pub async fn send<R: Request>(&self, request: R) -> Result<R::Reply, Error> {
        self.soloist.send_as(&self.caller, request).await
    }

    pub async fn authorize(&self, request: &impl Request) -> Result<(), Error> {
        self.soloist.authorize(&self.caller, request).await
    }

    /// For a route that sends no request.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.soloist.confirm(&self.caller).await
    }

    /// Whether a stream should end, so that its client resumes on another replica.
    pub fn has_stopped(&self) -> bool {
        self.soloist.has_stopped()
    }
}

impl FromRequest for Session {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async move {
            let parts = request.app_data::<Data<Access>>().zip(request.app_data::<Data<Coordinator>>());
            let (access, soloist) =
                parts.ok_or_else(|| Problem::new(Code::Internal, "The access rules are not set up."))?;
            Ok(Self { caller: access.identify(&request).await?, soloist: soloist.get_ref().clone() })
        })
    }
}
