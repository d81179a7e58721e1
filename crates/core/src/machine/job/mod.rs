//! One job in memory: its records, and all that is derived from them.
//!
//! Whoever changes a task marks it stale. [`Job::derive`] then carries the change along the
//! dependencies, touching only the tasks that it reaches.

mod awaiting;
mod fan_out;
mod following;
mod instance;
mod invariants;
mod replan;
mod rules;
mod runnable;
mod slots;
mod statuses;
mod task;
mod team;

use std::{collections::BTreeSet, sync::Arc};

use ganger_spec::{Condition, Edge, Role, Span, TaskIx};
use smallvec::{SmallVec, smallvec};

pub use self::instance::SoleAttempt;
pub(super) use self::task::Truth;
use self::{
    awaiting::Awaiting,
    fan_out::FanOut,
    following::Following,
    runnable::Runnable,
    task::{Derived, Task},
};
use crate::{
    AllocationId, Cause, Counts, JobRecord, Parked, ParkedUntil, Plan, Rare, SavedJob, TaskKey,
    TaskRecord, TaskState, TeamMember, Time, Tries, Verdict,
    collections::SmallSet,
    machine::{demand::Booking, lifecycle::LogState},
    plan::TaskPlan,
};

/// One run of a job in memory: its records, and the indexes that are derived from them.
///
/// The records say what has happened, such as how many replicas have succeeded and whether there is
/// a verdict. Which tasks are runnable, skipped or cancelled is never stored. It is derived, in the
/// same way for a live job and for one that is restored, so a crash cannot make the two disagree,
/// and a cancel of 100,000 tasks is one small write.
///
/// The [`Core`](crate::Core) owns the live jobs and hands out only shared references. Views of
/// history [`restore`](Self::restore) a job of their own.
#[derive(Debug)]
pub struct Job {
    pub(crate) record: JobRecord,
    pub(crate) plan: Arc<Plan>,
    pub(crate) awaiting: Rare<Awaiting>,
    pub(crate) tasks: SmallVec<[Task; 1]>,
    /// The allocations in which it has live attempts.
    pub(crate) allocations: SmallSet<AllocationId>,
    pub(crate) hold: Option<Box<crate::Hold>>,
    pub(crate) members: Rare<team::Members>,
    pub(crate) fan_out: Rare<FanOut>,
    pub(crate) log: LogState,
    /// How long all `finally` tasks together may take, queueing included.
    pub(crate) clean_up_allowance: Span,
    /// The freeze that keeps it from starting anything.
    pub(crate) freeze: Option<Arc<crate::Freeze>>,
    /// It has a concurrency key, and neither holds a turn nor has been offered one.
    pub(crate) lacks_turn: bool,
    pub(crate) runnable: Runnable,
    pub(crate) backoffs: Rare<BTreeSet<(Time, TaskIx, u32)>>,
    /// How many tasks are unsettled, by role and by shape.
    unsettled: [u32; 3],
    pub(crate) unsettled_by_shape: SmallVec<[Unsettled; 2]>,
    pub(crate) booking: Booking,
    stale: SmallSet<TaskIx>,
    pub(crate) unsaved_tasks: SmallSet<TaskIx>,
    pub(crate) unsaved_parked: Rare<BTreeSet<(TaskIx, u32)>>,
}

/// How many of the tasks that have one shape are unsettled.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Unsettled {
    pub tasks: u32,
    /// The main tasks among them that are no helpers.
    pub workers: u32,
}

impl Job {
    /// Rebuilds a job from its records. One that has no allocations, as a finished job has not, is
    /// then complete.
    pub fn restore(saved: SavedJob) -> Self {
        let mut job = Self::assemble(saved);
        job.derive();
        job
    }

    /// Leaves every task stale, so that allocations can be attached before anything is derived.
    pub(crate) fn assemble(saved: SavedJob) -> Self {
        let SavedJob { mut record, plan, mut marks, .. } = saved;
        let mut tasks = SmallVec::<[Task; 1]>::with_capacity(plan.task_count());
        tasks.extend(
            plan.tasks()
                .map(|task| Task::untouched(plan.lowered(task).replicas, plan.graph.needs(task))),
        );
        for (task, record) in saved.tasks {
            tasks[task.at()].record = record;
        }
        for (task, pending) in saved.pending {
            tasks[task.at()].pending = pending;
        }
        for (task, state) in plan.tasks().zip(&mut tasks) {
            state.following = Following::new(&plan, task, marks.remove(&task).unwrap_or_default());
            state.has_no_items = plan.has_no_items(task);
        }
        let mut fan_out = Rare::<FanOut>::default();
        if !saved.written.is_empty() {
            fan_out.written = saved.written;
        }
        let mut members = Rare::<team::Members>::default();
        if let Some(team) = plan.team_plan() {
            members.all.resize_with(team.members as usize, TeamMember::default);
        }
        for (id, member) in saved.members {
            members.all[id as usize] = member;
        }
        record.run.counts = Counts::default();
        let stale = plan.tasks().collect();
        let unsettled_by_shape = smallvec![Unsettled::default(); plan.shapes().len()];
        let mut job = Self {
            log: LogState::of_restored(&record.run),
            clean_up_allowance: Span::ZERO,
            record,
            awaiting: Awaiting::new(saved.after).into(),
            tasks,
            allocations: SmallSet::Empty,
            runnable: Runnable::default(),
            backoffs: Rare::default(),
            unsettled: [0; 3],
            hold: saved.hold.map(Box::new),
            members,
            fan_out,
            freeze: None,
            lacks_turn: false,
            unsettled_by_shape,
            booking: Booking::default(),
            stale,
            unsaved_tasks: SmallSet::Empty,
            unsaved_parked: Rare::default(),
            plan,
        };
        for (task, index, parked) in saved.parked {
            job.park(task, index, parked);
        }
        job.unsaved_parked.take();
        job.add_up_clean_up_allowance();
        job
    }

    pub fn record(&self) -> &JobRecord {
        &self.record
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The other jobs that this run waits for, or has waited for.
    pub fn awaited(&self) -> &[crate::Awaited] {
        self.awaiting.all()
    }

    pub(crate) fn set_awaited(&mut self, all: Vec<crate::Awaited>) {
        self.awaiting = Awaiting::new(all).into();
        self.mark_all_stale();
    }

    /// The first of the other jobs that this one still waits for.
    pub(crate) fn first_awaited(&self) -> Option<&crate::Awaited> {
        self.awaiting.first_open()
    }

    pub fn task_record(&self, task: TaskIx) -> &TaskRecord {
        &self.tasks[task.at()].record
    }

    pub fn task_state(&self, task: TaskIx) -> TaskState {
        let state = &self.tasks[task.at()];
        if state.awaits_empty_turn() { self.leftover_state(task) } else { state.state() }
    }

    pub fn task_counts(&self, task: TaskIx) -> Counts {
        self.tasks[task.at()].derived.counts
    }

    pub(crate) fn key(&self, task: TaskIx) -> TaskKey {
        TaskKey { job: self.record.id, run: self.record.run.number, task }
    }

    /// How a replica is called in messages.
    pub(crate) fn label(&self, task: TaskIx, index: u32) -> String {
        let name = self.plan.task_name(task);
        if self.plan.replicas(task) == 1 && index == 0 {
            name.to_string()
        } else {
            format!("{name}[{index}]")
        }
    }

    pub(crate) fn unsettled(&self, role: Role) -> u32 {
        self.unsettled[role as usize]
    }

    /// Gives a task for a change that is derived, or stored elsewhere than in its record.
    pub(crate) fn task_mut(&mut self, task: TaskIx) -> &mut Task {
        self.stale.insert(task);
        &mut self.tasks[task.at()]
    }

    pub(crate) fn task_record_mut(&mut self, task: TaskIx) -> &mut TaskRecord {
        self.unsaved_tasks.insert(task);
        &mut self.task_mut(task).record
    }

    /// Has every task derived again, after a change to the run that bears on all of them.
    pub(crate) fn mark_all_stale(&mut self) {
        self.stale = self.plan.tasks().collect();
    }

    pub(crate) fn park(&mut self, task: TaskIx, index: u32, parked: Parked) {
        self.unpark(task, index);
        self.unsaved_parked.insert((task, index));
        let state = self.task_mut(task);
        state.parked.insert(index, parked);
        match parked.until {
            ParkedUntil::Room => {
                state.due.insert(index);
            }
            ParkedUntil::Time(time) => {
                state.delayed += 1;
                self.backoffs.insert((time, task, index));
            }
            ParkedUntil::Forever
            | ParkedUntil::Restart { .. }
            | ParkedUntil::GivenUp
            | ParkedUntil::Removed => {}
        }
    }

    pub(crate) fn unpark(&mut self, task: TaskIx, index: u32) -> Option<Tries> {
        let state = self.task_mut(task);
        let parked = state.parked.existing_mut()?.remove(&index)?;
        state.due.remove(&index);
        if let ParkedUntil::Time(time) = parked.until {
            state.delayed -= 1;
            self.backoffs.remove(&(time, task, index));
        }
        self.unsaved_parked.insert((task, index));
        Some(parked.tries)
    }

    /// Hands out the next replica: one that is due again, or else a fresh one.
    pub(crate) fn take_replica(&mut self, task: TaskIx) -> Option<(u32, Tries)> {
        if let Some(index) = self.tasks[task.at()].due.first() {
            return Some((index, self.unpark(task, index)?));
        }
        self.unsaved_tasks.insert(task);
        if self.plan.follows(task) {
            return self.take_released(task);
        }
        self.task_mut(task).take_fresh()
    }

    /// Whether the job as a whole has stopped for good starting tasks of this role.
    pub(crate) fn is_over_for(&self, role: Role) -> bool {
        let run = &self.record.run;
        if role == Role::Finally { run.clean_up_cut } else { run.verdict.is_some() }
    }

    /// Whether the task may start replicas, room and parallelism aside.
    pub(crate) fn may_start(&self, task: TaskIx) -> bool {
        let run = &self.record.run;
        let state = &self.tasks[task.at()];
        let role = self.plan.role(task);
        let stage_is_open = match role {
            Role::Finally => run.clean_up_from.is_some(),
            _ if run.not_before.is_some() || self.freeze.is_some() || self.lacks_turn => false,
            _ => !run.suspended && self.first_awaited().is_none(),
        };
        let is_held = role == Role::Main && (self.is_restarting(task) || self.has_met_quota());
        stage_is_open
            && !is_held
            && !self.is_paused()
            && !self.is_over_for(role)
            && !state.is_closed()
            && state.gate.truth() == Truth::Holds
    }

    /// The state of the task's replicas that are neither finished nor in an allocation, with the
    /// cause if they will not run.
    pub fn leftover(&self, task: TaskIx) -> (TaskState, Option<Cause>) {
        let state = self.leftover_state(task);
        let cause = match state {
            TaskState::Pending => None,
            TaskState::Skipped => Some(self.skip_cause(task).unwrap_or(Cause::NotNeeded)),
            _ if self.task_record(task).called_off => Some(Cause::Cancelled),
            _ if self.task_record(task).gang_is_broken => Some(Cause::GangBroken),
            _ => Some(Cause::JobStopped),
        };
        (state, cause)
    }

    /// The reason why a task's state is `Cancelled`.
    pub fn why_cancelled(&self, task: TaskIx) -> Option<Cause> {
        let record = self.task_record(task);
        if record.cancelled == 0 {
            self.leftover(task).1
        } else if self.policy_state().is_satisfied && !record.called_off {
            Some(Cause::NotNeeded)
        } else {
            Some(Cause::Cancelled)
        }
    }

    fn leftover_state(&self, task: TaskIx) -> TaskState {
        let run = &self.record.run;
        let state = &self.tasks[task.at()];
        let role = self.plan.role(task);
        let unneeded = match role {
            Role::Main => {
                run.policy_state.is_satisfied
                    || matches!(run.verdict.as_deref(), Some((_, Cause::JobCannotMeet(_))))
            }
            Role::Sidecar => !matches!(run.verdict.as_deref(), Some((Verdict::Cancelled, _))),
            Role::Finally => !run.ran,
        };
        if state.record.called_off || state.record.gang_is_broken {
            TaskState::Cancelled
        } else if state.is_closed() {
            TaskState::Skipped
        } else if !self.is_over_for(role) {
            TaskState::Pending
        } else if unneeded {
            TaskState::Skipped
        } else {
            TaskState::Cancelled
        }
    }

    /// The first dependency with this truth that makes a difference to the task.
    pub(crate) fn dependency(&self, task: TaskIx, truth: Truth) -> Option<&Edge> {
        let any_of = self.tasks[task.at()].gate.any_of();
        self.plan.graph.needs(task).iter().find(|edge| {
            let found = self.tasks[edge.task.at()].derived.truths[edge.condition as usize];
            found == truth && (!edge.any || any_of == truth)
        })
    }

    pub(crate) fn skip_cause(&self, task: TaskIx) -> Option<Cause> {
        let Some(edge) = self.dependency(task, Truth::Never) else {
            let (_, cause) = self.record.run.verdict.as_deref()?;
            return matches!(cause, Cause::JobCannotMeet(_)).then(|| cause.clone());
        };
        let other = &self.tasks[edge.task.at()];
        let became = if other.record.failed > 0 {
            TaskState::Failed
        } else if other.was_cancelled() || other.record.gang_is_broken {
            TaskState::Cancelled
        } else if other.leaves_work_undone() {
            TaskState::Skipped
        } else {
            TaskState::Succeeded
        };
        Some(Cause::TaskCannotMeet {
            task: self.plan.task_name(edge.task).clone(),
            condition: edge.condition,
            became: became.past_tense().to_owned(),
        })
    }

    /// Brings all that is derived up to date. Returns the tasks that have just settled.
    pub(crate) fn derive(&mut self) -> Vec<TaskIx> {
        let mut newly_settled = Vec::new();
        if self.stale.is_empty() {
            return newly_settled;
        }
        let plan = Arc::clone(&self.plan);
        while let Some(task) = self.stale.pop_first() {
            self.review_replicas(task);
            let new = self.derive_task(task);
            let old = std::mem::replace(&mut self.tasks[task.at()].derived, new);
            self.record.run.counts.replace(old.counts, new.counts);
            if old.runnable != new.runnable {
                self.runnable.set(plan.group(task), self.tasks[task.at()].path, task, new.runnable);
            }
            if old.settled != new.settled {
                self.count_settled(task, new.settled);
                if new.settled {
                    newly_settled.push(task);
                }
            }
            if self.tasks[task.at()].awaits_empty_turn() && self.may_start(task) {
                self.fan_out.empty_and_due.push(task);
            }
            if old.truths == new.truths {
                continue;
            }
            if new.settled {
                self.tell_downstreams(task, 0..plan.replicas(task));
            }
            for edge in plan.graph.dependants(task) {
                let from = old.truths[edge.condition as usize];
                let to = new.truths[edge.condition as usize];
                if from != to {
                    self.task_mut(edge.task).gate.shift(edge.any, from, to);
                }
            }
        }
        newly_settled
    }

    fn derive_task(&self, task: TaskIx) -> Derived {
        let state = &self.tasks[task.at()];
        let may_fail = || self.plan.failure_rules(task).tolerates_all_failures();
        let has_headroom =
            self.parallelism(task).is_none_or(|most| state.presence.allocations < most);
        let ready_minimum = self.plan.lowered(task).ready_minimum;
        Derived {
            truths: Condition::ALL.map(|condition| state.truth(condition, ready_minimum, may_fail)),
            counts: state.counts(self.leftover_state(task)),
            settled: state.is_settled(),
            runnable: has_headroom && state.startable() > 0 && self.may_start(task),
        }
    }

    fn count_settled(&mut self, task: TaskIx, is_settled: bool) {
        let TaskPlan { role, shape, is_helper, .. } = *self.plan.lowered(task);
        let shift =
            |unsettled: &mut u32| if is_settled { *unsettled -= 1 } else { *unsettled += 1 };
        shift(&mut self.unsettled[role as usize]);
        shift(&mut self.unsettled_by_shape[shape.0].tasks);
        if role == Role::Main && !is_helper {
            shift(&mut self.unsettled_by_shape[shape.0].workers);
        }
    }

    pub fn is_replica_cancelled(&self, task: TaskIx, index: u32) -> bool {
        let parked = self.tasks[task.at()].parked.get(&index);
        parked.is_some_and(|parked| parked.until == ParkedUntil::Forever)
    }

    /// What a replica that is in no allocation has come to, given its latest attempt.
    pub fn replica_state(
        &self,
        task: TaskIx,
        index: u32,
        latest: Option<&crate::AttemptRecord>,
    ) -> TaskState {
        use crate::Outcome::{Dismissed, Failed, Succeeded};
        if self.is_replica_skipped(task, index) {
            return TaskState::Skipped;
        }
        let state = &self.tasks[task.at()];
        match state.parked.get(&index).map(|parked| parked.until) {
            Some(ParkedUntil::Forever | ParkedUntil::Removed) => return TaskState::Cancelled,
            Some(ParkedUntil::Room | ParkedUntil::Time(_)) => return self.leftover_state(task),
            Some(ParkedUntil::Restart { .. } | ParkedUntil::GivenUp) | None => {}
        }
        let carried_over = !state.pending.contains(index);
        let current = latest.filter(|latest| carried_over || latest.run == self.record.run.number);
        match current.map(|latest| &latest.outcome) {
            Some(Succeeded | Dismissed) => TaskState::Succeeded,
            Some(Failed(_)) => TaskState::Failed,
            _ if carried_over && self.plan.role(task) == Role::Sidecar => TaskState::Succeeded,
            _ if carried_over => TaskState::Cancelled,
            _ => self.leftover_state(task),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A server may hold a hundred thousand waiting jobs, so a rare field belongs in a box.
    /// A job has its first task within it.
    #[test]
    fn a_job_and_its_tasks_stay_small() {
        let sizes = [size_of::<Job>(), size_of::<Task>()];
        assert!(sizes[0] <= 1120 && sizes[1] <= 320, "{sizes:?}");
    }
}
