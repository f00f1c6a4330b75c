//! The `soloist` program: the server and its command line.
//!
//! To run the coordinator inside your own program, use [`soloist_actors`].

mod cli;
mod config;
mod dashboard;
mod drivers;
mod http;
mod log_pages;
mod mcp;
mod serve;
mod wording;

pub use cli::main;
