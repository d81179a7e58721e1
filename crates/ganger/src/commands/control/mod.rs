//! Commands that act on a job. Most take a service, a schedule or a template too.

pub mod cancel;
pub mod exec;
mod filter;
mod new_resources;
pub mod requeue;
pub mod retry;
pub mod rm;
pub mod suspend;
mod tally;
pub mod update;
