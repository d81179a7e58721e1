//! Snapshots, and the outputs of jobs.

use ganger_spec::{Digest, Indexes, Name};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// An uploaded copy of a folder, in which jobs can run.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub digest: Digest,
    /// The compressed size.
    pub bytes: u64,
}

/// Which of a job's outputs to fetch.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OutputsQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// Several replicas of the task, in place of `index`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    /// Only this attempt. The default is each replica's latest that has left outputs.
    pub attempt: Option<u32>,
}
