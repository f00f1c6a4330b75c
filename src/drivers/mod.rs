//! What Soloist talks to: orchestrators, sinks, jobs and sandbox providers.

pub mod client;
mod command;
mod jobs;
pub mod process;
pub mod providers;
mod remote;
pub mod secret_variables;
pub mod sinks;

pub use self::process::hand_down_lock;
pub use self::{
    command::CommandOrchestrator,
    jobs::{CommandJob, HttpJob},
    process::Program,
    remote::HttpOrchestrator,
};
