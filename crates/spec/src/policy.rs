//! What a job does when something befalls it, and what is enough for it to succeed.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BadValue, ExitCodes, JobSpec, Name, Role, Span, is_default, text::as_text};

/// A task's policies are tried before its job's, and the first that matches decides.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub on: Trigger,
    /// Only a failure with one of these exit codes. Death by signal N counts as 128 + N.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exit: Vec<ExitCodes>,
    /// Act only if it is still so after this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Span>,
    #[serde(rename = "do")]
    pub action: Action,
    /// The restart does not count towards the job's `max_restarts`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncounted: bool,
}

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
    /// The same, while the rest of its gang runs below its minimum.
    GangShort,
    /// The task has begun, and has not ended.
    Overdue,
}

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

    /// `code` is the attempt's exit code, if the trigger is a failure that has one.
    pub fn matches(&self, trigger: Trigger, code: Option<u8>) -> bool {
        let listed = |code| self.exit.iter().any(|codes| codes.contains(code));
        self.on == trigger && (self.exit.is_empty() || code.is_some_and(listed))
    }
}

impl Trigger {
    /// Whether it is a state that lasts, rather than something that happens.
    pub fn is_state(self) -> bool {
        matches!(self, Self::Pending | Self::GangShort | Self::Overdue)
    }

    /// Whether it is a replica's coming to a bad end.
    pub fn is_mishap(self) -> bool {
        matches!(self, Self::AttemptFailed | Self::Evicted | Self::ReplicaFailed)
    }

    /// Whether it is about one replica, rather than a whole task.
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
    /// The default is every task that is no sidecar or `finally`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Name>,
    /// The default is every replica of those tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    /// The default is all that are chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// Let the replicas that run end by themselves, instead of stopping them. Policies still
    /// act on their failures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: bool,
    /// Like `wait`, but for at most this long, and no policy acts meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger: Option<Span>,
}

impl SuccessRule {
    /// The positions in the job of the tasks that it counts.
    pub fn positions(&self, job: &JobSpec) -> Vec<usize> {
        let mut positions: Vec<_> = if self.tasks.is_empty() {
            (0..job.tasks.len()).filter(|at| job.tasks[*at].role() == Role::Main).collect()
        } else {
            self.tasks.iter().filter_map(|name| job.tasks.get_index_of(name)).collect()
        };
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// How many replicas it counts.
    pub fn chosen(&self, job: &JobSpec) -> u64 {
        let within = |count| self.indexes.as_ref().map_or(count, |it| it.count_below(count));
        let counts = self.positions(job).into_iter().map(|at| job.tasks[at].replica_count());
        counts.map(within).fold(0, u64::saturating_add)
    }
}

/// Replica indexes, such as `0,2-4`.
#[derive(Debug, Clone, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "0,2-4")]
pub struct Indexes(Vec<[u32; 2]>);

impl Indexes {
    pub fn only(index: u32) -> Self {
        Self(vec![[index; 2]])
    }

    pub fn contains(&self, index: u32) -> bool {
        let range = self.0.get(self.0.partition_point(|[_, last]| *last < index));
        range.is_some_and(|[first, _]| *first <= index)
    }

    pub fn last(&self) -> u32 {
        self.0.last().map_or(0, |[_, last]| *last)
    }

    fn count_below(&self, end: u64) -> u64 {
        let length =
            |&[first, last]: &[u32; 2]| (u64::from(last) + 1).min(end).saturating_sub(first.into());
        self.0.iter().map(length).sum()
    }
}

impl FromStr for Indexes {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some([first.trim().parse().ok()?, last.trim().parse().ok()?])
                .filter(|it| it.is_sorted())
        };
        let ranges: Option<Vec<[u32; 2]>> = text.split(',').map(range).collect();
        let rising = ranges.filter(|it| it.windows(2).all(|pair| pair[0][1] < pair[1][0]));
        rising.map(Self).ok_or_else(|| {
            BadValue(format!("{text:?} is not a rising list of indexes, such as `0,2-4`"))
        })
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let part = |range: &[u32; 2]| match *range {
            [first, last] if first == last => first.to_string(),
            [first, last] => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}

as_text!(Indexes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_rising_ranges() {
        let indexes: Indexes = "0, 2-4,9".parse().unwrap();
        assert_eq!((0..11).filter(|it| indexes.contains(*it)).collect::<Vec<_>>(), [0, 2, 3, 4, 9]);
        assert_eq!((indexes.count_below(4), indexes.to_string().as_str()), (3, "0,2-4,9"));
        for text in ["", "2,1", "1-3,3", "4-2", "-1", "a"] {
            assert!(text.parse::<Indexes>().is_err(), "{text:?}");
        }
    }
}
