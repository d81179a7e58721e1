//! What is stored of a task, of its replicas and of their past attempts.

use ganger_spec::{Bytes, JobId, Span, TaskIx};
use serde::{Deserialize, Serialize};

use super::is_zero;
use crate::{Ending, Exit, FailedReplica, Fault, StopCause, Time};

/// The state of a replica, or of a task as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Pending,
    Running,
    Succeeded,
    Failed,
    Skipped,
    Cancelled,
}

impl TaskState {
    pub(crate) fn past_tense(self) -> &'static str {
        match self {
            Self::Pending => "waited",
            Self::Running => "ran",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Skipped => "was skipped",
            Self::Cancelled => "was cancelled",
        }
    }
}

/// Names one run of one task in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TaskKey {
    pub job: JobId,
    pub run: u32,
    pub task: TaskIx,
}

/// One run of one task. A task that nothing has happened to has no record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    /// How many replicas the task has in this run. One that a resize has taken away counts until
    /// its attempt is gone.
    pub replicas: u32,
    /// Replicas from this index on have not been handed out.
    pub cursor: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// The replicas that were cancelled one by one.
    pub cancelled: u32,
    /// The task was cancelled as a whole.
    pub called_off: bool,
    /// A parallelism from `update`, in place of the submitted one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    /// A timeout from `update`. It is carried over to later runs, as the job's own is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The task has a [`PendingReplicas`](crate::PendingReplicas) of its own even in the first run.
    pub is_reordered: bool,
    /// How often its gang has restarted.
    pub generation: u32,
    /// The retries that are spent, if its replicas share them.
    pub shared_failures: u32,
    /// Its gang has lost a member for good, and cannot go on.
    pub gang_is_broken: bool,
    /// A replica failed for good without having started.
    pub failed_to_start: bool,
    pub first_failure: Option<Box<FailedReplica>>,
    pub started: Option<Time>,
    /// The end of the latest attempt.
    pub ended: Option<Time>,
    /// A later run keeps this if the task has nothing to do in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<crate::TaskUsage>>,
}

impl TaskRecord {
    pub(crate) fn note_failure(&mut self, failure: &FailedReplica) {
        self.failed += 1;
        self.failed_to_start |= matches!(failure.fault, Fault::Exit(Exit::CouldNotStart { .. }));
        self.first_failure.get_or_insert_with(|| Box::new(failure.clone()));
    }
}

/// What a replica has used up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tries {
    /// Its attempts, over all runs.
    pub attempts: u32,
    /// Its failures in this run. The losses are counted by run too.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failures: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub losses: u32,
    /// The restarts that a policy ordered for it alone, in quick succession.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub restarts: u32,
    /// How often it has been evicted for other work.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub evictions: u32,
    /// The memory that it has in place of its task's: its queue's default, or what it has grown to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
}

/// A replica that has left its task's range and is in no allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parked {
    pub tries: Tries,
    pub until: ParkedUntil,
}

/// What a parked replica waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParkedUntil {
    Room,
    Time(Time),
    /// The replica was cancelled.
    Forever,
    /// The replica has ended, and is counted so. A policy may yet restart it.
    Restart {
        succeeded: bool,
    },
    /// The replica has failed, is counted so, and no policy may restart it. A resize may yet take it
    /// away.
    GivenUp,
    /// A resize has taken the replica away. If another brings it back, its attempts are numbered on.
    Removed,
}

/// An attempt that is over. The core writes it and never reads it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub run: u32,
    pub outcome: Outcome,
    pub ending: Ending,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<crate::Place>,
}

/// What an attempt's end meant for its replica.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    /// The replica has failed for good.
    Failed(Fault),
    /// The attempt failed, and another was allowed.
    Retried(Fault),
    /// Ganger stopped it, through no fault of its own.
    Interrupted(StopCause),
    /// A sidecar or a team's standby, whose work is to last until it is no longer needed.
    Dismissed,
    /// The attempt was cut short, because a success rule or a policy made its job succeed without
    /// it.
    NotNeeded,
}
