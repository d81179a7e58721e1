//! The exit status of a command that acts on several jobs.

use ganger_api::ErrorKind;

use crate::{
    error::{Error, Exit, Result},
    output::out,
};

/// The worst outcome so far, of a command that goes on to its other jobs after an error.
#[derive(Default)]
pub struct Tally {
    exit: Exit,
    passed_over: &'static [ErrorKind],
}

impl Tally {
    /// A tally that reports refusals of these kinds, and does not count them.
    pub fn passing_over(kinds: &'static [ErrorKind]) -> Self {
        Self { exit: Exit::SUCCESS, passed_over: kinds }
    }

    /// Reports and counts an error, or passes a value through.
    pub fn record<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        match outcome.map_err(Into::into) {
            Ok(value) => return Some(value),
            Err(error) if self.passed_over.iter().any(|kind| error.is(*kind)) => out::warn(error),
            Err(error) => self.exit = self.exit.max(out::report(error)),
        }
        None
    }

    /// Counts how a job that was waited for has ended.
    pub fn record_exit(&mut self, outcome: Result<Exit>) {
        let exit = self.record(outcome).unwrap_or_default();
        self.exit = self.exit.max(exit);
    }

    pub fn exit(self) -> Exit {
        self.exit
    }
}
