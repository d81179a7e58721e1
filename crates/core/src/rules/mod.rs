//! The rules that decide what follows a failure, and when a job has succeeded.
//!
//! A job file has many ways to say either. `plan` lowers them all into the two tables here, and
//! the lifecycle asks the tables. The evaluators are pure: they know no job, attempt or time.

mod failure;
mod response;
mod success;

pub(crate) use failure::{
    Action, Backoff, Counter, ExitSet, Extent, FailureRules, Occasion, Rule, Section, Spent, When,
};
pub(crate) use response::{Failure, FailureKind, GangFate, Response};
pub(crate) use success::{
    Basis, Goal, Minimum, Progress, Quota, Status, Success, SuccessRules, Tally,
};
