//! What is stored of a job and of each of its runs.

use std::collections::BTreeMap;

use ganger_spec::{Concurrency, JobCondition, JobId, Name, Span, TaskIx};
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use super::{Granted, LearnedSize, is_zero};
use crate::{Cause, FailedReplica, Obstacle, PolicyState, Rare, Time, Verdict};

/// A job's identity, its changeable settings and its latest run. The record stays small however
/// large the job is, because it is rewritten at every change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub name: Name,
    pub namespace: Name,
    pub owner: Name,
    pub labels: Rare<BTreeMap<String, String>>,
    pub queue: Name,
    pub priority: i32,
    pub ttl: Span,
    /// A timeout from `update`, in place of the submitted one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Rare<Option<Concurrency>>,
    /// `update` has replaced the submitted `at`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_at_updated: bool,
    /// `update` has replaced the submitted `after` and `after_any`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_after_updated: bool,
    /// The idempotency key of the request that made the job.
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Rare<Option<crate::Origin>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Box<ganger_spec::SnapshotId>>,
    /// Names what was captured from the submitter, if that is stored apart from the submission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<ganger_spec::Digest>,
    pub submitted: Time,
    pub run: Run,
    /// The last few runs before this one, for clients that still wait on one of them.
    pub earlier_runs: ThinVec<Run>,
}

/// One run of a job: the first, or one that `retry` opened.
///
/// A run goes through phases, which `Run::phase` reads off `verdict`, `clean_up_from`,
/// `clean_up_cut` and `ended`. Only `Run::apply` writes those. [`Run::state`] is what users see.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The run's number, counted from 1.
    pub number: u32,
    /// The `seq` of the last event before this run.
    pub events_after: u64,
    /// How many other jobs it waits for. The list is stored apart, as this record is rewritten at
    /// every change.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub awaits: u32,
    pub suspended: bool,
    /// The date before which nothing starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<crate::Date>,
    /// The first launch.
    pub started: Option<Time>,
    /// The first launch since the last suspend, under `suspend_resets_timeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timed_from: Option<Time>,
    /// Ganger has stopped its work, and started none since.
    pub(crate) is_requeued: bool,
    /// It is under way, and so counts against the limit of its concurrency key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) holds_turn: bool,
    /// An attempt is known to have started, or may have.
    pub ran: bool,
    pub opened: Time,
    /// The task for which work has been evicted, so that the room that frees is its own.
    pub(crate) claim: Option<TaskIx>,
    pub counts: Counts,
    /// Replicas that failed for good and are not tolerated.
    pub failure_count: u32,
    /// The first few failures, tolerated or not.
    pub failures: ThinVec<FailedReplica>,
    pub verdict: Option<Box<(Verdict, Cause)>>,
    /// Whose request gave it the verdict `cancelled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Rare<Option<Name>>,
    /// When `finally` tasks became free to run.
    pub clean_up_from: Option<Time>,
    /// `finally` tasks may not run, or run any longer.
    pub clean_up_cut: bool,
    #[serde(default, rename = "steering", skip_serializing_if = "PolicyState::is_idle")]
    pub policy_state: Rare<PolicyState>,
    #[serde(default, rename = "setback", skip_serializing_if = "Option::is_none")]
    pub start_backoff: Option<Box<StartBackoff>>,
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub(crate) learned_sizes: ThinVec<LearnedSize>,
    #[serde(default, skip_serializing_if = "Granted::is_empty")]
    pub(crate) granted: Rare<Granted>,
    #[serde(default, rename = "leftovers", skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<Box<crate::TeamRecord>>,
    pub ended: Option<Time>,
    /// The job that runs `notify` for this run's end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notification: Rare<Option<JobId>>,
}

/// Another job's run that this one waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub job: JobId,
    pub name: Name,
    pub condition: JobCondition,
    /// It is from `after_any`, so another such entry would do instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any: bool,
    /// That run has started, which is all that the condition asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_started: bool,
    /// How that run ended, once it has.
    pub verdict: Option<Verdict>,
    /// The job with which it all began, if that run failed only for want of yet another job.
    pub origin: Option<(JobId, Name)>,
}

impl Awaited {
    /// A wait for the job's latest run, as that stands now.
    pub fn new(other: &JobRecord, condition: JobCondition) -> Self {
        let mut awaited = Self {
            job: other.id,
            name: other.name.clone(),
            condition,
            any: false,
            has_started: false,
            verdict: None,
            origin: None,
        };
        awaited.hear_of(&other.run);
        awaited
    }

    /// Whether the condition is known to be met, or known never to be.
    pub fn is_decided(&self) -> bool {
        self.has_started || self.verdict.is_some()
    }

    pub fn is_met(&self) -> bool {
        self.has_started || self.verdict.is_some_and(|verdict| self.is_met_by(verdict))
    }

    fn is_met_by(&self, verdict: Verdict) -> bool {
        match self.condition {
            JobCondition::Succeeded => verdict == Verdict::Succeeded,
            JobCondition::Failed => verdict == Verdict::Failed,
            JobCondition::Unsuccessful => verdict != Verdict::Succeeded,
            JobCondition::Ended | JobCondition::Dequeued => true,
        }
    }

    /// Takes note of how the awaited run stands. Before its end a verdict counts only if it is bad
    /// news, and certain: success can still turn into failure.
    pub(crate) fn hear_of(&mut self, run: &Run) {
        self.has_started = self.condition == JobCondition::Dequeued && run.has_started();
        let Some((verdict, cause)) = run.verdict.as_deref() else { return };
        if run.ended.is_some() || (*verdict != Verdict::Succeeded && !self.is_met_by(*verdict)) {
            self.verdict = Some(*verdict);
            if let Cause::JobCannotMeet(first) = cause {
                self.origin = first.origin.clone().or(Some((first.job, first.name.clone())));
            }
        }
    }
}

/// Where a run is on its way to its end.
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
        if suspended {
            self.timed_from = None;
        }
    }

    /// Whether an attempt has started, and not only been launched. A later run inherits `ran`, so
    /// there a launch is enough.
    pub(crate) fn has_started(&self) -> bool {
        self.ran && self.started.is_some()
    }

    /// The first kept failure that is not tolerated.
    pub(crate) fn first_counted_failure(&self) -> Option<&FailedReplica> {
        self.failures.iter().find(|failure| !failure.tolerated)
    }

    pub fn state(&self) -> JobState {
        match self.verdict.as_deref() {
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

/// How many replicas are in each state.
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

/// A job's pause after the engine has refused to start its attempts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StartBackoff {
    pub(crate) obstacle: Obstacle,
    /// The task that was refused last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<TaskIx>,
    pub(crate) count: u32,
    /// Nothing of the job starts until then.
    pub(crate) paused_until: Option<Time>,
    /// The nodes that turned a task down, and that it avoids for now.
    #[serde(rename = "shunned")]
    pub(crate) avoided: Vec<(TaskIx, Name)>,
    pub(crate) forgotten_at: Time,
}

/// Whether an engine holds things for a run beyond its attempts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReleaseState {
    Held,
    ReleasingUntil(Time),
}
