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
//! let id = match soloist.send(Publish::new("shop".parse()?, "me")).await? {
//!     PublishOutcome::Accepted(own) => own.id,
//!     // A loser gets the winner's deployment. Its result counts only if it is the same request.
//!     PublishOutcome::InProgress { running, same_request: true, .. } => running.id,
//!     PublishOutcome::InProgress { .. } => return Err("another request is being published".into()),
//! };
//! let ended = soloist.send(GetResult::new(id, Period::secs(30))).await?;
//! assert_eq!(ended.url.as_deref(), Some("https://shop.example.com"));
//! soloist.stop().await;
//! # Ok(())
//! # }
//! ```
//!
//! Ids are the `uuid` crate's, and times are `jiff`'s.
//!
//! # Events
//!
//! [`ListEvents`] reads the feed, and [`Coordinator::forward_events`] sends it to an actor of yours.
//!
//! # Structs that can grow
//!
//! Write a struct that you fill in as `Settings { max_requests: 1024, ..Settings::new(url) }`. Each has a `new` or a
//! `default`, so that it can gain fields. Replies are `#[non_exhaustive]` for the same reason.
//!
//! # Testing your own code
//!
//! [`Build::for_test`], [`Notification::for_test`] and [`JobRun::for_test`] need no database.
//!
//! ```
//! # use soloist_actors::*;
//! # struct Deploy;
//! # #[async_trait]
//! # impl Orchestrator for Deploy {
//! #     async fn build(&self, build: Build) -> BuildEnd {
//! #         build.log.write(b"releasing\n");
//! #         BuildEnd::Succeeded { url: None }
//! #     }
//! # }
//! # #[actix::main]
//! # async fn main() -> Result<()> {
//! let build = Build::for_test(Deployment::for_test("shop".parse()?));
//! let log = build.log.clone();
//! assert!(matches!(Deploy.build(build).await, BuildEnd::Succeeded { .. }));
//! assert_eq!(log.text(), "releasing\n");
//! # Ok(())
//! # }
//! ```
//!
//! # Callers and remote builds
//!
//! [`Coordinator::send_as`] checks a request against a [`Caller`]'s role and apps, as the HTTP API does.
//! [`CreateToken`] makes a token, and [`Coordinator::identify`] finds the caller who has its secret.
//! If your builds run on another service, implement [`BuildService`] and wrap it in [`Remote`]. They then survive the
//! replica that started them. To run a build in the caller's own process, publish with a [`LeaseRequest`], and then send
//! [`StartBuild`], [`RenewLease`], [`AppendLog`] and [`FinishBuild`].

// Each module imports only from those in the groups above it.
mod value;

mod runtime;

mod store;

mod access;
mod lease;

mod delivery;
mod event;
mod token;

mod alert;

mod job;

mod build;
mod workspace;

mod publish;

mod coordinator;

pub use async_trait::async_trait;

pub use self::{
    access::Caller,
    alert::{
        Alert, CreateSilence, Delivery, DeliveryStatus, EndSilence, GetSilence, Incident, IncidentState, ListAlerts,
        ListIncidents, ListSilences, PrometheusAlert, Raise, RaiseOutcome, Resolve, ResolveOutcome, RetryDeliveries,
        SinkAnswer, TestSink,
    },
    build::{
        AppendLog, Build, BuildEnd, BuildLog, BuildService, FinalStatus, FinishBuild, LeaseState, LogOffset,
        Orchestrator, Remote, RemoteError, RemoteErrorKind, RemoteState, RenewLease, StartBuild, StopReason,
    },
    coordinator::{Builder, Coordinator, GetHealth, GetMetrics, Health, Prune, Request, StoreHealth, check_stores},
    delivery::{EventNotification, LogSink, Notification, Reached, Sink, SinkError, SinkFilter},
    event::{EventPage, ListEvents, Order, Since},
    job::{Job, JobOutput, JobRun, ListJobs, ListRuns, PauseJob, ResumeJob, RunJob, Schedule},
    lease::{Deadline, DeclareDead, LeaseClock, ListReplicas, Replica},
    publish::{
        Cancel, DeleteApp, Freeze, GetApp, GetDeployment, GetResult, IfBusy, LeaseRequest, ListApps, ListDeployments,
        LogFrom, LogPage, Publish, PublishOutcome, ReadLog, ResetSequence, Rollback, Spec, Unfreeze,
    },
    runtime::ActorHealth,
    token::{CreateToken, ListTokens, NewToken, RevokeToken},
    value::{
        Absence, AlertName, AlertSettings, AlertStatus, App, AppId, AppPattern, Backoff, Choice, Code, Deployment,
        Error, Event, EventData, EventId, EventPattern, Hold, IdempotencyKey, JobState, Labels, LeaseTerms,
        MaskedLines, Matcher, Name, Page, Paging, Params, Period, PublishSettings, Reason, Result, Retry, Revision,
        Role, Run, RunStatus, Runner, SandboxId, Settings, Severity, Silence, SilenceState, Slug, SlugPattern, Status,
        Stream, Subject, Tenant, Token, UserName, WaitReason, Waiting, Workspace, WorkspaceState, causes, shorten, who,
    },
    workspace::{DeleteWorkspace, GetWorkspace, ListWorkspaces, PutWorkspace, Sandbox, SandboxProvider},
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
