//! One job in memory: its records, and all that is derived from them.
//!
//! Whoever changes a task marks it stale. [`Job::derive`] then carries the change along the
//! dependencies, touching only the tasks that it reaches.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ganger_spec::{Condition, Edge, Role, Span, TaskIx};

use crate::{
    AllocationId, Cause, Counts, JobRecord, Parked, ParkedUntil, PendingReplicas, Plan, SavedJob,
    TaskKey, TaskRecord, TaskState, Time, Tries, Verdict,
    awaiting::Awaiting,
    lifecycle::LogState,
    plan::ShapeIx,
    scheduler::Booking,
    task::{Derived, Gate, Task, Truth},
};

#[derive(Debug)]
pub struct Job {
    pub(crate) record: JobRecord,
    pub(crate) plan: Arc<Plan>,
    pub(crate) awaiting: Awaiting,
    pub(crate) tasks: Vec<Task>,
    /// The allocations in which it has live attempts.
    pub(crate) allocations: BTreeSet<AllocationId>,
    pub(crate) hold: Option<crate::Hold>,
    pub(crate) seats: crate::team::Seats,
    pub(crate) log: LogState,
    /// How long all `finally` tasks together may take, queueing included.
    pub(crate) clean_up_allowance: Span,
    /// The freeze that keeps it from starting anything.
    pub(crate) freeze: Option<Arc<crate::Freeze>>,
    /// Tasks that lack only room, by [`Plan::group`], the longest path first.
    pub(crate) runnable: BTreeMap<Option<ShapeIx>, BTreeSet<(Reverse<Span>, TaskIx)>>,
    pub(crate) backoffs: BTreeSet<(Time, TaskIx, u32)>,
    /// Unsettled tasks by role and by shape; steps are the main ones that are no servers.
    unsettled: [u32; 3],
    pub(crate) unsettled_by_shape: Vec<u32>,
    pub(crate) unsettled_steps: Vec<u32>,
    pub(crate) booking: Booking,
    stale: BTreeSet<TaskIx>,
    pub(crate) unsaved_tasks: BTreeSet<TaskIx>,
    pub(crate) unsaved_parked: BTreeSet<(TaskIx, u32)>,
}

impl Job {
    /// Rebuilds a job from its records. One that has no allocations, as a finished job has not, is
    /// then complete.
    pub fn restore(snapshot: SavedJob) -> Self {
        let mut job = Self::assemble(snapshot);
        job.derive();
        job
    }

    /// Leaves every task stale, so that allocations can be attached before anything is derived.
    pub(crate) fn assemble(snapshot: SavedJob) -> Self {
        let SavedJob { mut record, plan, .. } = snapshot;
        let fresh = |task| {
            let replicas = plan.task(task).replica_count() as u32;
            Task {
                record: TaskRecord { replicas, ..TaskRecord::default() },
                todo: PendingReplicas::all(replicas),
                gate: Gate::new(plan.graph.needs(task)),
                derived: Derived { settled: true, ..Derived::default() },
                ..Task::default()
            }
        };
        let mut tasks: Vec<_> = plan.tasks().map(fresh).collect();
        snapshot.tasks.into_iter().for_each(|(task, record)| tasks[task.at()].record = record);
        snapshot.todos.into_iter().for_each(|(task, todo)| tasks[task.at()].todo = todo);
        let mut seats = crate::team::Seats::default();
        seats.all.resize(
            plan.team().map_or(0, |task| plan.task(task).members() as usize),
            <_>::default(),
        );
        snapshot.seats.into_iter().for_each(|(member, seat)| seats.all[member as usize] = seat);
        record.run.counts = Counts::default();
        let stale = plan.tasks().collect();
        let unsettled_steps = vec![0; plan.shapes().len()];
        let mut job = Self {
            log: LogState::of_restored(&record.run),
            clean_up_allowance: Span::ZERO,
            record,
            awaiting: Awaiting::new(snapshot.after),
            tasks,
            allocations: BTreeSet::new(),
            runnable: BTreeMap::new(),
            backoffs: BTreeSet::new(),
            unsettled: [0; 3],
            hold: snapshot.hold,
            seats,
            freeze: None,
            unsettled_by_shape: unsettled_steps.clone(),
            unsettled_steps,
            booking: Booking::default(),
            stale,
            unsaved_tasks: BTreeSet::new(),
            unsaved_parked: BTreeSet::new(),
            plan,
        };
        for (task, index, parked) in snapshot.parked {
            job.park(task, index, parked);
        }
        job.unsaved_parked.clear();
        job.add_up_clean_up_allowance();
        job
    }

    pub fn record(&self) -> &JobRecord {
        &self.record
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The first of the other jobs that this one still waits for.
    pub(crate) fn first_awaited(&self) -> Option<&crate::Awaited> {
        self.awaiting.first_open()
    }

    pub fn task_record(&self, task: TaskIx) -> &TaskRecord {
        &self.tasks[task.at()].record
    }

    pub fn task_state(&self, task: TaskIx) -> TaskState {
        self.tasks[task.at()].state()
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
        if self.task_record(task).replicas == 1 {
            name.to_string()
        } else {
            format!("{name}[{index}]")
        }
    }

    pub(crate) fn unsettled(&self, role: Role) -> u32 {
        self.unsettled[role as usize]
    }

    /// For changes that are derived or kept elsewhere.
    pub(crate) fn task_mut(&mut self, task: TaskIx) -> &mut Task {
        self.stale.insert(task);
        &mut self.tasks[task.at()]
    }

    pub(crate) fn task_record_mut(&mut self, task: TaskIx) -> &mut TaskRecord {
        self.unsaved_tasks.insert(task);
        &mut self.task_mut(task).record
    }

    /// After a change to the run that bears on every task.
    pub(crate) fn mark_all_stale(&mut self) {
        self.stale = self.plan.tasks().collect();
    }

    pub(crate) fn park(&mut self, task: TaskIx, index: u32, parked: Parked) {
        self.unpark(task, index);
        self.unsaved_parked.insert((task, index));
        let state = self.task_mut(task);
        state.parked.insert(index, parked);
        match parked.until {
            ParkedUntil::Room => drop(state.due.insert(index)),
            ParkedUntil::Time(time) => {
                state.delayed += 1;
                self.backoffs.insert((time, task, index));
            }
            ParkedUntil::Forever | ParkedUntil::Restart { .. } => {}
        }
    }

    pub(crate) fn unpark(&mut self, task: TaskIx, index: u32) -> Option<Tries> {
        let state = self.task_mut(task);
        let parked = state.parked.remove(&index)?;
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
        if let Some(&index) = self.tasks[task.at()].due.first() {
            return Some((index, self.unpark(task, index)?));
        }
        self.unsaved_tasks.insert(task);
        self.task_mut(task).take_fresh()
    }

    /// Whether the job as a whole has stopped for good starting tasks of this role.
    pub(crate) fn is_over_for(&self, role: Role) -> bool {
        let run = &self.record.run;
        if role == Role::Finally { run.clean_up_cut } else { run.verdict.is_some() }
    }

    /// Whether the task may start replicas, room and parallelism aside.
    pub(crate) fn may_start(&self, task: TaskIx) -> bool {
        let (run, state, role) =
            (&self.record.run, &self.tasks[task.at()], self.plan.task(task).role());
        let stage_is_open = match role {
            Role::Finally => run.clean_up_from.is_some(),
            _ if run.not_before.is_some() || self.freeze.is_some() => false,
            _ => !run.suspended && self.first_awaited().is_none(),
        };
        let is_held =
            role == Role::Main && (self.is_restarting(task) || self.met_rule_waits().is_some());
        stage_is_open
            && !is_held
            && !self.is_paused()
            && !self.is_over_for(role)
            && !state.is_closed()
            && state.gate.truth() == Truth::Holds
    }

    /// The state of the task's replicas that are neither finished nor in an allocation, with the cause
    /// if they will not run.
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

    /// For a task whose state is `Cancelled`.
    pub fn why_cancelled(&self, task: TaskIx) -> Option<Cause> {
        let record = self.task_record(task);
        if record.cancelled == 0 {
            self.leftover(task).1
        } else if self.steering().is_satisfied && !record.called_off {
            Some(Cause::NotNeeded)
        } else {
            Some(Cause::Cancelled)
        }
    }

    fn leftover_state(&self, task: TaskIx) -> TaskState {
        let (run, state, role) =
            (&self.record.run, &self.tasks[task.at()], self.plan.task(task).role());
        let unneeded = match role {
            Role::Main => {
                run.steering.is_satisfied
                    || matches!(run.verdict, Some((_, Cause::JobCannotMeet(_))))
            }
            Role::Sidecar => !matches!(run.verdict, Some((Verdict::Cancelled, _))),
            Role::Finally => !run.ran,
        };
        match () {
            () if state.record.called_off => TaskState::Cancelled,
            () if state.record.gang_is_broken => TaskState::Cancelled,
            () if state.is_closed() => TaskState::Skipped,
            () if !self.is_over_for(role) => TaskState::Pending,
            () if unneeded => TaskState::Skipped,
            () => TaskState::Cancelled,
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
            let (_, cause) = self.record.run.verdict.as_ref()?;
            return matches!(cause, Cause::JobCannotMeet(_)).then(|| cause.clone());
        };
        let other = &self.tasks[edge.task.at()];
        let became = match () {
            () if other.record.failed > 0 => TaskState::Failed,
            () if other.was_cancelled() || other.record.gang_is_broken => TaskState::Cancelled,
            () if other.is_closed() && other.waiting() > 0 => TaskState::Skipped,
            () => TaskState::Succeeded,
        };
        Some(Cause::TaskCannotMeet {
            task: self.plan.task_name(edge.task).clone(),
            condition: edge.condition,
            became: became.past_tense().to_owned(),
        })
    }

    /// Brings all that is derived up to date. Returns the tasks that have just settled.
    pub(crate) fn derive(&mut self) -> Vec<TaskIx> {
        let plan = Arc::clone(&self.plan);
        let mut newly_settled = Vec::new();
        while let Some(task) = self.stale.pop_first() {
            let (spec, state) = (plan.task(task), &self.tasks[task.at()]);
            let has_headroom =
                self.parallelism(task).is_none_or(|most| state.presence.allocations < most);
            let new = Derived {
                truths: Condition::ALL.map(|condition| state.truth(condition, spec)),
                counts: state.counts(self.leftover_state(task)),
                settled: state.is_settled(),
                runnable: has_headroom && state.startable() > 0 && self.may_start(task),
            };
            let old = std::mem::replace(&mut self.tasks[task.at()].derived, new);
            self.record.run.counts.replace(old.counts, new.counts);
            if old.runnable != new.runnable {
                self.list_runnable(task, new.runnable);
            }
            if old.settled != new.settled {
                let change = if new.settled { -1 } else { 1 };
                let shift = |count: &mut u32| *count = count.strict_add_signed(change);
                shift(&mut self.unsettled[spec.role() as usize]);
                shift(&mut self.unsettled_by_shape[plan.shape(task).0]);
                if spec.role() == Role::Main && !plan.is_helper(task) {
                    shift(&mut self.unsettled_steps[plan.shape(task).0]);
                }
                newly_settled.extend(new.settled.then_some(task));
            }
            for edge in if old.truths == new.truths { &[] } else { plan.graph.dependants(task) } {
                let [from, to] = [old, new].map(|derived| derived.truths[edge.condition as usize]);
                if from != to {
                    self.task_mut(edge.task).gate.shift(edge.any, from, to);
                }
            }
        }
        newly_settled
    }

    fn list_runnable(&mut self, task: TaskIx, runnable: bool) {
        let group = self.plan.group(task);
        let (task, tasks) =
            ((Reverse(self.tasks[task.at()].path), task), self.runnable.entry(group).or_default());
        if runnable {
            tasks.insert(task);
        } else if tasks.remove(&task) && tasks.is_empty() {
            self.runnable.remove(&group);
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
        let state = &self.tasks[task.at()];
        match state.parked.get(&index).map(|parked| parked.until) {
            Some(ParkedUntil::Forever) => return TaskState::Cancelled,
            Some(ParkedUntil::Room | ParkedUntil::Time(_)) => return self.leftover_state(task),
            Some(ParkedUntil::Restart { .. }) | None => {}
        }
        let carried_over = !state.todo.contains(index);
        let current = latest.filter(|latest| carried_over || latest.run == self.record.run.number);
        match current.map(|latest| &latest.outcome) {
            Some(Succeeded | Dismissed) => TaskState::Succeeded,
            Some(Failed(_)) => TaskState::Failed,
            _ if carried_over && self.plan.task(task).sidecar => TaskState::Succeeded,
            _ if carried_over => TaskState::Cancelled,
            _ => self.leftover_state(task),
        }
    }
}
