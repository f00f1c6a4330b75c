//! Validated names, periods, pages, errors and settings. Nothing here does I/O.

mod alert;
mod app;
mod backoff;
mod deployment;
mod error;
mod event;
mod job;
mod output;
mod page;
mod params;
mod period;
mod settings;
mod silence;
mod text;
mod token;
mod workspace;

pub use self::{
    alert::*, app::*, backoff::*, deployment::*, error::*, event::*, job::*, output::*, page::*, params::*, period::*,
    settings::*, silence::*, text::*, token::*, workspace::*,
};

/// The last field of each struct that users write. They cannot name it, so they write `..Type::new(…)`,
/// and the struct can gain fields. `#[non_exhaustive]` would forbid that syntax too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rest;
