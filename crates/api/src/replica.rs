//! Replicas and their attempts.

use ganger_spec::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::state::{Reason, TaskState};

/// A replica has the same states as a task.
pub type ReplicaState = TaskState;

/// One copy of a task, with its latest attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Replica {
    pub task: Name,
    pub index: u32,
    /// The replica's `each` item and `matrix` values; null unless the caller may read the job's
    /// output.
    pub item: Option<String>,
    pub state: TaskState,
    /// How many attempts have started.
    pub attempts: u32,
    /// The latest attempt; all null if there was none.
    #[serde(flatten)]
    pub latest: Attempt,
}

/// One try at running a replica.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    #[serde(flatten)]
    pub why: Reason,
    /// The exit code as a shell gives it: 128 + N for signal N, and 127 for a missing program.
    pub exit_code: Option<u8>,
    /// The signal that killed it, where that is known. A cluster reports only exit codes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<u8>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    pub duration_seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub node: Option<Name>,
    /// Its GPUs, as they appear in `CUDA_VISIBLE_DEVICES`. A cluster's are not known.
    #[serde(default)]
    pub gpus: Vec<String>,
}

/// One page of a job's replicas, in order of task and index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplicaPage {
    pub replicas: Vec<Replica>,
    /// The value of `from` for the next page; null on the last.
    pub next: Option<String>,
}

/// A replica that has failed, and will not be tried again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    #[serde(flatten)]
    pub replica: Replica,
    /// Whether the task has `allow_failure`.
    pub tolerated: bool,
    /// The last lines of the attempt's output; none unless the caller may read it.
    pub last_lines: Vec<String>,
}

/// An attempt that is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PastAttempt {
    pub task: Name,
    pub index: u32,
    /// The attempt's number within its replica. It counts from 1, over all runs.
    pub number: u32,
    pub run: u32,
    /// How the attempt ended. It is `cancelled` if Ganger stopped it through no fault of its own.
    pub state: TaskState,
    #[serde(flatten)]
    pub attempt: Attempt,
}
