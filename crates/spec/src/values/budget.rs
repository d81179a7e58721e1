//! How much a program can be given, and keeping count while text is expanded for it.

use std::{cell::Cell, collections::BTreeMap};

use crate::limits::{ARGUMENT_BYTES, KERNEL_EXEC_BYTES};

/// Linux counts a NUL and a pointer with each argument and each variable.
const ENTRY_OVERHEAD: usize = 1 + 8;

/// Why expanded text cannot be used. The messages hold no value, as one may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("an argument expands to more than the {ARGUMENT_BYTES} bytes that Linux allows")]
    Argument,
    #[error(
        "the variable `{name:.100}`, with its name and `=`, has more than the {ARGUMENT_BYTES} \
         bytes that Linux allows"
    )]
    Variable { name: String },
    #[error("{what} expand to more than {limit} bytes")]
    Total { what: &'static str, limit: usize },
}

/// The bytes that an expansion may still produce.
///
/// A short text can name a long value many times, so whatever replaces `$(NAME)` or a reference
/// takes each result from a budget, and stops at the first that does not fit.
#[derive(Debug)]
pub struct ByteBudget {
    what: &'static str,
    limit: usize,
    left: Cell<usize>,
}

impl ByteBudget {
    /// `what` names the texts in an error, in the plural.
    pub fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, left: Cell::new(limit) }
    }

    /// The budget of one program: more than this could not start under any stack limit.
    pub fn for_exec() -> Self {
        Self::new("the arguments and variables", KERNEL_EXEC_BYTES)
    }

    pub fn left(&self) -> usize {
        self.left.get()
    }

    /// The error for a text that is longer than what is left.
    pub fn exceeded(&self) -> TooLarge {
        TooLarge::Total { what: self.what, limit: self.limit }
    }

    pub fn take(&self, bytes: usize) -> Result<(), TooLarge> {
        self.left.set(self.left().checked_sub(bytes).ok_or_else(|| self.exceeded())?);
        Ok(())
    }

    pub fn take_argument(&self, word: &str) -> Result<(), TooLarge> {
        if word.len() > ARGUMENT_BYTES {
            return Err(TooLarge::Argument);
        }
        self.take(argument_cost(word.len()))
    }

    pub fn take_variable(&self, name: &str, value: &str) -> Result<(), TooLarge> {
        check_variable(name, value)?;
        self.take(variable_cost(name, value))
    }
}

/// Refuses a variable that is too long for Linux to pass to a program.
pub(crate) fn check_variable(name: &str, value: &str) -> Result<(), TooLarge> {
    if name.len() + "=".len() + value.len() > ARGUMENT_BYTES {
        return Err(TooLarge::Variable { name: name.into() });
    }
    Ok(())
}

pub(crate) fn argument_cost(bytes: usize) -> usize {
    bytes + ENTRY_OVERHEAD
}

pub(crate) fn variable_cost(name: &str, value: &str) -> usize {
    name.len() + "=".len() + value.len() + ENTRY_OVERHEAD
}

pub(crate) fn env_cost(env: &BTreeMap<String, String>) -> usize {
    env.iter().map(|(name, value)| variable_cost(name, value)).sum()
}
