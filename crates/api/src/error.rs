//! How a request is refused.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The kind of an error, which also decides the HTTP status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// 400: the request is wrong.
    Invalid,
    /// 401: there is no token, or it is unknown or revoked.
    Unauthenticated,
    /// 403: the token does not allow it.
    Forbidden,
    /// 404: there is no such job, task, attempt, queue or node.
    NotFound,
    /// 409: the state of the job or queue does not allow it, or a name means several jobs.
    Conflict,
    /// 503: the server could not do it.
    Unavailable,
}

/// The body of every reply that is an error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Error {
    pub error: ErrorKind,
    /// What went wrong, for people.
    pub message: String,
}

impl ErrorKind {
    pub fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::Unavailable => 503,
        }
    }
}

impl Error {
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self { error: ErrorKind::Invalid, message: message.to_string() }
    }

    pub fn unauthenticated(message: impl fmt::Display) -> Self {
        Self { error: ErrorKind::Unauthenticated, message: message.to_string() }
    }

    pub fn forbidden(message: impl fmt::Display) -> Self {
        Self { error: ErrorKind::Forbidden, message: message.to_string() }
    }

    pub fn not_found(message: impl fmt::Display) -> Self {
        Self { error: ErrorKind::NotFound, message: message.to_string() }
    }

    pub fn conflict(message: impl fmt::Display) -> Self {
        Self { error: ErrorKind::Conflict, message: message.to_string() }
    }

    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self { error: ErrorKind::Unavailable, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
