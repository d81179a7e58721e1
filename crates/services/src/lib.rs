//! What stands until it is removed, and makes jobs: services, and stored jobs with or without a
//! schedule. Like the core, it has no IO, clock or random source.
//!
//! Each is tended whenever one of its jobs, or the time, may have moved it: it looks at the core,
//! and submits and cancels jobs there. Its record is committed in the same batch as the core's.

mod pass;
pub mod service;
mod suspension;
pub mod template;

use ganger_spec::{JobId, Name};
pub use pass::{Brake, Entry, Kind, Reconciliation};
use serde::{Deserialize, Serialize};
pub use suspension::Suspension;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: JobId,
    pub name: Name,
    pub namespace: Name,
    pub owner: Name,
    pub created: ganger_core::Time,
}

/// Why a request cannot be met as things stand.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

fn refuse<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(why.into()))
}

/// Whether two submissions would run alike. Their secrets are random, and do not count.
fn is_same(one: &ganger_core::Submission, other: &ganger_core::Submission) -> bool {
    (&one.spec, &one.folder, &one.runtime) == (&other.spec, &other.folder, &other.runtime)
}
