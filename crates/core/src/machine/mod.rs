//! The state machine itself: what it holds, how it is restored, and what a step puts out.
//!
//! `job` is one job in memory. `lifecycle` decides which attempts a job wants and what follows each
//! event. `demand` tells the scheduler what that takes, and carries out its decisions.

mod demand;
mod invariants;
mod job;
mod lifecycle;
mod names;
mod packing;
mod timers;

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{JobId, Name, TaskIx};
use rustc_hash::FxHashMap;

pub use self::{
    demand::{Holders, Holding},
    job::{Job, SoleAttempt},
    lifecycle::{
        Amendment, BindingLimit, Command, Denial, FoundAttempt, FoundState, MemberCall, NewJob,
        Part, Refusal, Remains, Rerun, RerunPlanner, ResizeError, Subset, Update, UpdateError,
    },
};
use crate::{
    Allocation, AllocationId, AttemptId, Change, Counters, Effect, Event, EventKind, JobRecord,
    ReleaseState, SavedState, Time,
    collections::{Changed, WorkList},
    machine::{
        demand::{Durations, Loans, NodeRequests},
        timers::{Owner, Timers},
    },
    records::Presence,
    scheduler::{Cluster, Scheduler},
};

/// All live jobs, queues and nodes, as a state machine with no IO and no clock.
///
/// A driver repeats one cycle:
///
/// 1. Pass in whatever has gathered, each with the time: requests such as [`submit`](Self::submit)
///    and [`command`](Self::command), and the engine's [`report`](Self::report)s. A request is
///    accepted or refused at once.
/// 2. Call [`step`](Self::step), which acts on deadlines, schedules, and returns an [`Output`].
/// 3. Commit the output's changes. Only then carry out the effects and answer the callers.
/// 4. Wait for more input, or until [`next_deadline`](Self::next_deadline).
///
/// The core's memory runs ahead of the store between the first of those and the commit. If the
/// commit fails, the driver drops the core and calls [`restore`](Self::restore), exactly as after a
/// crash.
///
/// The same inputs always give the same output. A step costs what changed rather than what is held,
/// and a job that has ended leaves memory with the step that stores its end.
#[derive(Debug, Default)]
pub struct Core {
    pub(crate) now: Time,
    pub(crate) dates: crate::Dates,
    pub(crate) counters: Counters,

    /// Live jobs, and those that have ended since the last step.
    pub(crate) jobs: FxHashMap<JobId, Box<Job>>,
    pub(crate) names: names::NameIndex,
    /// Owner, `supersede` key and id of the jobs that a newer one would cancel.
    pub(crate) supersedable: BTreeSet<(Name, String, JobId)>,
    /// Who waits for whom.
    pub(crate) awaited: BTreeSet<lifecycle::Wait>,
    pub(crate) lines: lifecycle::Lines,
    /// Owner and id of the jobs that run another's `notify`.
    pub(crate) notifications: BTreeSet<(Name, JobId)>,
    pub(crate) loans: Loans,
    pub(crate) allocations: FxHashMap<AllocationId, Box<Allocation>>,
    pub(crate) attempts: FxHashMap<AttemptId, AllocationId>,
    /// The clean ends of the attempts whose items the engine has been asked for.
    pub(crate) awaiting_items: FxHashMap<AttemptId, crate::Ending>,

    /// The jobs that have a hold, and those of them that may be able to start something in it.
    pub(crate) holders: BTreeSet<JobId>,
    pub(crate) holders_to_serve: BTreeSet<JobId>,
    /// The jobs that are fitted to the cluster again at any change to a node.
    pub(crate) minding_nodes: BTreeSet<JobId>,
    /// The jobs that pause because an orchestrator found no node for them.
    pub(crate) turned_down: BTreeSet<JobId>,
    pub(crate) node_requests: NodeRequests,

    pub(crate) scheduler: Scheduler,
    /// The eviction that the engine was last asked about, until it answers.
    pub(crate) asked_eviction: Option<std::sync::Arc<crate::EvictionRequest>>,
    pub(crate) durations: Durations,
    pub(crate) ledger: lifecycle::Ledger,
    /// The latest that has been heard of each live attempt's GPUs. It is not stored.
    pub(crate) gpu_usage: FxHashMap<AttemptId, crate::GpuUsage>,
    pub(crate) timers: Timers,
    pub(crate) freeze: Option<std::sync::Arc<crate::Freeze>>,

    /// Jobs whose lifecycle has yet to catch up with a change.
    pub(crate) unsettled: WorkList<JobId>,
    pub(crate) unsaved_jobs: Changed<JobId>,
    pub(crate) unsaved_allocations: Changed<AllocationId>,
    pub(crate) saved_counters: Counters,
    actor: Option<Name>,
    packing: packing::Packing,
    pub(crate) output: Output,
}

/// What one step has caused. The changes must be durable before any of the effects is carried out.
#[derive(Debug, Default)]
pub struct Output {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
}

/// How much the core holds. With no live job, all of it is zero but for abandoned allocations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Footprint {
    pub jobs: usize,
    pub allocations: usize,
    pub timers: usize,
    pub index_entries: usize,
}

impl Core {
    /// Rebuilds a core from the store. Nothing is started, and nothing is declared lost, until the
    /// engine has reported again.
    pub fn restore(now: Time, saved: SavedState) -> Self {
        let mut core = Self {
            now,
            counters: saved.counters,
            saved_counters: saved.counters,
            dates: saved.dates,
            freeze: saved.freeze.map(Into::into),
            ..Self::default()
        };
        core.scheduler.restore_usage(saved.usage);
        for queue in saved.queues {
            core.scheduler.restore_queue(queue);
        }
        for (name, cordon) in saved.nodes {
            core.scheduler.set_cordon(&name, Some(cordon), now);
        }
        for (key, estimate) in saved.estimates {
            core.durations.restore(key, estimate);
        }
        let mut jobs: BTreeMap<_, _> =
            saved.jobs.into_iter().map(|job| (job.record.id, Job::assemble(job))).collect();
        let ids: Vec<_> = saved.allocations.iter().map(|allocation| allocation.id).collect();
        for allocation in saved.allocations {
            let presence = allocation.presence();
            if let Some(job) = jobs.get_mut(&allocation.job)
                && presence.allocations > 0
            {
                job.task_mut(allocation.task).presence.replace(Presence::default(), presence);
                job.allocations.insert(allocation.id);
                job.task_mut(allocation.task).slots.take(allocation.slot);
            }
            core.attempts
                .extend(allocation.attempts.iter().map(|attempt| (attempt.id, allocation.id)));
            core.allocations.insert(allocation.id, Box::new(allocation));
        }
        for (id, job) in jobs {
            core.admit(job);
            core.pack_plan(id);
        }
        for id in ids {
            core.scheduler.occupy(id, core.lease_for(&core.allocations[&id]), now);
        }
        core.settle();
        core.time_all_nodes();
        core.output.effects.push(Effect::Resync);
        for JobRecord { id, run, .. } in core.jobs.values().map(|job| &job.record) {
            if let Some(ReleaseState::ReleasingUntil(_)) = run.release {
                core.output.effects.push(Effect::Release { job: *id, run: run.number });
            }
        }
        core.output.effects.extend(core.jobs.values().filter_map(|job| job.resize_effect()));
        core
    }

    /// Acts on deadlines, starts what fits, and hands over all that the inputs so far caused.
    pub fn step(&mut self, now: Time) -> Output {
        self.now = now;
        self.settle();
        while let Some(owner) = self.timers.pop_due(now) {
            match owner {
                Owner::Node(node) => self.node_deadline_passed(&node),
                Owner::Allocation(allocation) => self.allocation_deadline_passed(allocation),
                Owner::Job(job) => self.job_deadline_passed(job),
            }
            self.settle();
        }
        self.schedule();
        self.ask_for_nodes();
        self.finish_drains();
        // A hold takes its room back only after its attempts have gone, and by then their node may
        // have been removed. Without a timer, the hold would wait for that node for ever.
        for node in self.scheduler.take_unheard_of_nodes() {
            self.time_node(&node);
        }
        self.save();
        self.pack_new_plans();
        std::mem::take(&mut self.output)
    }

    /// When to step again if no input comes first. Stepping early is harmless.
    pub fn next_deadline(&self) -> Option<Time> {
        let deadlines =
            [self.scheduler.next_pass(self.now), self.timers.next(), self.node_requests.due()];
        deadlines.into_iter().flatten().min()
    }

    /// Says whose requests come next, so that their events can name the user.
    pub fn set_actor(&mut self, actor: Option<Name>) {
        self.actor = actor;
    }

    /// Takes the next id. Services and stored jobs share their ids with jobs, so an id means one
    /// thing.
    pub fn reserve_id(&mut self) -> JobId {
        self.counters.job.0 += 1;
        self.counters.job
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id).map(Box::as_ref)
    }

    /// The jobs in memory that have this name, oldest first.
    pub fn jobs_named(
        &self,
        namespace: &Name,
        name: &Name,
    ) -> impl DoubleEndedIterator<Item = &Job> {
        let candidates = self.names.candidates(namespace, name).filter_map(|id| self.job(id));
        candidates.filter(move |job| job.record.namespace == *namespace && job.record.name == *name)
    }

    pub fn allocations_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Allocation> {
        job.allocations.iter().map(|allocation| &*self.allocations[allocation])
    }

    pub fn live_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().map(Box::as_ref)
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    pub fn footprint(&self) -> Footprint {
        Footprint {
            jobs: self.jobs.len(),
            allocations: self.allocations.len(),
            timers: self.timers.len(),
            index_entries: self.names.len()
                + self.supersedable.len()
                + self.awaited.len()
                + self.lines.len()
                + self.notifications.len()
                + self.awaiting_items.len()
                + self.loans.len()
                + self.gpu_usage.len()
                + self.holders.len()
                + self.minding_nodes.len()
                + self.turned_down.len()
                + self.scheduler.index_entries(),
        }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.scheduler.cluster()
    }

    /// Every change to a job goes through here, so that none is left unsettled or unsaved.
    pub(crate) fn job_mut(&mut self, id: JobId) -> &mut Job {
        self.unsettled.insert(id);
        self.unsaved_jobs.insert(id);
        self.jobs.get_mut(&id).expect("a live job")
    }

    /// Every change to an allocation goes through here, which keeps its task, its room and its
    /// timer consistent with it. An allocation that is left empty is freed.
    pub(crate) fn change_allocation<T>(
        &mut self,
        id: AllocationId,
        change: impl FnOnce(&mut Allocation) -> T,
    ) -> T {
        let allocation = &mut **self.allocations.get_mut(&id).expect("an occupied allocation");
        let before = allocation.presence();
        let result = change(allocation);
        let after = allocation.presence();
        let Allocation { job, task, slot, .. } = *allocation;
        // Silence from a node that cannot be reached says nothing about its attempts.
        let is_reachable = self.scheduler.cluster().is_reachable(&allocation.spot.node);
        let deadline = if is_reachable { allocation.deadline() } else { None };
        self.timers.set(Owner::Allocation(id), deadline);
        if allocation.attempts.is_empty() {
            self.scheduler.release(id, self.now);
            self.allocations.remove(&id);
        } else {
            self.scheduler.set_occupancy(id, allocation.occupancy(), self.now);
        }
        self.unsaved_allocations.insert(id);
        if before != after {
            let job = self.job_mut(job);
            job.task_mut(task).presence.replace(before, after);
            if after.allocations > before.allocations {
                job.allocations.insert(id);
            } else if after.allocations < before.allocations {
                job.allocations.remove(&id);
                job.task_mut(task).slots.give_back(slot);
            }
        }
        result
    }

    pub(crate) fn emit(&mut self, id: JobId, task: Option<TaskIx>, what: EventKind) {
        let job = &self.jobs[&id];
        debug_assert!(EventKind::KINDS.contains(&what.kind()));
        self.counters.event += 1;
        self.output.changes.push(Change::Event(Event {
            seq: self.counters.event,
            at: self.now,
            job: id,
            job_name: job.record.name.clone(),
            task: task.map(|task| job.plan.task_name(task).clone()),
            by: if what.is_requested() { self.actor.clone() } else { None },
            what,
        }));
    }

    fn save(&mut self) {
        let changes = &mut self.output.changes;
        for id in self.unsaved_allocations.take() {
            changes.push(Change::Allocation(id, self.allocations.get(&id).cloned()));
        }
        for id in self.unsaved_jobs.take() {
            let job = self.jobs.get_mut(&id).expect("an unsaved job is in memory");
            while let Some(task) = job.unsaved_tasks.pop_first() {
                changes.push(Change::Task(job.key(task), job.task_record(task).clone()));
                job.save_marks(task, changes);
            }
            for (task, index) in job.unsaved_parked.take().unwrap_or_default() {
                let parked = job.tasks[task.at()].parked.get(&index).copied();
                changes.push(Change::Parked(job.key(task), index, parked));
            }
            let members =
                job.members.existing_mut().map(|members| std::mem::take(&mut members.unsaved));
            for member in members.unwrap_or_default() {
                let key = job.key(job.plan.team().expect("a team"));
                changes.push(Change::TeamMember(
                    key,
                    member,
                    job.members.all[member as usize].clone(),
                ));
            }
            let record = Box::new(job.record.clone());
            if record.run.ended.is_some() {
                if let Some(entry) = job.supersede_entry() {
                    self.supersedable.remove(&entry);
                }
                if let Some(entry) = record.notification_entry() {
                    self.notifications.remove(&entry);
                }
                self.names.remove(&record);
                self.minding_nodes.remove(&id);
                self.scheduler.close_account(id);
                self.jobs.remove(&id);
            }
            changes.push(Change::Job(record));
        }
        self.durations.save(changes);
        self.scheduler.save_usage(changes);
        self.ledger.save(changes);
        if self.saved_counters != self.counters {
            self.saved_counters = self.counters;
            changes.push(Change::Counters(self.counters));
        }
    }
}
