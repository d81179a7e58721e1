//! A broken promise, and the history that led to it.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use ganger_core::Time;

use crate::rig::EPOCH;

/// The result of a check. An error says which promise is broken.
pub type Check<T = ()> = Result<T, String>;

/// Ends a check with this complaint, unless the condition holds.
macro_rules! require {
    ($holds:expr, $($complaint:tt)+) => {
        if !$holds {
            return Err(format!($($complaint)+));
        }
    };
}
pub(crate) use require;

/// How many lines of history a failure shows.
const HISTORY_SHOWN: usize = 60;

/// A seed that broke a promise, with what happened up to then.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub complaint: String,
    pub history: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hidden = self.history.len().saturating_sub(HISTORY_SHOWN);
        let (earlier, last) = self.history.split_at(hidden);
        let context = earlier.iter().filter(|line| {
            line.contains(" submit ") || line.contains(" node {") || line.contains(" apply ")
        });
        for line in context.chain(last) {
            writeln!(f, "{line}")?;
        }
        write!(f, "seed {}: {}", self.seed, self.complaint)
    }
}

/// Runs a simulation, in which a panic counts as a broken promise too.
pub fn guarded(run: impl FnOnce() -> Check) -> Check {
    catch_unwind(AssertUnwindSafe(run))
        .unwrap_or_else(|_| Err("a panic; its message is above".to_owned()))
}

/// A line of history.
pub fn stamped(now: Time, line: impl fmt::Display) -> String {
    format!("{:>9.3}  {line}", now.since(EPOCH).as_secs_f64())
}
