//! What becomes of jobs and attempts. Where and when they start is the scheduler's business.

mod attempts;
mod commands;
mod freeze;
mod log_sync;
mod members;
mod outcome;
mod policies;
mod progress;
mod reports;
mod rerun;
mod restart;
mod setback;
mod supersede;
mod timeouts;
mod update;

pub use commands::{Command, NewJob, Part, Refusal};
pub use freeze::Freeze;
pub(crate) use log_sync::LogState;
pub use members::{Denial, MemberCall};
pub use rerun::{Rerun, RerunPlanner};
pub use setback::{ReleaseState, StartBackoff};
pub use timeouts::BindingLimit;
pub use update::{Update, UpdateError};
