//! A job's history. An array makes events for its failures, not for each replica.

use std::fmt;

use ganger_spec::{Action, Indexes, JobId, Name, Span};
use serde::{Deserialize, Serialize};

use crate::{Cause, FailedReplica, TaskState, Time, Verdict};

/// One entry in a job's history. `seq` rises by one with each event of the server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub seq: u64,
    pub at: Time,
    pub job: JobId,
    pub job_name: Name,
    pub task: Option<Name>,
    pub what: EventKind,
    /// Who asked for it, if anybody did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Name>,
}

/// What an [`Event`] says has happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Submitted,
    TaskStarted {
        replicas: u32,
    },
    TaskEnded {
        state: TaskState,
        took: Span,
    },
    /// `others` more were skipped in the same sweep, and have no event of their own.
    TaskSkipped {
        cause: Cause,
        others: u32,
    },
    AttemptFailed {
        failure: FailedReplica,
        retry_in: Option<Span>,
    },
    CancelRequested {
        index: Option<u32>,
        force: bool,
    },
    ReplicasCancelled {
        indexes: Indexes,
        force: bool,
    },
    Suspended,
    Resumed,
    Requeued,
    Finishing(Verdict, Cause),
    Ended(Verdict, Cause),
    Retried {
        run: u32,
    },
    Preempted {
        by: JobId,
        attempts: u32,
    },
    Drained {
        node: Name,
    },
    GangRestarted {
        generation: u32,
    },
    PriorityChanged(i32),
    /// A setting was changed. The words say which, and to what.
    Updated(String),
    HeldUp {
        index: u32,
        obstacle: crate::Obstacle,
    },
    TookOver {
        index: u32,
        member: u32,
    },
    MemberEndedIt {
        member: u32,
        failure: Option<String>,
    },
    PolicyActed {
        what: String,
        action: Action,
    },
}

impl EventKind {
    /// Every name that [`kind`](Self::kind) gives.
    pub const KINDS: &[&str] = &[
        "submitted",
        "task_started",
        "task_ended",
        "task_skipped",
        "attempt_failed",
        "cancel_requested",
        "suspended",
        "resumed",
        "requeued",
        "drained",
        "preempted",
        "gang_restarted",
        "priority_changed",
        "updated",
        "held_up",
        "policy",
        "took_over",
        "end_requested",
        "finishing",
        "ended",
        "retried",
    ];

    /// The event's name. Names are part of the interface: they may be added, never changed.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::TaskStarted { .. } => "task_started",
            Self::TaskEnded { .. } => "task_ended",
            Self::TaskSkipped { .. } => "task_skipped",
            Self::AttemptFailed { .. } => "attempt_failed",
            Self::CancelRequested { .. } | Self::ReplicasCancelled { .. } => "cancel_requested",
            Self::Suspended => "suspended",
            Self::Resumed => "resumed",
            Self::Requeued => "requeued",
            Self::Drained { .. } => "drained",
            Self::Preempted { .. } => "preempted",
            Self::GangRestarted { .. } => "gang_restarted",
            Self::PriorityChanged(_) => "priority_changed",
            Self::Updated(_) => "updated",
            Self::HeldUp { .. } => "held_up",
            Self::PolicyActed { .. } => "policy",
            Self::TookOver { .. } => "took_over",
            Self::MemberEndedIt { .. } => "end_requested",
            Self::Finishing(..) => "finishing",
            Self::Ended(..) => "ended",
            Self::Retried { .. } => "retried",
        }
    }

    /// Whether it is what a request asks for, and not something that follows from one.
    pub(crate) fn is_requested(&self) -> bool {
        matches!(
            self,
            Self::Submitted
                | Self::CancelRequested { .. }
                | Self::ReplicasCancelled { .. }
                | Self::Suspended
                | Self::Resumed
                | Self::Requeued
                | Self::Retried { .. }
                | Self::PriorityChanged(_)
                | Self::Updated(_)
        )
    }

    pub fn index(&self) -> Option<u32> {
        match self {
            Self::AttemptFailed { failure, .. } => Some(failure.index),
            Self::HeldUp { index, .. } | Self::TookOver { index, .. } => Some(*index),
            Self::CancelRequested { index, .. } => *index,
            _ => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let subject = self.task.as_ref().map_or("job", Name::as_str);
        match &self.what {
            EventKind::Submitted => f.write_str("job submitted"),
            EventKind::TaskStarted { replicas: 1 } => write!(f, "{subject} started"),
            EventKind::TaskStarted { replicas } => {
                write!(f, "{subject} started ({replicas} replicas)")
            }
            EventKind::TaskEnded { state, took } => {
                write!(f, "{subject} {} after {}", state.past_tense(), took.rough())
            }
            EventKind::TaskSkipped { cause, others: 0 } => write!(f, "{subject} skipped: {cause}"),
            EventKind::TaskSkipped { cause, others } => {
                write!(f, "{subject} and {others} more skipped: {cause}")
            }
            EventKind::AttemptFailed { failure, retry_in } => match retry_in {
                Some(Span::ZERO) => write!(f, "{failure}; running it again"),
                Some(delay) => write!(f, "{failure}; retrying in {}", delay.rough()),
                None if failure.tolerated => write!(f, "{failure}, which is allowed"),
                None => failure.fmt(f),
            },
            EventKind::CancelRequested { index, force } => {
                let index = index.map(|index| format!("[{index}]")).unwrap_or_default();
                let force = if *force { ", by force" } else { "" };
                write!(f, "cancelling {subject}{index}{force}")
            }
            EventKind::ReplicasCancelled { indexes, force } => {
                let force = if *force { ", by force" } else { "" };
                write!(f, "cancelling {subject}[{indexes}]{force}")
            }
            EventKind::Suspended => f.write_str("job suspended"),
            EventKind::Preempted { by, attempts: 1 } => {
                write!(f, "{subject} evicted for job {by}, and requeued")
            }
            EventKind::Preempted { by, attempts } => {
                write!(f, "{attempts} replicas evicted for job {by}, and requeued")
            }
            EventKind::GangRestarted { generation } => {
                write!(f, "the gang of {subject} restarts (restart {generation})")
            }
            EventKind::PolicyActed { what, action } => {
                let consequence = match action {
                    Action::Retry | Action::RestartReplica => "restarts it",
                    Action::Fail => "fails it",
                    Action::RestartPartition => "restarts its partition",
                    Action::RestartTask => "restarts the task",
                    Action::RestartJob => "restarts the job",
                    Action::SucceedJob => "makes the job succeed",
                    // This action may stand for a plain limit, whose author wrote no policy.
                    Action::FailJob => return write!(f, "{what}, which fails the job"),
                    Action::CancelJob => "cancels the job",
                    Action::SuspendJob => "suspends the job",
                };
                write!(f, "{what}, so a policy {consequence}")
            }
            EventKind::HeldUp { obstacle, .. } => {
                write!(f, "{subject} is held up: {}", obstacle.message)
            }
            EventKind::TookOver { index, member } => {
                write!(f, "{subject}[{index}] took over as member {member}")
            }
            EventKind::MemberEndedIt { member, failure: None } => {
                write!(f, "member {member} ends the job as succeeded")
            }
            EventKind::MemberEndedIt { member, failure: Some(words) } => {
                write!(f, "member {member} ends the job as failed: {words}")
            }
            EventKind::Updated(words) => write!(f, "{subject}'s {words}"),
            EventKind::PriorityChanged(priority) => write!(f, "priority set to {priority}"),
            EventKind::Drained { node } => {
                write!(f, "{subject} requeued, as node {node} is drained")
            }
            EventKind::Resumed => f.write_str("job resumed"),
            EventKind::Requeued => f.write_str("job requeued"),
            EventKind::Finishing(verdict, cause) => {
                write!(f, "job finishing as {}: {cause}", verdict.as_str())
            }
            EventKind::Ended(Verdict::Succeeded, _) => f.write_str("job succeeded"),
            EventKind::Ended(verdict, cause) => write!(f, "job {}: {cause}", verdict.as_str()),
            EventKind::Retried { run } => write!(f, "job retried, as run {run}"),
        }
    }
}
