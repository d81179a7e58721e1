//! The errors that several requests have in common.

use std::fmt::Display;

use ganger_api::Error;
use ganger_core::{JobRecord, QueueError};
use ganger_spec::{JobRef, Name, closest};
use ganger_store::StoreError;

/// A store's failure as a client sees it.
pub fn unavailable(error: StoreError) -> Error {
    Error::unavailable(error)
}

pub fn no_such_job(job: &JobRef) -> Error {
    Error::not_found(match job.id() {
        Some(id) => format!("there is no job {id}; it may have expired or been removed"),
        None => format!("there is no job named {job}"),
    })
}

/// The error for a queue, a node or a token that does not exist, with the closest of the `known`
/// names.
pub fn no_such<'a>(kind: &str, name: &Name, known: impl Iterator<Item = &'a Name>) -> Error {
    Error::not_found(match closest(name.as_str(), known.map(Name::as_str)) {
        Some(meant) => format!("there is no {kind} `{name}`; did you mean `{meant}`?"),
        None => format!("there is no {kind} `{name}`; `ganger {kind} ls` lists them"),
    })
}

/// The error for a request that the job's state does not allow.
pub fn refused(verb: &str, record: &JobRecord, refusal: impl Display) -> Error {
    Error::conflict(format!("cannot {verb} job {} ({}): {refusal}", record.id, record.name))
}

pub fn queue_refusal(error: QueueError) -> Error {
    match error {
        QueueError::NotAllowed { .. } => Error::forbidden(error),
        _ if error.is_conflict() => Error::conflict(error),
        _ => Error::invalid(error),
    }
}
