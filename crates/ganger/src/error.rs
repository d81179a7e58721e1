//! What can go wrong in a command, and the exit status that says so.

use std::{fmt::Display, process::ExitCode};

use ganger_api::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command could not do its work. A job that fails is no error, but an [`Exit`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input, found without a server.
    #[error("{0}")]
    Input(String),
    /// A job file was refused. The report names its own files and lines.
    #[error("{0}")]
    Rejected(String),
    /// A call to the server failed.
    #[error(transparent)]
    Client(#[from] ganger_client::Error),
    /// Anything else that went wrong on this side.
    #[error("{0}")]
    Failed(String),
    /// Whoever read our output has gone, as `head` does.
    #[error("the output was closed")]
    OutputClosed,
    /// We have left a terminal, whose command goes on. The words say how to return.
    #[error("{0}")]
    Detached(String),
}

impl Error {
    pub fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    /// Prints in the alternate form, in which a chain of errors includes its causes.
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(format!("{cause:#}"))
    }

    /// Whether the server refused, with this kind of error.
    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Client(error) if error.is(kind))
    }

    pub fn exit(&self) -> Exit {
        use ganger_client::Error::{Disconnected, Failed, Input, Refused};
        match self {
            Self::OutputClosed | Self::Detached(_) => Exit::SUCCESS,
            Self::Failed(_) | Self::Client(Disconnected(_) | Failed(_)) => Exit::UNAVAILABLE,
            Self::Client(Refused(_)) if self.is(ErrorKind::Unavailable) => Exit::UNAVAILABLE,
            Self::Input(_) | Self::Rejected(_) | Self::Client(Input(_) | Refused(_)) => {
                Exit::BAD_INPUT
            }
        }
    }
}

impl From<ganger_jobfile::Rejection> for Error {
    fn from(rejection: ganger_jobfile::Rejection) -> Self {
        Self::Rejected(rejection.to_string())
    }
}

/// An exit status. Where a command has several outcomes, it exits with the greatest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Self = Self(0);
    pub const JOB_FAILED: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    pub const UNAVAILABLE: Self = Self(3);
    /// Ganger's own failure, where the low statuses belong to the user's command.
    pub const OWN_FAILURE: Self = Self(125);

    pub fn of_verdict(succeeded: bool) -> Self {
        if succeeded { Self::SUCCESS } else { Self::JOB_FAILED }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}
