//! Whether a gang may start.

use ganger_spec::TaskIx;
use rustc_hash::FxHashMap;

use crate::Job;

/// How far a gang is from running.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum GangState {
    /// Nothing of it runs. So many replicas of each task have to start at once.
    Forming(Vec<(TaskIx, u32)>),
    /// The gang runs, and further replicas may join one by one.
    Running,
    /// Members are still stopping, or waiting out a backoff.
    NotYet,
}

/// The states of a job's gangs, each worked out once. That takes a look at all of a gang's tasks,
/// so doing it for each of them would grow with the square of the gang.
pub(super) struct GangStates<'a> {
    job: &'a Job,
    /// By each gang's first task.
    known: FxHashMap<TaskIx, GangState>,
}

impl<'a> GangStates<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, known: FxHashMap::default() }
    }

    /// The state of the task's gang; `None` if it is in none.
    pub fn of(&mut self, task: TaskIx) -> Option<&GangState> {
        let members = self.job.plan.gang(task)?;
        Some(self.known.entry(members[0]).or_insert_with(|| self.job.gang_state(members)))
    }
}

impl Job {
    /// How many of the task's replicas have to start with its gang.
    pub(super) fn quorum(&self, task: TaskIx) -> u32 {
        self.plan.lowered(task).gang_minimum.min(self.tasks[task.at()].unfinished())
    }

    /// Whether fewer of the task's replicas have room, or have succeeded, than its gang needs.
    pub(crate) fn is_short(&self, task: TaskIx) -> bool {
        let state = &self.tasks[task.at()];
        state.presence.allocations + state.record.succeeded < self.plan.lowered(task).gang_minimum
    }

    pub(crate) fn lacks_minimum_for_good(&self, task: TaskIx) -> bool {
        let state = &self.tasks[task.at()];
        state.unfinished() + state.record.succeeded < self.plan.lowered(task).gang_minimum
    }

    /// The members that have work left, each with its quorum.
    pub(crate) fn quorums(&self, members: &[TaskIx]) -> Vec<(TaskIx, u32)> {
        let open = members.iter().filter(|task| !self.tasks[task.at()].is_closed());
        open.map(|task| (*task, self.quorum(*task))).filter(|(_, count)| *count > 0).collect()
    }

    pub(super) fn gang_state(&self, members: &[TaskIx]) -> GangState {
        let presences = || members.iter().map(|task| self.tasks[task.at()].presence);
        if presences().any(|presence| presence.allocations > 0) {
            let is_stopping = presences().any(|presence| presence.stopping > 0);
            return if is_stopping { GangState::NotYet } else { GangState::Running };
        }
        let quorums = self.quorums(members);
        let is_ready = |&(task, count): &(TaskIx, u32)| {
            self.may_start(task) && self.tasks[task.at()].startable() >= count
        };
        if !quorums.is_empty() && quorums.iter().all(is_ready) {
            GangState::Forming(quorums)
        } else {
            GangState::NotYet
        }
    }
}
