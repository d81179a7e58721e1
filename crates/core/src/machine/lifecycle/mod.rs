//! What becomes of jobs and attempts. Where and when they start is the scheduler's business.
//!
//! Inputs come in through `commands`, `update`, `amend`, `resize`, `rerun`, `takeover`, `members` and `reports`. `outcome` asks
//! the failure rules about each attempt that ends, and `verdict` asks the success rules about the
//! run. `progress` then moves each changed job as far as it can go. On shared nodes, `binding`
//! follows where attempts really go, and `obstacles` deals with those that go nowhere. `waits` and
//! `concurrency` hold a job back for other jobs.

mod accounting;
mod amend;
mod attempts;
mod binding;
mod clock;
mod commands;
mod concurrency;
mod freeze;
mod idle_gpus;
mod items;
mod log_sync;
mod members;
mod notify;
mod obstacles;
mod outcome;
mod policies;
mod progress;
mod reports;
mod requeue;
mod rerun;
mod resize;
mod restart;
mod supersede;
mod takeover;
mod timeouts;
mod update;
mod verdict;
mod waits;

pub(crate) use accounting::Ledger;
pub use amend::Amendment;
pub use commands::{Command, NewJob, Part, Refusal, Subset};
pub(crate) use concurrency::Lines;
pub(crate) use log_sync::LogState;
pub use members::{Denial, MemberCall};
pub use rerun::{Rerun, RerunPlanner};
pub use resize::ResizeError;
pub use takeover::{FoundAttempt, FoundState, Remains};
pub use timeouts::BindingLimit;
pub use update::{Update, UpdateError};
pub(crate) use waits::Wait;
