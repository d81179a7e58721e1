//! What a job does when one of its replicas fails or stalls, and what is enough for it to succeed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{ExitCodes, Indexes, Name, Span};

/// One rule for failure: when the trigger `on` occurs, take the action `do`. A task's policies are
/// tried before its job's, and the first that matches decides.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub on: Trigger,
    /// Only a failure with one of these exit codes. Death by signal N counts as 128 + N.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exit: Vec<ExitCodes>,
    /// How long the trigger must hold before the policy acts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Span>,
    #[serde(rename = "do")]
    pub action: Action,
    /// The restart does not count towards the job's `max_restarts`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncounted: bool,
}

/// The event or state that a policy reacts to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PolicyTrigger)]
pub enum Trigger {
    /// An attempt failed by its own doing, whether or not it has retries left.
    AttemptFailed,
    /// An attempt was evicted, drained or lost.
    Evicted,
    /// A replica has failed with no retry left.
    ReplicaFailed,
    ReplicaSucceeded,
    /// All of a task's replicas have ended, and one or more failed.
    TaskFailed,
    TaskSucceeded,
    /// A replica lacks nothing but room.
    Pending,
    /// A replica lacks nothing but room, while the rest of its gang runs below its minimum.
    GangShort,
    /// The task has begun, and has not ended.
    Overdue,
}

/// What a policy does when it matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Spend one of the task's `retries`, or fail the replica if there is none.
    Retry,
    /// Fail the replica, whatever retries it has left.
    Fail,
    RestartReplica,
    RestartPartition,
    /// Stop all of the task's replicas, then run all again, those that succeeded too.
    RestartTask,
    RestartJob,
    SucceedJob,
    FailJob,
    CancelJob,
    SuspendJob,
}

impl Policy {
    pub fn new(on: Trigger, action: Action) -> Self {
        Self { on, exit: Vec::new(), after: None, action, uncounted: false }
    }
}

impl Trigger {
    /// Whether the trigger is a state that lasts, rather than an event.
    pub fn is_state(self) -> bool {
        matches!(self, Self::Pending | Self::GangShort | Self::Overdue)
    }

    /// Whether the trigger is the failure or the eviction of one replica.
    pub fn is_failure_or_eviction(self) -> bool {
        matches!(self, Self::AttemptFailed | Self::Evicted | Self::ReplicaFailed)
    }

    /// Whether the trigger is about one replica, rather than a whole task.
    pub fn names_a_replica(self) -> bool {
        !self.is_state() && !matches!(self, Self::TaskFailed | Self::TaskSucceeded)
    }
}

impl Action {
    pub fn restarts(self) -> bool {
        use Action::*;
        matches!(self, RestartReplica | RestartPartition | RestartTask | RestartJob)
    }
}

/// The job succeeds once enough of the chosen replicas have, whatever became of the others.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SuccessRule {
    /// The tasks whose replicas count. The default is every task that is no sidecar or `finally`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Name>,
    /// The replicas that count. The default is every replica of those tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    /// How many must succeed. The default is all that count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// Let the replicas that run end by themselves, instead of stopping them. Policies still
    /// act on their failures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: bool,
    /// The longest that running replicas are left to end by themselves. No policy acts meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger: Option<Span>,
    /// Judge the rule only once every replica has succeeded or failed, so that it stops none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_end: bool,
    /// Under `at_end`, how many replicas of each of these tasks must succeed as well.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub at_least: BTreeMap<Name, u32>,
}
