//! An alert goes out once for each window, and is not lost.
//!
//! PostgreSQL has the last word whenever it answers: one statement records the window and the
//! deliveries, and the outbox sends them. Without PostgreSQL, the holder of the Redis claim
//! delivers directly. Without both, the replica's memory decides. In doubt, the alert goes out.

mod actor;
mod attempt;
mod direct;
mod history;
mod memory;
mod message;
mod notice;
mod outbox;
mod policy;
mod prometheus;
mod raise;
mod record;
mod resolve;
mod routes;
mod sink;

pub(crate) use self::{
    actor::{AlertActor, Forget},
    notice::Notice,
    policy::check_window,
    raise::Alerts,
    routes::Routes,
};
pub use self::{
    history::{Alert, Delivery, DeliveryStatus, ListAlerts},
    message::{AlertName, AlertStatus, Labels, Raise, RaiseOutcome, Resolve, ResolveOutcome, Severity, Subject},
    prometheus::PrometheusAlert,
    sink::{LogSink, Notification, Reached, Sink, SinkAnswer, SinkError, TestSink},
};

pub(crate) const ROUTINES: &[&str] = crate::postgres::routines!["record", "resolve", "outbox", "history", "prune"];
