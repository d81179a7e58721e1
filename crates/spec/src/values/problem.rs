//! What is wrong with a job, a service or a queue, and in which field.

use std::fmt;

/// Keys and list positions from the top of a job down to a field.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Path(pub Vec<String>);

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// One broken rule, with the field that breaks it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Problem {
    pub path: Path,
    pub message: String,
}

impl Problem {
    pub fn new<'a>(path: impl IntoIterator<Item = &'a str>, message: impl Into<String>) -> Self {
        Self { path: Path(path.into_iter().map(Into::into).collect()), message: message.into() }
    }

    /// A problem at a path that is written with dots, such as `deploy.step`.
    pub(crate) fn at(path: &str, message: &str) -> Self {
        Self::new(path.split('.'), message)
    }
}
