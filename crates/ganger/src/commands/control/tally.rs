//! The exit status of a command that acts on several jobs.

use crate::{
    error::{Error, Exit, Result},
    output::out,
};

/// The worst outcome so far, of a command that goes on to its other jobs after an error.
#[derive(Default)]
pub struct Tally(Exit);

impl Tally {
    /// Reports and counts an error, or passes a value through.
    pub fn record<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(error) => {
                self.0 = self.0.max(out::report(error));
                None
            }
        }
    }

    pub fn exit(self) -> Exit {
        self.0
    }
}
