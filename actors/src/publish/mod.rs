//! A publish of an app happens once.
//!
//! One conditional statement gives an app its holder; everyone else is told who holds it. A build
//! runs under a lease. If its replica dies, a local build is `abandoned` when the lease ends, and a
//! remote one is adopted. If the database is out of reach, the owner stops before the lease ends.
//! If a reply is lost, the replica finds its own claim again by the id and token it chose before.

mod apps;
mod build;
mod builds;
mod cancel;
mod claim;
mod decide;
mod deployment;
mod dispatcher;
mod doubts;
mod finish;
mod follow;
mod log;
mod log_buffer;
mod message;
mod names;
mod orchestrator;
mod publisher;
mod registry;

pub use self::{
    apps::{App, DeleteApp, Freeze, GetApp, Hold, ListApps, ListDeployments, Unfreeze},
    cancel::Cancel,
    deployment::{Deployment, Status},
    follow::{GetDeployment, LogFrom, LogPage, ReadLog},
    log::BuildLog,
    message::{IfBusy, Publish, PublishOutcome, Rollback, Spec},
    names::{AppId, AppPattern, IdempotencyKey, Params, Revision, Slug},
    orchestrator::{Build, BuildEnd, Orchestrator},
};
pub(crate) use self::{builds::Builds, dispatcher::DispatcherActor, registry::Registry};

pub(crate) const ROUTINES: &[&str] =
    crate::postgres::routines!["apps", "claim", "look", "close", "finish", "dispatch", "cancel", "log", "prune"];
