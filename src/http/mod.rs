//! The HTTP server. A route checks its caller, parses its input and hands over to the coordinator.

pub mod access;
mod alertmanager;
mod alerts;
mod apps;
mod body;
mod connection;
mod cors;
mod deployments;
mod events;
mod jobs;
mod leases;
mod openapi;
pub mod problem;
mod query;
mod replica;
mod session;
mod silences;
mod sse;
mod tokens;
mod workspaces;

use std::{net::TcpListener, time::Duration};

use actix_web::{
    App, HttpServer,
    dev::{Server, Service},
    http::ConnectionType,
    web::{self, Data, PathConfig},
};
use futures_util::TryFutureExt;
use soloist_actors::Coordinator;

pub use self::{
    access::Access,
    body::Body,
    connection::{Client, limit_stalled_readers},
    cors::Origin,
    problem::Problem,
    replica::Purpose,
    session::Session,
};
use self::{openapi::Routes, query::Query};
use crate::{config::Config, dashboard, mcp};

type Soloist = Data<Coordinator>;
type Answer<T> = Result<web::Json<T>, Problem>;

/// Longer than a load balancer's usual idle time, so that it is the one to close.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const MAX_CONNECTIONS: usize = 20_000;
const MAX_WORKERS: usize = 8;

/// Routes are tried in order, so the busiest come first.
fn routes(config: &mut impl Routes) {
    config.service(alerts::raise).service(apps::publish);
    apps::routes(config);
    deployments::routes(config);
    leases::routes(config);
    events::routes(config);
    alerts::routes(config);
    silences::routes(config);
    alertmanager::routes(config);
    jobs::routes(config);
    workspaces::routes(config);
    tokens::routes(config);
    replica::routes(config);
}

pub fn server(listener: TcpListener, coordinator: Coordinator, config: &Config) -> std::io::Result<Server> {
    let access = Data::new(Access::new(config.tokens.clone(), coordinator.clone()));
    let (coordinator, origins) = (Data::new(coordinator), config.cors_origins.clone());
    let workers = std::thread::available_parallelism()?.get().div_ceil(2).min(MAX_WORKERS);
    let app = move || {
        let app = App::new().configure(routes);
        let replica = coordinator.clone();
        app.app_data(coordinator.clone())
            .app_data(access.clone())
            .app_data(PathConfig::default().error_handler(|error, _| Problem::bad_path(&error).into()))
            .service(openapi::document)
            .configure(dashboard::routes)
            .configure(mcp::routes)
            .default_service(web::to(openapi::no_route))
            .wrap(cors::middleware(&origins))
            .wrap_fn(move |request, service| {
                // Clients move to another replica between requests, and none is cut off in the middle of one.
                let draining = replica.is_draining();
                service.call(request).map_ok(move |mut response| {
                    if draining {
                        response.response_mut().head_mut().set_connection_type(ConnectionType::Close);
                    }
                    response
                })
            })
    };
    let server =
        HttpServer::new(app).workers(workers).max_connections(MAX_CONNECTIONS / workers).keep_alive(KEEP_ALIVE);
    Ok(server
        .on_connect(Client::remember)
        .tcp_nodelay(true)
        .disable_signals()
        .shutdown_timeout(10)
        .listen(listener)?
        .run())
}
