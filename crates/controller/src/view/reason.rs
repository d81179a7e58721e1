//! Why something is in its state, as a code and a message.

use ganger_api::Reason;
use ganger_core::Cause;

pub fn reason(code: &str, message: impl ToString) -> Reason {
    Reason { reason: Some(code.to_owned()), message: Some(message.to_string()) }
}

pub fn cause(cause: Option<Cause>) -> Reason {
    cause.map(|cause| reason(cause.code(), &cause)).unwrap_or_default()
}
