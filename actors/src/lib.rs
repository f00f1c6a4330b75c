//! The coordinator behind Soloist, for use in your own program. Across any number of replicas on
//! one PostgreSQL database it makes three things happen once: a publish, an alert, a periodic job.
//!
//! Start a [`Coordinator`] with an [`Orchestrator`], [`Sink`]s and [`Job`]s, and send it messages
//! such as [`Publish`], [`Raise`] and [`RunJob`].
//!
//! ```
//! use soloist_actors::*;
//!
//! struct Deploy;
//!
//! #[async_trait]
//! impl Orchestrator for Deploy {
//!     async fn build(&self, build: Build) -> BuildEnd {
//!         build.log.write(b"releasing\n");
//!         BuildEnd::Succeeded { url: Some(format!("https://{}.example.com", build.deployment.slug)) }
//!     }
//! }
//!
//! # #[actix::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut settings = Settings::new(std::env::var("DATABASE_URL")?);
//! settings.namespace = "front_page".into();
//! let soloist = Coordinator::builder(settings).orchestrator(Deploy).start().await?;
//!
//! // The winner gets its own deployment, and a loser gets the winner's.
//! let outcome = soloist.send(Publish::new("shop".parse()?, "me")).await?;
//! let ended = soloist.send(GetDeployment { id: outcome.deployment().id, wait: Period::secs(30) }).await?;
//! assert_eq!(ended.url.as_deref(), Some("https://shop.example.com"));
//! soloist.stop().await;
//! # Ok(())
//! # }
//! ```

mod alert;
mod availability;
mod batch;
mod builder;
mod check;
mod coordinator;
mod error;
mod handover;
mod health;
mod heartbeat;
mod hint;
mod metrics;
mod output;
mod page;
mod period;
mod postgres;
mod prune;
mod publish;
mod reconcile;
mod request;
mod settings;
mod shared;
mod supervise;
mod text;
mod threads;
mod window_claim;

pub use async_trait::async_trait;

pub use self::{
    alert::*,
    availability::causes,
    builder::Builder,
    check::check_stores,
    coordinator::Coordinator,
    error::{Code, Error, Result},
    health::{GetHealth, Health, ListReplicas, Replica, StoreHealth},
    heartbeat::{Deadline, DeclareDead},
    metrics::GetMetrics,
    page::{Page, Paging},
    period::Period,
    prune::Prune,
    publish::*,
    reconcile::*,
    request::Request,
    settings::{AlertSettings, LeaseTerms, PublishSettings, Settings},
    supervise::ActorHealth,
    text::{Name, Reason, shorten},
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
