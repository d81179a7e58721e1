//! What services and stored jobs have in common.

use ganger_core::{Submission, Time};
use ganger_spec::{JobId, Name};
use serde::{Deserialize, Serialize};

/// Which service or stored job this is. Parents take their ids from the same counter as jobs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: JobId,
    pub name: Name,
    pub namespace: Name,
    pub owner: Name,
    pub created: Time,
}

/// One entry in a parent's own history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    pub kind: EventKind,
    pub message: String,
    pub by: Option<Name>,
}

/// What a parent's event is about. Clients and webhooks see these names, so kinds may be added but
/// never changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Applied,
    Suspended,
    Resumed,
    Scaled,
    Removed,
    DeployStarted,
    DeployHeld,
    DeployPromoted,
    DeploySucceeded,
    DeployFailed,
    BounceStarted,
    BounceSucceeded,
    BounceFailed,
    InstanceEnded,
    NoRoom,
    CrashLoop,
    CrashLoopEnded,
    BalancerFailed,
    RunStarted,
    RunSkipped,
}

/// Why a request cannot be met in the parent's present state.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

pub fn refuse<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(why.into()))
}

/// Whether two submissions would run alike. Their secrets are random, and do not count.
pub fn run_alike(one: &Submission, other: &Submission) -> bool {
    one.spec == other.spec && one.folder == other.folder && one.runtime == other.runtime
}
