//! The HTTP server. A route checks its caller, parses its input and hands over to the coordinator.

pub mod access;
mod alertmanager;
mod alerts;
mod apps;
mod body;
mod caller;
mod deployments;
mod jobs;
mod openapi;
pub mod problem;
mod replica;
mod server;
mod workspaces;

use actix_web::web::{self, Data};
use soloist_actors::Coordinator;
use utoipa_actix_web::service_config::ServiceConfig;

pub use self::{
    access::Access,
    body::Body,
    caller::{Caller, Need},
    problem::Problem,
    server::Server,
};

type Soloist = Data<Coordinator>;
type Answer<T> = Result<web::Json<T>, Problem>;

/// Routes are tried in order, so the busiest come first.
fn routes(config: &mut ServiceConfig<'_>) {
    config.service(alerts::raise).service(apps::publish);
    for more in [
        apps::routes,
        deployments::routes,
        alerts::routes,
        alertmanager::routes,
        jobs::routes,
        workspaces::routes,
        replica::routes,
    ] {
        more(config);
    }
}
