//! Starting and stopping attempts.

use std::sync::Arc;

use ganger_spec::{JobId, Span, TaskIx};
use smallvec::SmallVec;

use crate::{
    Allocation, AllocationId, Attempt, AttemptId, Core, Effect, EventKind, ReleaseState, Start,
    Stop, StopCause, Tries,
    records::{Recall, Spot},
};

impl Core {
    /// Opens an allocation for the task's next replica, in room that the scheduler has found.
    pub(crate) fn launch(
        &mut self,
        id: JobId,
        task: TaskIx,
        spot: Spot,
        helper_spot: Option<usize>,
    ) {
        let now = self.now;
        let is_shared = self.cluster().is_shared(&spot.node);
        if let Some(snapshot) = &self.jobs[&id].record.snapshot {
            self.scheduler.note_snapshot(&spot.node, snapshot);
        }

        let job = self.job_mut(id);
        let run = &mut job.record.run;
        if is_shared {
            run.release = Some(ReleaseState::Held);
        }
        // A job that is pending stays so until its gang is bound.
        let is_pending = run.started.is_none() || run.is_requeued;
        run.started.get_or_insert(now);
        if job.plan.suspend_resets_timeout {
            run.timed_from.get_or_insert(now);
        }
        let record = job.task_record_mut(task);
        let is_first = record.started.is_none();
        let replicas = record.replicas;
        record.started.get_or_insert(now);

        let allocation_id = AllocationId(self.counters.attempt.0 + 1);
        let allocation =
            Allocation { helper_spot, ..self.new_allocation(allocation_id, id, task, spot) };
        self.occupy(allocation);
        if is_first {
            self.emit(id, Some(task), EventKind::TaskStarted { replicas });
        }
        self.add_attempts(allocation_id, 1);
        let awaits_gang = self.allocations[&allocation_id].attempts[0].awaits_gang.is_some();
        self.job_mut(id).record.run.is_requeued = is_pending && awaits_gang;
    }

    /// An allocation with no attempt yet, in the task's lowest free slot.
    pub(super) fn new_allocation(
        &mut self,
        id: AllocationId,
        job: JobId,
        task: TaskIx,
        spot: Spot,
    ) -> Allocation {
        let slot = self.job_mut(job).task_mut(task).slots.take_lowest();
        let owner = &self.jobs[&job];
        Allocation {
            id,
            job,
            task,
            incarnation: self.cluster().incarnation(&spot.node),
            spot,
            helper_spot: None,
            stop: owner.stop_of(task),
            timeout: owner.task_timeout(task),
            opened: self.now,
            slot,
            restarts: owner.policy_state().restarts,
            limit: owner.limit(task),
            typical: owner.tasks[task.at()].typical,
            closed: false,
            attempts: SmallVec::new(),
        }
    }

    /// Enters a new allocation, and has the scheduler count its room.
    pub(super) fn occupy(&mut self, allocation: Allocation) {
        self.scheduler.occupy(allocation.id, self.lease_for(&allocation), self.now);
        self.allocations.insert(allocation.id, Box::new(allocation));
    }

    /// Commits the task's next replicas to the allocation. There must be that many.
    pub(crate) fn add_attempts(&mut self, allocation: AllocationId, count: u32) {
        let Allocation { job, task, .. } = *self.allocations[&allocation];
        let mut added = SmallVec::<[_; 1]>::new();
        for _ in 0..count {
            let memory = self.granted_memory(&self.allocations[&allocation]);
            let (index, tries) = self.job_mut(job).take_replica(task).expect("a startable replica");
            let tries = Tries { memory, ..tries };
            self.counters.attempt.0 += 1;
            let id = self.counters.attempt;
            let awaits_gang = self.wait_for_gang(&self.allocations[&allocation]).map(Box::new);
            let attempt = Attempt { awaits_gang, ..Attempt::new(id, index, tries) };
            self.attempts.insert(id, allocation);
            self.output.effects.push(self.order(&self.allocations[&allocation], &attempt));
            added.push(attempt);
        }
        self.change_allocation(allocation, |allocation| allocation.attempts.extend(added));
    }

    /// What the engine should be doing about an attempt. Sending it again is harmless, which is
    /// all that recovery takes.
    pub(super) fn order(&self, allocation: &Allocation, attempt: &Attempt) -> Effect {
        match attempt.recall {
            _ if attempt.written_off.is_some() => {
                Effect::Stop(attempt.id, Stop { grace: Span::ZERO, ..allocation.stop })
            }
            Some(Recall::Stop { grace, .. }) => {
                Effect::Stop(attempt.id, Stop { grace, ..allocation.stop })
            }
            Some(Recall::UnlessStarted) => Effect::Withdraw(attempt.id),
            None => {
                let job = &self.jobs[&allocation.job];
                let verdict = job.record.run.verdict.as_deref().map(|(verdict, _)| *verdict);
                let (cpu, memory) = job.stated_size(allocation.task, &allocation.spot.amounts);
                Effect::Start(Start {
                    attempt: attempt.id,
                    allocation: allocation.id,
                    node: allocation.spot.node.clone(),
                    incarnation: allocation.incarnation,
                    job: allocation.job,
                    plan: Arc::clone(&job.plan),
                    task: allocation.task,
                    index: attempt.index,
                    replicas: job.plan.replicas(allocation.task),
                    number: attempt.number(),
                    restarts: allocation.restarts,
                    slot: allocation.slot,
                    devices: self.cluster().device_ids(&allocation.spot),
                    cpu,
                    memory: attempt.tries.memory.unwrap_or(memory),
                    is_limited_to_memory: attempt.tries.memory.is_some(),
                    node_cpu: self.cluster().cpu(&allocation.spot.node),
                    has_started: attempt.started.is_some(),
                    verdict,
                    spent: job.spent_so_far(allocation.task, attempt.tries),
                    timeout: allocation.timeout,
                    placing: self.placing(allocation, attempt),
                })
            }
        }
    }

    /// Stops the job's attempts that `which` picks by task and index. `grace` shortens theirs.
    pub(crate) fn stop_attempts(
        &mut self,
        job: JobId,
        cause: StopCause,
        grace: Option<Span>,
        which: impl Fn(TaskIx, u32) -> bool,
    ) {
        for &allocation in self.jobs[&job].allocations.clone().iter() {
            self.stop_in_allocation(allocation, cause, grace, |allocation, attempt| {
                which(allocation.task, attempt.index)
            });
        }
    }

    pub(crate) fn stop_in_allocation(
        &mut self,
        allocation: AllocationId,
        cause: StopCause,
        grace: Option<Span>,
        which: impl Fn(&Allocation, &Attempt) -> bool,
    ) {
        let now = self.now;
        self.recall(allocation, |allocation, attempt| {
            let grace = grace.unwrap_or(allocation.stop.grace);
            if !which(allocation, attempt) {
                return None;
            }
            Some(match attempt.recall {
                Some(Recall::Stop { cause: earlier, grace: given, asked }) if given <= grace => {
                    Recall::Stop { cause: cause.after(earlier), grace: given, asked }
                }
                Some(Recall::Stop { cause: earlier, .. }) => {
                    Recall::Stop { cause: cause.after(earlier), grace, asked: now }
                }
                _ => Recall::Stop { cause, grace, asked: now },
            })
        });
    }

    /// Takes back the allocation's starts that are still ahead of their turn.
    pub(super) fn take_back(&mut self, allocation: AllocationId) {
        self.recall(allocation, |allocation, attempt| {
            let is_ahead = allocation.attempts[0].id != attempt.id && attempt.started.is_none();
            (is_ahead && attempt.recall.is_none()).then_some(Recall::UnlessStarted)
        });
    }

    /// Takes back all of the allocation's starts that have not been seen to begin, and adds no more.
    pub(super) fn close_allocation(&mut self, id: AllocationId) {
        self.change_allocation(id, |allocation| allocation.closed = true);
        let is_unstarted =
            |attempt: &Attempt| attempt.started.is_none() && attempt.recall.is_none();
        // An orchestrator's engine withdraws nothing that it has been given.
        if self.jobs[&self.allocations[&id].job].record.run.release.is_some() {
            self.stop_in_allocation(id, StopCause::Displaced, None, |_, attempt| {
                is_unstarted(attempt)
            });
        } else {
            self.recall(id, |_, attempt| is_unstarted(attempt).then_some(Recall::UnlessStarted));
        }
    }

    fn recall(&mut self, id: AllocationId, how: impl Fn(&Allocation, &Attempt) -> Option<Recall>) {
        let allocation = &*self.allocations[&id];
        let changed = |attempt: &Attempt| {
            Some((attempt.id, how(allocation, attempt).filter(|new| Some(*new) != attempt.recall)?))
        };
        // The last attempt is recalled first, or stopping one would let the next begin.
        let recalls: Vec<(AttemptId, Recall)> =
            allocation.live().rev().filter_map(changed).collect();
        for (attempt, recall) in recalls {
            let attempt = self.change_allocation(id, |allocation| {
                allocation.closed = true;
                allocation.attempt_mut(attempt).recall = Some(recall);
                allocation.attempt_mut(attempt).clone()
            });
            self.output.effects.push(self.order(&self.allocations[&id], &attempt));
        }
    }

    pub(crate) fn allocation_deadline_passed(&mut self, id: AllocationId) {
        let now = self.now;
        let allocation = &*self.allocations[&id];
        let due = |deadline: Option<_>| deadline.is_some_and(|deadline| deadline <= now);
        let silent = allocation.live().filter(|attempt| due(attempt.abandon_at()));
        let silent: Vec<_> = silent.map(|attempt| attempt.id).collect();
        if due(allocation.take_back_at()) {
            let Allocation { job, task, .. } = *allocation;
            self.job_mut(job).task_mut(task).pace.streak = 0;
            self.take_back(id);
        }
        let overdue = |allocation: &Allocation, attempt: &Attempt| {
            due(attempt.times_out_at(allocation.timeout))
        };
        self.stop_in_allocation(id, StopCause::Timeout, None, overdue);
        for attempt in silent {
            self.abandon(attempt, "its processes".to_owned());
        }
        // An empty change sets the timer again, whether or not anything above was due.
        self.change_allocation(id, |_| {});
    }
}
