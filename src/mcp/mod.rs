//! The agent interface: MCP at `/mcp`. It keeps no state, so any replica can answer any call.

mod arguments;
mod results;
mod tools;

use std::sync::Arc;

use actix_web::{
    Error, HttpMessage,
    body::MessageBody,
    dev::{ServiceRequest, ServiceResponse},
    middleware::{Next, from_fn},
    web::ServiceConfig,
};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp_actix_web::transport::StreamableHttpService;
use soloist_actors::Code;

use self::tools::Tools;
use crate::http::{Access, Client, Problem, Session};

pub fn routes(config: &mut ServiceConfig) {
    let service = StreamableHttpService::builder()
        .service_factory(Arc::new(|| Ok(Tools)))
        .session_manager(Arc::new(NeverSessionManager::default()))
        .stateful_mode(false)
        .json_response(true)
        .max_request_body_bytes(256 * 1024)
        // `identify` applies Soloist's own rules on Host and Origin.
        .allowed_hosts(Vec::new())
        .on_request_fn(|request, extensions| {
            drop(request.extensions().get::<Session>().map(|session| extensions.insert(session.clone())))
        })
        .build();
    config.service(service.scope_with_path("/mcp").wrap(from_fn(identify)));
}

async fn identify(
    session: Session,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> Result<ServiceResponse<impl MessageBody>, Error> {
    Access::check_same_origin(request.request())?;
    request.extensions_mut().insert(session);
    let client = Client::of(request.request());
    tokio::select! {
        response = next.call(request) => response,
        // Dropping the call cancels its tool, so that a wait gives its place back.
        () = client.leaves() => Err(Problem::new(Code::InvalidRequest, "The client closed the connection. Keep it open for the answer.").into()),
    }
}
