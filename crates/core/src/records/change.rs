//! The writes that a step asks for, and the records from which a core is restored.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{ItemList, JobId, Name, QueueSpec, TaskIx, WrittenItems};
use rangemap::RangeMap;
use serde::{Deserialize, Serialize};

use crate::{
    Allocation, AllocationId, AttemptId, AttemptRecord, Awaited, DurationEstimate, Event, Hold,
    JobRecord, Mark, MarkedRange, NodeRecord, Parked, ParkedUntil, PendingReplicas, Plan, TaskKey,
    TaskRecord,
};

/// The last of each id that was given out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub job: JobId,
    pub attempt: AttemptId,
    pub event: u64,
}

/// One write that a step asks for. A step's changes are committed together, or not at all.
#[derive(Debug, Clone)]
pub enum Change {
    /// A job's submission. It means nothing until the job's record is stored, so it may be written
    /// ahead of the rest.
    Submitted(JobId, Arc<Plan>),
    /// The submission that replaces a job's own. It must not be written ahead.
    Resized(JobId, Arc<Plan>),
    /// Like `Resized`, for a submission that `update` or `retry` has changed.
    Amended(JobId, Arc<Plan>),
    /// How a task begins a later run, or a first in an order of its own. Like `Submitted`, it may
    /// be written ahead.
    Reopened(TaskKey, TaskRecord, PendingReplicas),
    /// The marks with which a task begins a later run. They too may be written ahead.
    Carried(TaskKey, Vec<MarkedRange>),
    /// The range of marked replicas that begins at this index, which hides what was `Carried`.
    Marked(TaskKey, u32, Option<MarkedRange>),
    /// What a replica that has succeeded wrote to `$GANGER_ITEMS`. It holds for all later runs.
    Items {
        job: JobId,
        task: TaskIx,
        index: u32,
        items: ItemList,
    },
    /// The replicas of a task that has just got its items.
    Pending(TaskKey, PendingReplicas),
    /// The jobs that a run waits for, as they stand when it opens. It too may be written ahead.
    Awaits {
        job: JobId,
        run: u32,
        all: Vec<Awaited>,
    },
    /// The list that takes the place of one with `replaced` entries. It must not be written ahead.
    AwaitsInstead {
        job: JobId,
        run: u32,
        all: Vec<Awaited>,
        replaced: u32,
    },
    /// An entry of that list has been decided.
    Heard {
        job: JobId,
        run: u32,
        position: u32,
        awaited: Awaited,
    },
    Job(Box<JobRecord>),
    Task(TaskKey, TaskRecord),
    Parked(TaskKey, u32, Option<Parked>),
    Allocation(AllocationId, Option<Box<Allocation>>),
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
    /// A member's checkpoint, which it keeps over all runs.
    Checkpoint(JobId, u32, crate::Checkpoint),
    Queue(Name, Option<Box<QueueSpec>>),
    Node(Name, Option<NodeRecord>),
    DurationEstimate(u64, Option<DurationEstimate>),
    /// What a user has used of a queue. The key is the queue, then the user.
    UserUsage((Name, Name), crate::UserUsage),
    UsageRecord(crate::UsageKey, crate::UsageRecord),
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
    pub pending: Vec<(TaskIx, PendingReplicas)>,
    pub parked: Vec<(TaskIx, u32, Parked)>,
    pub hold: Option<Hold>,
    pub members: Vec<(u32, crate::TeamMember)>,
    /// The marks of each task that has any, of which a later one replaces an earlier.
    pub marks: BTreeMap<TaskIx, Vec<MarkedRange>>,
    /// The items of each source that has replicas yet to succeed.
    pub written: BTreeMap<TaskIx, WrittenItems>,
}

impl SavedJob {
    /// A run that nothing has happened to yet.
    pub(crate) fn fresh(record: JobRecord, plan: Arc<Plan>, after: Vec<Awaited>) -> Self {
        Self {
            record,
            plan,
            after,
            tasks: Vec::new(),
            pending: Vec::new(),
            parked: Vec::new(),
            hold: None,
            members: Vec::new(),
            marks: BTreeMap::new(),
            written: BTreeMap::new(),
        }
    }

    /// Whether every replica is accounted for exactly once, which damage can undo.
    pub fn is_whole(&self, allocations: &[Allocation]) -> bool {
        let mut counted: Vec<u64> = vec![0; self.plan.task_count()];
        let mut cursors = vec![0; counted.len()];
        let mut succeeded = 0;
        let pending =
            |task: TaskIx| match self.pending.binary_search_by_key(&task, |(task, _)| *task) {
                Ok(at) => self.pending[at].1.clone(),
                Err(_) => PendingReplicas::all(self.plan.lowered(task).replicas),
            };
        for (task, record) in &self.tasks {
            counted[task.at()] += u64::from(record.succeeded + record.failed + record.cancelled);
            cursors[task.at()] = record.cursor;
            succeeded += record.succeeded;
        }
        for (task, index, parked) in &self.parked {
            match parked.until {
                ParkedUntil::Restart { .. } | ParkedUntil::GivenUp | ParkedUntil::Removed => {}
                ParkedUntil::Forever if self.plan.follows(*task) => {}
                ParkedUntil::Forever if !pending(*task).is_ahead(*index, cursors[task.at()]) => {}
                // The replica is counted as cancelled, and would be counted again as part of the
                // range.
                ParkedUntil::Forever => counted[task.at()] = counted[task.at()].wrapping_sub(1),
                _ => counted[task.at()] += 1,
            }
        }
        for allocation in allocations.iter().filter(|allocation| allocation.job == self.record.id) {
            let replicas = self.plan.replicas(allocation.task);
            let wanted = allocation.live().filter(|attempt| attempt.index < replicas);
            counted[allocation.task.at()] += wanted.count() as u64;
        }
        let adds_up = self.plan.tasks().all(|task| {
            let left = if self.plan.follows(task) {
                self.plan.replicas(task).wrapping_sub(self.count_marks(task, |_| true))
            } else {
                pending(task).count_from(cursors[task.at()])
            };
            counted[task.at()].wrapping_add(left.into())
                == u64::from(self.plan.lowered(task).replicas)
        });
        adds_up
            && succeeded == self.record.run.counts.succeeded
            && self.tasks.iter().all(|(task, record)| self.remembers_each_end(*task, record))
    }

    /// Whether the ends that a task's record counts have left their marks and their items.
    fn remembers_each_end(&self, task: TaskIx, record: &TaskRecord) -> bool {
        let ended = record.succeeded + record.failed + record.cancelled;
        let has_marks = !self.plan.has_marks(task)
            || self.count_marks(task, |mark| mark != Mark::Taken) == ended;
        let written = self.written.get(&task).map_or(0, WrittenItems::replicas);
        // The items of a source that is complete have moved into the plan.
        let unplanned = if record.succeeded == record.replicas { 0 } else { record.succeeded };
        has_marks && (!self.plan.is_source(task) || written == unplanned)
    }

    fn count_marks(&self, task: TaskIx, which: impl Fn(Mark) -> bool) -> u32 {
        let ranges = self.marks.get(&task).into_iter().flatten();
        let marks: RangeMap<_, _> =
            ranges.map(|range| (range.indexes.clone(), range.mark)).collect();
        marks.iter().filter(|(_, mark)| which(**mark)).map(|(range, _)| range.len() as u32).sum()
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
    pub estimates: Vec<(u64, DurationEstimate)>,
    pub usage: Vec<((Name, Name), crate::UserUsage)>,
    pub freeze: Option<crate::Freeze>,
    pub dates: crate::Dates,
}
