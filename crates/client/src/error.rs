//! Why a call failed.

use std::fmt::Display;

use ganger_api::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is fit to show to a user, and none holds a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's options or arguments are wrong.
    #[error("{0}")]
    Input(String),
    /// The server answered, and said no.
    #[error(transparent)]
    Refused(#[from] ganger_api::Error),
    /// The request may or may not have been carried out.
    #[error("the connection to the server broke: {0}")]
    Disconnected(String),
    /// Anything else, such as a server that cannot be started, reached or understood.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Prints `cause` in the alternate form, in which a chain of errors includes its causes.
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(format!("{cause:#}"))
    }

    pub(crate) fn input(cause: impl Display) -> Self {
        Self::Input(format!("{cause:#}"))
    }

    pub(crate) fn disconnected(cause: impl Display) -> Self {
        Self::Disconnected(cause.to_string())
    }

    /// Whether the server refused, with this kind of error.
    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.error == kind)
    }

    /// Whether the server may have been stopping, so that the next one could do better.
    pub(crate) fn may_be_outage(&self) -> bool {
        matches!(self, Self::Disconnected(_)) || self.is(ErrorKind::Unavailable)
    }
}
