//! What the core asks to have stored. All else is derived from these when it is restored, so a
//! change that affects many tasks, such as a cancel, is still a small write.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{Condition, JobId, Name, QueueSpec, Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{
    Allocation, AllocationId, AttemptId, Cause, DurationEstimate, Ending, Event, FailedReplica,
    Fault, Hold, NodeRecord, PendingReplicas, Plan, PolicyState, ReleaseState, StartBackoff,
    StopCause, Time, Verdict,
};

/// The last of each id that was given out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub job: JobId,
    pub attempt: AttemptId,
    pub event: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub name: Name,
    pub namespace: Name,
    pub owner: Name,
    pub labels: BTreeMap<String, String>,
    pub queue: Name,
    pub priority: i32,
    pub ttl: Span,
    /// From `update`, in place of the spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The idempotency key of the request that made the job.
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<crate::Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<ganger_spec::SnapshotId>,
    /// Names what was captured from the submitter, if that is stored apart from the submission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<ganger_spec::Digest>,
    pub submitted: Time,
    pub run: Run,
    /// The last few, for those who still wait on one.
    pub earlier_runs: Vec<Run>,
}

/// One run of a job: the first, or one that `retry` opened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// From 1.
    pub number: u32,
    /// The `seq` of the last event before this run.
    pub events_after: u64,
    /// How many other jobs it waits for. The list is stored apart, as this record is rewritten at
    /// every change.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub awaits: u32,
    pub suspended: bool,
    /// Until this has come, nothing starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<crate::Date>,
    /// The first launch.
    pub started: Option<Time>,
    /// The first launch since the last suspend, under `suspend_resets_timeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timed_from: Option<Time>,
    /// Ganger has stopped its work, and started none since.
    pub(crate) is_requeued: bool,
    /// An attempt is known to have started, or may have.
    pub ran: bool,
    pub opened: Time,
    /// Work has been evicted for this task, so the room that frees is its own.
    pub(crate) claim: Option<TaskIx>,
    pub counts: Counts,
    /// Replicas that failed for good and are not tolerated.
    pub failure_count: u32,
    /// The first few failures, tolerated or not.
    pub failures: Vec<FailedReplica>,
    pub verdict: Option<(Verdict, Cause)>,
    /// When `finally` tasks became free to run.
    pub clean_up_from: Option<Time>,
    /// `finally` tasks may not run, or run any longer.
    pub clean_up_cut: bool,
    #[serde(default, skip_serializing_if = "PolicyState::is_idle")]
    pub steering: PolicyState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<StartBackoff>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leftovers: Option<ReleaseState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<crate::TeamRecord>,
    pub ended: Option<Time>,
}

/// Another job's run that this one waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub job: JobId,
    pub name: Name,
    pub condition: Condition,
    /// How that run ended, once it has.
    pub verdict: Option<Verdict>,
    /// If that run failed only for want of yet another job, the one with which it all began.
    pub origin: Option<(JobId, Name)>,
}

impl Awaited {
    pub fn is_met(&self) -> bool {
        self.verdict.is_some_and(|verdict| self.is_met_by(verdict))
    }

    fn is_met_by(&self, verdict: Verdict) -> bool {
        match self.condition {
            Condition::Succeeded => verdict == Verdict::Succeeded,
            Condition::Failed => verdict == Verdict::Failed,
            _ => true,
        }
    }

    /// Takes note of how the awaited run stands. Before its end only bad news counts, and only
    /// if it is certain: success can still turn into failure.
    pub fn hear_of(&mut self, run: &Run) {
        let Some((verdict, cause)) = &run.verdict else { return };
        if run.ended.is_some() || (*verdict != Verdict::Succeeded && !self.is_met_by(*verdict)) {
            self.verdict = Some(*verdict);
            if let Cause::JobCannotMeet(first) = cause {
                self.origin = first.origin.clone().or(Some((first.job, first.name.clone())));
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    Pending,
    Running,
    Suspended,
    Finishing(Verdict),
    Final(Verdict),
}

impl Run {
    pub(crate) fn set_suspended(&mut self, suspended: bool) {
        self.suspended = suspended;
        self.timed_from.take_if(|_| suspended);
    }

    pub fn state(&self) -> JobState {
        match &self.verdict {
            Some((verdict, _)) if self.ended.is_some() => JobState::Final(*verdict),
            Some((verdict, _)) => JobState::Finishing(*verdict),
            None if self.counts.running > 0 => JobState::Running,
            None if self.suspended => JobState::Suspended,
            None if self.started.is_some() && !self.is_requeued => JobState::Running,
            None => JobState::Pending,
        }
    }
}

impl JobRecord {
    pub fn expires(&self) -> Option<Time> {
        self.run.ended.map(|ended| ended + self.ttl)
    }
}

/// Replicas by state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub pending: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub skipped: u32,
    pub cancelled: u32,
}

impl Counts {
    pub fn total(&self) -> u32 {
        self.pending + self.running + self.succeeded + self.failed + self.skipped + self.cancelled
    }

    /// Swaps one part of this sum for another.
    pub(crate) fn replace(&mut self, old: Self, new: Self) {
        self.pending = self.pending - old.pending + new.pending;
        self.running = self.running - old.running + new.running;
        self.succeeded = self.succeeded - old.succeeded + new.succeeded;
        self.failed = self.failed - old.failed + new.failed;
        self.skipped = self.skipped - old.skipped + new.skipped;
        self.cancelled = self.cancelled - old.cancelled + new.cancelled;
    }
}

/// One run of one task. A task that nothing has happened to has no record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    /// Kept here rather than read from the spec, which never changes.
    pub replicas: u32,
    /// Replicas from this index on have not been handed out.
    pub cursor: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// Cancelled one by one.
    pub cancelled: u32,
    /// The task was cancelled as a whole.
    pub called_off: bool,
    /// From `update`, in place of the spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    /// Likewise. It is carried over to later runs, as the job's own is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// It has a [`PendingReplicas`] of its own even in the first run.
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
}

/// What a replica has used up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tries {
    /// Over all runs.
    pub attempts: u32,
    /// In this run, as are the losses.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failures: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub losses: u32,
    /// Those that a policy ordered for it alone, in quick succession.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub restarts: u32,
}

pub(crate) fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// A replica that has left its task's range and is in no allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parked {
    pub tries: Tries,
    pub until: ParkedUntil,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParkedUntil {
    Room,
    Time(Time),
    /// It was cancelled.
    Forever,
    /// It has ended, and is counted so. A policy may yet restart it.
    Restart {
        succeeded: bool,
    },
}

/// An attempt that is over. The core writes it and never reads it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub run: u32,
    pub outcome: Outcome,
    pub ending: Ending,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    /// For good.
    Failed(Fault),
    /// It failed, and another attempt was allowed.
    Retried(Fault),
    /// Ganger stopped it, through no fault of its own.
    Interrupted(StopCause),
    /// A sidecar or a team's standby, whose work is to last until it is no longer needed.
    Dismissed,
    /// It was cut short, because a success rule or a policy made its job succeed without it.
    NotNeeded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TaskKey {
    pub job: JobId,
    pub run: u32,
    pub task: TaskIx,
}

#[derive(Debug, Clone)]
pub enum Change {
    /// Means nothing until the job's record is stored, so it may be written ahead of the rest.
    Submitted(JobId, Arc<Plan>),
    /// How a task begins a later run, or a first in an order of its own. Like `Submitted`, it may
    /// be written ahead.
    Reopened(TaskKey, TaskRecord, PendingReplicas),
    /// The jobs that a run waits for, as they stand when it opens. It too may be written ahead.
    Awaits {
        job: JobId,
        run: u32,
        all: Vec<Awaited>,
    },
    /// One of those has got its verdict.
    Heard {
        job: JobId,
        run: u32,
        position: u32,
        awaited: Awaited,
    },
    Job(Box<JobRecord>),
    Task(TaskKey, TaskRecord),
    Parked(TaskKey, u32, Option<Parked>),
    Allocation(AllocationId, Option<Allocation>),
    Attempt {
        job: JobId,
        task: TaskIx,
        index: u32,
        number: u32,
        record: AttemptRecord,
    },
    Event(Event),
    Counters(Counters),
    Hold(JobId, Option<Hold>),
    TeamMember(TaskKey, u32, crate::TeamMember),
    /// A member keeps it over all runs.
    Checkpoint(JobId, u32, crate::Checkpoint),
    Queue(Name, Option<QueueSpec>),
    Node(Name, Option<NodeRecord>),
    DurationEstimate(u64, Option<DurationEstimate>),
    /// By queue and user.
    UserUsage((Name, Name), crate::UserUsage),
    Freeze(Option<crate::Freeze>),
    Dates(crate::Dates),
}

/// All that is stored of one run of a job, but its allocations and history.
#[derive(Debug, Clone)]
pub struct SavedJob {
    pub record: JobRecord,
    pub plan: Arc<Plan>,
    pub after: Vec<Awaited>,
    pub tasks: Vec<(TaskIx, TaskRecord)>,
    pub todos: Vec<(TaskIx, PendingReplicas)>,
    pub parked: Vec<(TaskIx, u32, Parked)>,
    pub hold: Option<Hold>,
    pub seats: Vec<(u32, crate::TeamMember)>,
}

impl SavedJob {
    /// Whether every replica is accounted for exactly once, which damage can undo.
    pub fn is_whole(&self, allocations: &[Allocation]) -> bool {
        let mut counted: Vec<u64> = vec![0; self.plan.spec().tasks.len()];
        let mut cursors = vec![0; counted.len()];
        let mut succeeded = 0;
        let todo = |task: TaskIx| match self.todos.binary_search_by_key(&task, |(task, _)| *task) {
            Ok(at) => self.todos[at].1.clone(),
            Err(_) => PendingReplicas::all(self.plan.task(task).replica_count() as u32),
        };
        for (task, record) in &self.tasks {
            counted[task.at()] += u64::from(record.succeeded + record.failed + record.cancelled);
            cursors[task.at()] = record.cursor;
            succeeded += record.succeeded;
        }
        for (task, index, parked) in &self.parked {
            match parked.until {
                ParkedUntil::Restart { .. } => {}
                ParkedUntil::Forever if !todo(*task).is_ahead(*index, cursors[task.at()]) => {}
                // It is counted as cancelled, and would be again as part of the range.
                ParkedUntil::Forever => counted[task.at()] = counted[task.at()].wrapping_sub(1),
                _ => counted[task.at()] += 1,
            }
        }
        for allocation in allocations.iter().filter(|allocation| allocation.job == self.record.id) {
            counted[allocation.task.at()] += allocation.live().count() as u64;
        }
        let adds_up = self.plan.tasks().all(|task| {
            let (replicas, cursor) = (self.plan.task(task).replica_count(), cursors[task.at()]);
            counted[task.at()].wrapping_add(todo(task).count_from(cursor).into()) == replicas
        });
        adds_up && succeeded == self.record.run.counts.succeeded
    }
}

/// All that the core needs to go on after a crash. Finished jobs are no part of it.
#[derive(Debug, Default)]
pub struct SavedState {
    pub counters: Counters,
    pub jobs: Vec<SavedJob>,
    pub allocations: Vec<Allocation>,
    pub queues: Vec<QueueSpec>,
    pub nodes: Vec<(Name, NodeRecord)>,
    pub learned: Vec<(u64, DurationEstimate)>,
    pub bills: Vec<((Name, Name), crate::UserUsage)>,
    pub freeze: Option<crate::Freeze>,
    pub dates: crate::Dates,
}
