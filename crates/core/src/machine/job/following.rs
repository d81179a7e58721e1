//! Tasks that follow others replica by replica, as `after: {TASK: each}` asks.
//!
//! A replica of the *downstream* task is released once the one with its index has succeeded in each
//! *upstream* task, and skipped once one of those cannot. A change is passed on as the range of
//! indexes that it touches, so neither a million successes nor a cancel visits every replica.

use std::ops::Range;

use ganger_spec::{Condition, Edge, TaskIx};

use super::{
    Job, Truth,
    statuses::{Status, Statuses},
};
use crate::{
    Cause, Change, Mark, MarkedRange, Plan, TaskState, Tries,
    invariant::{Checked, same},
};

/// What a task keeps of its single replicas, if it follows another or is followed.
#[derive(Debug)]
pub(crate) struct Following {
    upstreams: Vec<TaskIx>,
    downstreams: Vec<TaskIx>,
    statuses: Statuses,
    /// The replicas whose upstream tasks have changed since they were last reviewed.
    unreviewed: Vec<Range<u32>>,
}

impl Following {
    /// Returns `None` for a task that neither follows nor is followed.
    pub fn new(plan: &Plan, task: TaskIx, marks: Vec<MarkedRange>) -> Option<Box<Self>> {
        if !plan.has_marks(task) {
            return None;
        }
        let by_replica = |edges: &[Edge]| {
            let edges = edges.iter().filter(|edge| edge.condition == Condition::Each);
            edges.map(|edge| edge.task).collect::<Vec<_>>()
        };
        let upstreams = by_replica(plan.graph.needs(task));
        let all = 0..plan.replicas(task);
        Some(Box::new(Self {
            unreviewed: if upstreams.is_empty() { Vec::new() } else { vec![all.clone()] },
            statuses: Statuses::new(all.end, marks),
            downstreams: by_replica(plan.graph.dependants(task)),
            upstreams,
        }))
    }

    /// How many replicas wait for their upstream tasks.
    pub fn blocked(&self) -> u32 {
        if self.upstreams.is_empty() { 0 } else { self.statuses.counts.undecided }
    }

    pub fn skipped(&self) -> u32 {
        self.statuses.counts.skipped
    }
}

impl Job {
    fn following(&self, task: TaskIx) -> Option<&Following> {
        self.tasks[task.at()].following.as_deref()
    }

    fn following_of(&self, task: TaskIx) -> &Following {
        self.following(task).expect("a task that follows or is followed")
    }

    fn following_mut(&mut self, task: TaskIx) -> &mut Following {
        self.tasks[task.at()].following.as_mut().expect("a task that follows or is followed")
    }

    fn status(&self, task: TaskIx, index: u32) -> Option<Status> {
        let following = self.following(task).filter(|_| !self.is_surplus(task, index))?;
        Some(following.statuses.at(index).0)
    }

    /// Whether the replica will not run, because the one that it follows did not succeed.
    pub(crate) fn is_replica_skipped(&self, task: TaskIx, index: u32) -> bool {
        self.status(task, index) == Some(Status::Skipped)
    }

    /// The replicas that are skipped so, among these.
    pub(crate) fn skipped_among(&self, task: TaskIx, indexes: Range<u32>) -> Vec<Range<u32>> {
        let following = self.tasks.get(task.at()).and_then(|state| state.following.as_deref());
        let Some(following) = following.filter(|_| !indexes.is_empty()) else { return Vec::new() };
        let within =
            |range: &Range<u32>| range.start.max(indexes.start)..range.end.min(indexes.end);
        following.statuses.skipped().overlapping(&indexes).map(within).collect()
    }

    /// Whether the replica has yet to be handed out in this run, and still may be.
    pub(crate) fn is_ahead(&self, task: TaskIx, index: u32) -> bool {
        if self.plan.follows(task) {
            return matches!(self.status(task, index), Some(Status::Undecided | Status::Released));
        }
        let state = &self.tasks[task.at()];
        state.pending.is_ahead(index, state.record.cursor)
    }

    /// Hands out the first released replica of a downstream task.
    pub(super) fn take_released(&mut self, task: TaskIx) -> Option<(u32, Tries)> {
        self.stale.insert(task);
        let statuses = &mut self.following_mut(task).statuses;
        let index = statuses.first_released()?;
        statuses.mark(index, Mark::Taken);
        let attempts = self.tasks[task.at()].pending.earlier_attempts(index);
        Some((index, Tries { attempts, ..Tries::default() }))
    }

    /// Notes how a replica has ended, if its task keeps marks. They are saved with the task's record.
    pub(crate) fn mark_end(&mut self, task: TaskIx, index: u32, mark: Mark) {
        if self.following(task).is_some() {
            self.following_mut(task).statuses.mark(index, mark);
            self.tell_downstreams(task, index..index + 1);
        }
    }

    /// Has the tasks that follow this one review these replicas.
    pub(super) fn tell_downstreams(&mut self, task: TaskIx, indexes: Range<u32>) {
        let Some(following) = self.following(task) else { return };
        for downstream in following.downstreams.clone() {
            self.following_mut(downstream).unreviewed.push(indexes.clone());
            self.stale.insert(downstream);
        }
    }

    /// Releases or skips the task's replicas whose upstream tasks have changed.
    pub(super) fn review_replicas(&mut self, task: TaskIx) {
        let Some(following) = &mut self.tasks[task.at()].following else { return };
        for Range { mut start, end } in std::mem::take(&mut following.unreviewed) {
            while start < end {
                let (status, same_until) = self.following_of(task).statuses.at(start);
                if status != Status::Undecided {
                    start = same_until;
                    continue;
                }
                let (due, due_until) = self.status_due(task, start);
                let indexes = start..end.min(same_until).min(due_until);
                start = indexes.end;
                self.following_mut(task).statuses.set(indexes.clone(), due);
                if due == Status::Skipped {
                    self.tell_downstreams(task, indexes);
                }
            }
        }
    }

    /// The status that is due to a replica which has no mark, and the index up to which the same is
    /// due to the next ones.
    fn status_due(&self, downstream: TaskIx, index: u32) -> (Status, u32) {
        let mut due = Status::Released;
        let mut until = u32::MAX;
        for &upstream in &self.following_of(downstream).upstreams {
            let (truth, end) = self.replica_truth(upstream, index);
            match truth {
                Truth::Never => return (Status::Skipped, end),
                Truth::NotYet => due = Status::Undecided,
                Truth::Holds => {}
            }
            until = until.min(end);
        }
        (due, until)
    }

    /// Whether a replica counts as having succeeded, and the index up to which that is so of the next
    /// ones too.
    fn replica_truth(&self, upstream: TaskIx, index: u32) -> (Truth, u32) {
        let (status, end) = self.following_of(upstream).statuses.at(index);
        let may_fail = || self.plan.failure_rules(upstream).tolerates_all_failures();
        let truth = match status {
            Status::Marked(Mark::Succeeded) => Truth::Holds,
            Status::Marked(Mark::Failed) if may_fail() => Truth::Holds,
            Status::Marked(Mark::Failed | Mark::Cancelled) | Status::Skipped => Truth::Never,
            _ if self.tasks[upstream.at()].is_settled() => Truth::Never,
            _ => Truth::NotYet,
        };
        (truth, end)
    }

    /// Why a replica is skipped, if that is for the replica that it follows.
    pub fn why_replica_skipped(&self, task: TaskIx, index: u32) -> Option<Cause> {
        self.is_replica_skipped(task, index).then(|| self.unmet_by_upstream(task, index, 0))?
    }

    /// The reason why a task's state is `Skipped`.
    pub fn why_skipped(&self, task: TaskIx) -> Option<Cause> {
        let state = &self.tasks[task.at()];
        if state.has_work_left() && self.leftover_state(task) == TaskState::Skipped {
            return self.leftover(task).1;
        }
        let first = self.following(task)?.statuses.skipped().first()?.start;
        self.unmet_by_upstream(task, first, state.skipped() - 1)
    }

    fn unmet_by_upstream(&self, task: TaskIx, index: u32, others: u32) -> Option<Cause> {
        let mut upstreams = self.following(task)?.upstreams.iter().copied();
        let upstream =
            upstreams.find(|upstream| self.replica_truth(*upstream, index).0 == Truth::Never)?;
        let became = match self.status(upstream, index)? {
            Status::Marked(Mark::Failed) => TaskState::Failed,
            Status::Marked(Mark::Cancelled) => TaskState::Cancelled,
            Status::Skipped => TaskState::Skipped,
            _ => self.leftover_state(upstream),
        };
        let task = self.plan.task_name(upstream).clone();
        let became = became.past_tense().to_owned();
        Some(if self.plan.replicas(upstream) == 1 {
            Cause::TaskCannotMeet { task, condition: Condition::Succeeded, became }
        } else {
            Cause::ReplicaCannotMeet { task, index, became, others }
        })
    }

    /// What a downstream task waits for, if it has replicas whose upstream tasks have yet to end.
    pub(crate) fn why_blocked(&self, task: TaskIx) -> Option<Cause> {
        let following = self.following(task).filter(|following| following.blocked() > 0)?;
        let is_open = |upstream: &&TaskIx| !self.tasks[upstream.at()].is_settled();
        let task = self.plan.task_name(*following.upstreams.iter().find(is_open)?).clone();
        Some(Cause::AwaitsTask { task, condition: Condition::Each })
    }

    pub(crate) fn save_marks(&mut self, task: TaskIx, changes: &mut Vec<Change>) {
        let key = self.key(task);
        if let Some(following) = &mut self.tasks[task.at()].following {
            let unsaved = following.statuses.take_unsaved();
            changes.extend(unsaved.map(|(start, range)| Change::Marked(key, start, range)));
        }
    }

    /// Checks the task's statuses against its record and its upstream tasks.
    pub(super) fn check_statuses(&self, task: TaskIx) -> Checked {
        let Some(following) = self.following(task) else { return Ok(()) };
        same("its unreviewed replicas", following.unreviewed.len(), 0)?;
        let count = |wanted| {
            let ranges = following.statuses.ranges().filter(|(_, status)| **status == wanted);
            ranges.map(|(range, _)| range.len() as u32).sum::<u32>()
        };
        let record = self.task_record(task);
        let ends = [Mark::Succeeded, Mark::Failed, Mark::Cancelled].map(Status::Marked).map(count);
        same("its marked ends", ends, [record.succeeded, record.failed, record.cancelled])?;
        let counts = following.statuses.counts;
        let derived = [Status::Undecided, Status::Released, Status::Skipped].map(count);
        same("its statuses", derived, [counts.undecided, counts.released, counts.skipped])?;
        for (range, &status) in following.statuses.ranges() {
            let is_derived =
                !following.upstreams.is_empty() && !matches!(status, Status::Marked(_));
            let mut index = range.start;
            while is_derived && index < range.end {
                let (due, until) = self.status_due(task, index);
                same("the status of a replica", (index, status), (index, due))?;
                index = until;
            }
        }
        Ok(())
    }
}
