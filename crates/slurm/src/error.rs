//! What can go wrong in a command.

use std::{fmt::Display, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command could not do its work. Where Slurm has words for the cause, the message begins
/// with those, since programs look for them.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An option is unknown, or lacks its value.
    #[error("{0}")]
    Option(String),
    /// An option has a value that cannot be read.
    #[error("{0}")]
    Usage(String),
    /// A line of a script is at fault.
    #[error("line {line}: {cause}")]
    Directive { line: usize, cause: Box<Error> },
    /// A job or a step cannot be had. `verdict` is what Slurm would say, and `cause` says more.
    #[error("{cause}")]
    Refused { verdict: &'static str, cause: String },
    #[error("{0}")]
    Failed(String),
    /// A failure that Slurm prints with no prefix.
    #[error("{0}")]
    Plain(String),
    #[error(transparent)]
    Client(#[from] ganger_client::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Slurm's words for the refusals that several commands make.
pub mod verdict {
    pub const ARRAY: &str = "Invalid job array specification";
    pub const COMPLETING: &str = "Job/step already completing or completed";
    pub const DEPENDENCY: &str = "Job dependency problem";
    pub const GRES: &str = "Invalid generic resource (gres) specification";
    pub const NODE_COUNT: &str = "Node count specification invalid";
    pub const NO_SUCH_JOB: &str = "Invalid job id specified";
    pub const NO_SUCH_NODE: &str = "Requested node configuration is not available";
    pub const TOO_MANY_CPUS: &str = "More processors requested than permitted";
}

impl Error {
    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(crate) fn refused(verdict: &'static str, cause: impl Display) -> Self {
        Self::Refused { verdict, cause: cause.to_string() }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(crate) fn plain(message: impl Display) -> Self {
        Self::Plain(message.to_string())
    }

    /// For `map_err`: says what was being done when a system call failed.
    pub(crate) fn while_trying(action: impl Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Failed(format!("cannot {action}: {error}"))
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}
