//! Integration tests, on real PostgreSQL and Redis. Run them with `scripts/test`.

mod access;
mod alerts;
mod api;
mod claims;
mod cli;
mod commands;
mod config;
mod embedded;
mod examples;
mod faults;
mod jobs;
mod leases;
mod logs;
mod mcp;
mod outbox;
mod page;
mod prometheus;
mod reconciler;
mod remote;
mod restarts;
mod rolling;
mod sinks;
mod stores;
mod successors;
mod support;
