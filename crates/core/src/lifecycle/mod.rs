//! What becomes of jobs and attempts. Where and when they start is the scheduler's business.

mod attempts;
mod commands;
mod outcome;
mod progress;
mod reports;
mod rerun;

pub use commands::{Command, NewJob, Part, Refusal};
pub use rerun::{Rerun, RerunPlanner};
