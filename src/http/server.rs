//! Starts the HTTP workers, and the coordinator behind them.

use std::{convert::Infallible, io, net::TcpListener, sync::Arc, time::Duration};

use actix::Arbiter;
use actix_web::{
    App, HttpServer,
    dev::{ServerHandle, Service},
    http::ConnectionType,
    web::{self, Data, PathConfig, QueryConfig},
};
use anyhow::{Result, bail};
use futures_util::TryFutureExt;
use soloist_actors::{Builder, Coordinator};
use tokio::sync::{SetOnce, oneshot};
use utoipa_actix_web::AppExt;

use super::{Access, Problem, openapi, routes};
use crate::{config::Token, dashboard, mcp};

/// Longer than a load balancer's usual idle time, so that it is the one to close.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const MAX_CONNECTIONS: usize = 20_000;
const MAX_WORKERS: usize = 8;

pub struct Server {
    pub coordinator: Coordinator,
    handle: ServerHandle,
    running: oneshot::Receiver<io::Result<()>>,
}

impl Server {
    /// No connection is accepted before the coordinator has started.
    pub async fn start(listener: TcpListener, mut builder: Builder, tokens: Vec<Token>) -> Result<Self> {
        let workers = std::thread::available_parallelism()?.get().div_ceil(2).min(MAX_WORKERS);
        let (started, first_worker) = (Arc::new(SetOnce::<Coordinator>::new()), Arc::new(SetOnce::new()));
        let (soloist, worker, access) = (started.clone(), first_worker.clone(), Data::new(Access::new(tokens)));
        let app = move || {
            let _ = worker.set(Arbiter::current());
            let (for_routes, for_drain) = (soloist.clone(), soloist.clone());
            (App::new().into_utoipa_app().configure(routes).into_app())
                .data_factory(move || {
                    let soloist = for_routes.clone();
                    async move { Ok::<_, Infallible>(soloist.wait().await.clone()) }
                })
                .app_data(access.clone())
                .app_data(PathConfig::default().error_handler(|error, _| Problem::unreadable("path", &error).into()))
                .app_data(QueryConfig::default().error_handler(|error, _| Problem::unreadable("query", &error).into()))
                .service(openapi::document)
                .configure(dashboard::routes)
                .configure(|config| mcp::routes(config, soloist.clone()))
                .default_service(web::to(openapi::no_route))
                .wrap_fn(move |request, service| {
                    // Clients move to another replica between requests, and none is cut off in the middle of one.
                    let draining = for_drain.get().is_some_and(Coordinator::is_draining);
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
        let server = server.tcp_nodelay(true).disable_signals().shutdown_timeout(10).listen(listener)?.run();
        let (handle, (ended, mut running)) = (server.handle(), oneshot::channel());
        // It blocks its thread until the workers are up, and they wait for the coordinator.
        Arbiter::new().spawn(async move { drop(ended.send(server.await)) });
        let worker = tokio::select! {
            worker = first_worker.wait() => worker.clone(),
            end = &mut running => bail!("The HTTP workers did not start: {end:?}. Raise the process's limits."),
        };
        // With so few cores, waking a second thread for each request costs more than that thread gains.
        if workers == 1 {
            builder = builder.arbiter(worker);
        }
        let coordinator = builder.start().await?;
        let _ = started.set(coordinator.clone());
        Ok(Self { coordinator, handle, running })
    }

    /// Waits for the requests in flight.
    pub async fn stop(self) -> Result<()> {
        self.handle.stop(true).await;
        Ok(self.running.await??)
    }
}
