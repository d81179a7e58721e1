//! Why a call to the API server failed.

use std::fmt;

use kube::runtime::watcher;

use super::redact::describe;

/// A refusal by the API server, or the lack of an answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    /// An error that leaves the outcome open, so that the call is tried again.
    pub(crate) fn unanswered(message: impl ToString) -> Self {
        Self { code: 0, message: message.to_string() }
    }

    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 429 | 500..)
    }
}

impl From<&kube::Error> for ApiError {
    fn from(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message.clone() },
            other => Self::unanswered(describe(other)),
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        Self::from(&error)
    }
}

impl From<&watcher::Error> for ApiError {
    fn from(error: &watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => {
                Self { code: status.code, message: status.message.clone() }
            }
            watcher::Error::NoResourceVersion => Self::unanswered(error),
        }
    }
}

impl From<http::Error> for ApiError {
    fn from(error: http::Error) -> Self {
        Self { code: 400, message: error.to_string() }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}
