//! Why things are as they are: a code for programs, and words for people.

use std::fmt;

use ganger_spec::{Concurrency, Condition, JobCondition, JobId, Name, Span};
use serde::{Deserialize, Serialize};

use crate::{Awaited, Dimension, FailedReplica, Obstacle, ObstacleKind, Verdict};

/// A resource of which less is available than is needed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub dimension: Dimension,
    pub needed: u64,
    pub available: u64,
}

impl Shortage {
    /// What is needed, with its unit, and what is available, without.
    fn in_words(&self) -> (String, String) {
        (self.dimension.describe(self.needed), self.dimension.number(self.available))
    }
}

/// Why a job or a task ended as it did, or why it waits. Each cause has a stable
/// [code](Self::code), and displays as words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Completed,
    RuleMet,
    RuleNotMet,
    /// A policy ended the job, because of what these words say.
    Policy(String),
    RestartsSpent {
        most: u32,
        then: String,
    },
    /// This many replicas have failed, and none of them is among those that the run's record keeps.
    Failures(u32),
    Failure(Box<FailedReplica>),
    TooManyFailures {
        count: u32,
        first: Box<FailedReplica>,
    },
    Timeout(Span),
    CleanUpTimeout(Span),
    Cancelled,
    TaskCancelled(Name),
    /// This newer job superseded it.
    Superseded(JobId, Name),
    JobCannotMeet(Box<Awaited>),
    TaskCannotMeet {
        task: Name,
        condition: Condition,
        became: String,
    },
    /// The replica with this index followed that of `task`. `others` more are skipped likewise.
    ReplicaCannotMeet {
        task: Name,
        index: u32,
        became: String,
        others: u32,
    },
    /// The job can never start. Without a shortage, the reason is that no nodes meet its placement.
    Unfit {
        what: String,
        shortage: Option<Shortage>,
        /// The job would fit if its requests were scaled down and its placement dropped.
        #[serde(default)]
        may_shrink: bool,
    },
    /// None of a cluster's present nodes would do, even if it were empty.
    NoNodeFits {
        what: String,
        shortage: Option<Shortage>,
        /// A node that would do but for this taint.
        taint: Option<(Name, String)>,
    },
    OverCeiling {
        queue: Name,
        shortage: Shortage,
    },
    GangBroken,
    AwaitsGang,
    AwaitsPlacement,
    AwaitsCeiling {
        queue: Name,
        shortage: Shortage,
    },
    AwaitsUserCeiling {
        queue: Name,
        shortage: Shortage,
    },
    QueuePaused(Name),
    JobStopped,
    NotNeeded,
    AwaitsJob {
        job: JobId,
        name: Name,
        condition: JobCondition,
        /// How many other jobs would do instead.
        #[serde(default, skip_serializing_if = "super::is_zero")]
        alternatives: u32,
    },
    Concurrency(Concurrency),
    AwaitsTask {
        task: Name,
        condition: Condition,
    },
    AwaitsRest,
    AwaitsRoom {
        shortage: Shortage,
        holders: Vec<JobId>,
        /// GPUs that processes outside Ganger are using.
        used_outside: usize,
    },
    AwaitsTurn(Option<JobId>),
    /// One node that takes no work, and its state.
    AwaitsNode(Option<(Name, String)>),
    Parallelism(u32),
    Backoff(Span),
    Requeuing,
    Suspending,
    Suspended,
    SuspendedByPolicy(String),
    Restarting,
    AwaitsPolicy(Span),
    HeldUp(Obstacle),
    AwaitsTime(crate::Date),
    Frozen(crate::Freeze),
    MemberFailedIt {
        member: u32,
        words: String,
    },
    ExitTimeout {
        member: u32,
        limit: Span,
    },
    TeamShort,
    AwaitsMember(u32),
    Barrier {
        epoch: u64,
        member: u32,
    },
    ExitSteps {
        left: u32,
        within: Span,
    },
    /// Its work succeeded, but its log could not be synced.
    LogNotKept(String),
    /// A takeover has found no trace of this many replicas that had succeeded.
    ProgressLost(u32),
    NoReplicas,
}

impl Cause {
    /// The same cause, for a request that has no `--shrink` to suggest.
    pub fn without_shrink_hint(mut self) -> Self {
        if let Self::Unfit { may_shrink, .. } = &mut self {
            *may_shrink = false;
        }
        self
    }

    /// The cause's code. Codes are part of the interface: they may be added, never changed.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Completed | Self::RuleMet => "completed",
            Self::RuleNotMet => "success_rule",
            Self::Policy(_) | Self::AwaitsPolicy(_) => "policy",
            Self::RestartsSpent { .. } => "max_restarts",
            Self::Failures(_) => "failures",
            Self::AwaitsTime(_) => "scheduled",
            Self::Frozen(_) => "frozen",
            Self::MemberFailedIt { .. } => "member_failed",
            Self::ExitTimeout { .. } => "exit_timeout",
            Self::TeamShort => "team_short",
            Self::AwaitsMember(_) => "member_missing",
            Self::Barrier { .. } => "barrier",
            Self::ExitSteps { .. } => "exit_steps",
            Self::ProgressLost(_) => "progress_lost",
            Self::LogNotKept(_) => "log_not_kept",
            Self::Restarting => "restarting",
            Self::NoReplicas => "no_replicas",
            Self::HeldUp(obstacle) => match obstacle.kind {
                ObstacleKind::ImageUnavailable => "image_unavailable",
                ObstacleKind::QuotaExceeded => "quota_exceeded",
                ObstacleKind::NotPlaced => "not_placed",
                ObstacleKind::NameInUse => "name_in_use",
                ObstacleKind::NotStarted => "not_started",
                ObstacleKind::NoPort => "no_port",
                ObstacleKind::NoDiskSpace => "no_disk_space",
                ObstacleKind::NoInode => "no_inode",
                ObstacleKind::NoDescriptor => "no_descriptor",
                ObstacleKind::NoProcess => "no_process",
                ObstacleKind::Unresponsive => "unresponsive",
                ObstacleKind::Preparing => "preparing",
            },
            Self::Failure(failure) => failure.fault.code(),
            Self::TooManyFailures { .. } => "max_failures",
            Self::Timeout(_) => "timeout",
            Self::CleanUpTimeout(_) => "finally_timeout",
            Self::Cancelled | Self::TaskCancelled(_) => "cancelled",
            Self::Superseded(..) => "superseded",
            Self::JobCannotMeet(_)
            | Self::TaskCannotMeet { .. }
            | Self::ReplicaCannotMeet { .. } => "dependency_failed",
            Self::Unfit { .. } | Self::NoNodeFits { .. } | Self::OverCeiling { .. } => {
                "unschedulable"
            }
            Self::GangBroken => "gang_broken",
            Self::AwaitsGang => "gang",
            Self::AwaitsCeiling { .. } => "queue_ceiling",
            Self::AwaitsUserCeiling { .. } => "user_ceiling",
            Self::QueuePaused(_) => "queue_paused",
            Self::JobStopped => "job_stopped",
            Self::NotNeeded => "not_needed",
            Self::AwaitsJob { .. } | Self::AwaitsTask { .. } | Self::AwaitsRest => "dependency",
            Self::AwaitsRoom { .. } | Self::AwaitsPlacement => "resources",
            Self::AwaitsTurn(_) => "queued",
            Self::AwaitsNode(_) => "no_node",
            Self::Parallelism(_) => "parallelism",
            Self::Concurrency(_) => "concurrency",
            Self::Backoff(_) => "backoff",
            Self::Requeuing => "requeuing",
            Self::Suspending => "suspending",
            Self::Suspended | Self::SuspendedByPolicy(_) => "suspended",
        }
    }
}

fn verb(condition: &Condition) -> &'static str {
    match condition {
        Condition::Started => "start",
        Condition::Ready => "be ready",
        Condition::Succeeded => "succeed",
        Condition::Failed => "fail",
        Condition::Ended => "end",
        Condition::Each => "succeed, replica by replica",
    }
}

fn job_verb(condition: JobCondition) -> &'static str {
    match condition {
        JobCondition::Succeeded => "succeed",
        JobCondition::Failed => "fail",
        JobCondition::Ended => "end",
        JobCondition::Unsuccessful => "fail or be cancelled",
        JobCondition::Dequeued => "start",
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Completed => f.write_str("all its work is done"),
            Self::RuleMet => f.write_str("a success rule is met"),
            Self::RuleNotMet => f.write_str("none of its success rules can be met"),
            Self::Policy(what) => write!(f, "{what}, and a policy ended the job"),
            Self::RestartsSpent { most: 1, then } => {
                write!(f, "{then}, after the 1 restart that it may have")
            }
            Self::RestartsSpent { most, then } => {
                write!(f, "{then}, after the {most} restarts that it may have")
            }
            Self::Failures(count) => write!(f, "{count} of its replicas failed"),
            Self::SuspendedByPolicy(what) => write!(f, "{what}, and a policy suspended the job"),
            Self::HeldUp(obstacle) => f.write_str(&obstacle.message),
            Self::AwaitsTime(time) => write!(f, "it starts at {:.0}", time.timestamp()),
            Self::Frozen(crate::Freeze { below, message }) => {
                write!(f, "launches below priority {below} are frozen")?;
                if let Some(message) = message {
                    write!(f, ": {message}")?;
                }
                Ok(())
            }
            Self::MemberFailedIt { member, words } => {
                write!(f, "member {member} ended it: {words}")
            }
            Self::ExitTimeout { member, limit } => {
                write!(f, "member {member} did not finish its exit step within {limit}")
            }
            Self::TeamShort => f.write_str("too few replicas are left for the members of its team"),
            Self::Barrier { epoch, member } => {
                write!(f, "the barrier of epoch {epoch} waits for member {member}")
            }
            Self::AwaitsMember(member) => write!(f, "waiting for member {member} to join"),
            Self::ExitSteps { left, within } => {
                write!(f, "waiting up to {} for exit steps, of which {left} to go", within.rough())
            }
            Self::ProgressLost(count) => write!(
                f,
                "Ganger's store was lost, and {count} of its replicas had succeeded whose pods are gone, \
                 so it cannot tell which are left to run"
            ),
            Self::LogNotKept(error) => write!(f, "its log could not be written to disk: {error}"),
            Self::NoReplicas => f.write_str("it has no replicas, until it is resized"),
            Self::Restarting => f.write_str("a policy is restarting it"),
            Self::AwaitsPolicy(left) => write!(f, "a policy acts in {}", left.rough()),
            Self::Failure(failure) => failure.fmt(f),
            Self::TooManyFailures { count, first } => {
                write!(f, "it reached max_failures ({count}); first, {first}")
            }
            Self::Timeout(limit) => write!(f, "it timed out after {limit}"),
            Self::CleanUpTimeout(limit) => write!(f, "its finally tasks took more than {limit}"),
            Self::Cancelled => f.write_str("a user cancelled it"),
            Self::Superseded(id, name) => write!(f, "job {id} ({name}) superseded it"),
            Self::TaskCancelled(task) => write!(f, "a user cancelled {task}, or part of it"),
            Self::JobCannotMeet(awaited) => {
                let Awaited { job, name, condition, verdict, origin, any, .. } = awaited.as_ref();
                let verb = job_verb(*condition);
                let became = verdict.map_or("ended", Verdict::past_tense);
                if *any {
                    f.write_str("none of its `after_any` can be met; last, ")?;
                }
                write!(f, "it needed job {job} ({name}) to {verb}, and that {became}")?;
                if let Some((job, name)) = origin {
                    write!(f, " because of job {job} ({name})")?;
                }
                Ok(())
            }
            Self::TaskCannotMeet { task, condition, became } => {
                write!(f, "it needed {task} to {}, and {task} {became}", verb(condition))
            }
            Self::ReplicaCannotMeet { task, index, became, others } => {
                write!(f, "replica {index} needed {task}[{index}] to succeed, and that {became}")?;
                if *others > 0 {
                    write!(f, "; {others} more skipped likewise")?;
                }
                Ok(())
            }
            Self::Unfit { what, shortage, may_shrink } => {
                write!(f, "{what} can never start: ")?;
                match shortage {
                    Some(shortage) => {
                        let (needed, most) = shortage.in_words();
                        write!(f, "it needs {needed}, and the most to be had is {most}")
                    }
                    None => f.write_str("no machines fit its size and placement"),
                }?;
                f.write_str(if *may_shrink { "; --shrink fits it to this machine" } else { "" })
            }
            Self::NoNodeFits { what, shortage, taint } => {
                write!(f, "{what} waits for nodes that fit it: ")?;
                match (taint, shortage) {
                    (Some((node, taint)), _) => {
                        write!(f, "it does not tolerate the taint {taint} of {node}")
                    }
                    (None, Some(shortage)) => {
                        let (needed, most) = shortage.in_words();
                        write!(f, "it needs {needed}, and the most to be had is {most}")
                    }
                    (None, None) => f.write_str("none has its size and placement"),
                }
            }
            Self::OverCeiling { queue, shortage } => {
                let (needed, most) = shortage.in_words();
                write!(f, "it needs {needed}, and the ceiling of queue {queue} is {most}")
            }
            Self::AwaitsCeiling { queue, shortage } => {
                let (needed, left) = shortage.in_words();
                write!(
                    f,
                    "waiting for {needed}, with {left} left under the ceiling of queue {queue}"
                )
            }
            Self::AwaitsUserCeiling { queue, shortage } => {
                let (needed, left) = shortage.in_words();
                write!(
                    f,
                    "waiting for {needed}, with {left} left of what queue {queue} allows one user"
                )
            }
            Self::QueuePaused(queue) => write!(f, "queue {queue} is paused"),
            Self::GangBroken => f.write_str("a member of its gang failed for good"),
            Self::AwaitsGang => f.write_str("waiting for the rest of its gang"),
            Self::AwaitsPlacement => f.write_str("waiting for room on machines that suit it"),
            Self::JobStopped => f.write_str("the job was stopped"),
            Self::NotNeeded => f.write_str("it was not needed"),
            Self::AwaitsJob { job, name, condition, alternatives } => {
                write!(f, "waiting for job {job} ({name}) to {}", job_verb(*condition))?;
                match alternatives {
                    0 => Ok(()),
                    1 => f.write_str(", or for 1 other job"),
                    _ => write!(f, ", or for one of {alternatives} other jobs"),
                }
            }
            Self::Concurrency(Concurrency { key, limit }) => write!(
                f,
                "waiting for a turn: jobs with the concurrency key {key:?} run {limit} at a time"
            ),
            Self::Requeuing => f.write_str("its tasks are being stopped, to run again"),
            Self::AwaitsTask { task, condition } => {
                write!(f, "waiting for {task} to {}", verb(condition))
            }
            Self::AwaitsRest => f.write_str("waiting for the other tasks to end"),
            Self::AwaitsRoom { shortage, holders, used_outside } => {
                let (needed, free) = shortage.in_words();
                write!(f, "waiting for {needed}, with {free} free")?;
                if *used_outside > 0 {
                    write!(f, "; {used_outside} in use outside Ganger")?;
                }
                let holders: Vec<_> = holders.iter().map(JobId::to_string).collect();
                match holders.len() {
                    0 => Ok(()),
                    1 => write!(f, "; in use by job {}", holders[0]),
                    _ => write!(f, "; in use by jobs {}", holders.join(", ")),
                }
            }
            Self::AwaitsTurn(Some(job)) => write!(f, "waiting its turn behind job {job}"),
            Self::AwaitsTurn(None) => f.write_str("waiting its turn"),
            Self::AwaitsNode(closed) => {
                f.write_str("waiting for a machine that takes work")?;
                if let Some((node, state)) = closed {
                    write!(f, "; {node} is {state}")?;
                }
                Ok(())
            }
            Self::Parallelism(most) => write!(f, "its parallelism allows {most} at a time"),
            Self::Backoff(left) => write!(f, "retrying in {}", left.rough()),
            Self::Suspending => f.write_str("its tasks are being stopped for a suspend"),
            Self::Suspended => f.write_str("a user suspended it"),
        }
    }
}
