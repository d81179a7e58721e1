//! Starting and stopping attempts.

use std::{collections::VecDeque, sync::Arc};

use ganger_spec::{Bytes, JobId, Milli, Span, TaskIx};

use crate::{
    Attempt, AttemptId, Core, Dimension, Effect, Happening, Leftovers, Slot, SlotId, Start, Stop,
    StopCause, scheduler::Spot, slot::Recall,
};

impl Core {
    /// Opens a slot for the task's next replica, in room that the scheduler has found.
    pub(crate) fn launch(&mut self, id: JobId, task: TaskIx, spot: Spot, seat: Option<usize>) {
        let (now, is_shared) = (self.now, self.cluster.is_shared(&spot.node));
        if let Some(snapshot) = &self.jobs[&id].record.snapshot {
            self.cluster.warmth.note(&spot.node, snapshot);
        }
        let job = self.job_mut(id);
        if is_shared {
            job.record.run.leftovers = Some(Leftovers::Held);
        }
        job.record.run.started.get_or_insert(now);
        if job.plan.spec().suspend_resets_timeout {
            job.record.run.timed_from.get_or_insert(now);
        }
        job.record.run.is_requeued = false;
        let lane = job.task_mut(task).lanes.take_lowest();
        let record = job.task_record_mut(task);
        let (is_first, replicas) = (record.started.is_none(), record.replicas);
        record.started.get_or_insert(now);
        let (plan, limit, typical) =
            (Arc::clone(&job.plan), job.limit(task), job.tasks[task.at()].typical);
        let spec = plan.task(task);
        let slot = Slot {
            id: SlotId(self.counters.attempt.0 + 1),
            job: id,
            task,
            incarnation: self.cluster.incarnation(&spot.node),
            spot,
            seat,
            stop: Stop::of(spec),
            timeout: self.jobs[&id].task_timeout(task),
            opened: now,
            lane,
            restarts: self.jobs[&id].steering().restarts,
            limit,
            typical,
            closed: false,
            attempts: VecDeque::new(),
        };
        let slot_id = slot.id;
        self.cluster.occupy(&slot, now);
        self.slots.insert(slot_id, slot);
        if is_first {
            self.emit(id, Some(task), Happening::TaskStarted { replicas });
        }
        self.add_attempts(slot_id, 1);
    }

    /// Commits the task's next replicas to the slot. There must be that many.
    pub(crate) fn add_attempts(&mut self, slot: SlotId, count: u32) {
        let Slot { job, task, .. } = self.slots[&slot];
        let mut added = Vec::new();
        for _ in 0..count {
            let (index, tries) = self.job_mut(job).take_replica(task).expect("a startable replica");
            self.counters.attempt.0 += 1;
            let id = self.counters.attempt;
            let (started, log_from, recall, obstacle, written_off) = Default::default();
            let attempt = Attempt {
                address: None,
                id,
                index,
                tries,
                started,
                ready: false,
                log_from,
                recall,
                obstacle,
                written_off,
            };
            self.attempts.insert(id, slot);
            self.output.effects.push(self.order(&self.slots[&slot], &attempt));
            added.push(attempt);
        }
        self.change_slot(slot, |slot| slot.attempts.extend(added));
    }

    /// What the engine should be doing about an attempt. Sending it again is harmless, which is
    /// all that recovery takes.
    pub(super) fn order(&self, slot: &Slot, attempt: &Attempt) -> Effect {
        match attempt.recall {
            _ if attempt.written_off.is_some() => {
                Effect::Stop(attempt.id, Stop { grace: Span::ZERO, ..slot.stop })
            }
            Some(Recall::Stop { grace, .. }) => {
                Effect::Stop(attempt.id, Stop { grace, ..slot.stop })
            }
            Some(Recall::UnlessStarted) => Effect::Withdraw(attempt.id),
            None => {
                let job = &self.jobs[&slot.job];
                let verdict = job.record.run.verdict.as_ref().map(|(verdict, _)| *verdict);
                Effect::Start(Start {
                    attempt: attempt.id,
                    slot: slot.id,
                    node: slot.spot.node.clone(),
                    incarnation: slot.incarnation,
                    job: slot.job,
                    plan: Arc::clone(&job.plan),
                    task: slot.task,
                    index: attempt.index,
                    replicas: job.task_record(slot.task).replicas,
                    number: attempt.number(),
                    restarts: slot.restarts,
                    lane: slot.lane,
                    devices: self.cluster.device_ids(&slot.spot),
                    cpu: Milli(slot.spot.amounts.get(&Dimension::Cpu)),
                    memory: Bytes(slot.spot.amounts.get(&Dimension::Memory)),
                    node_cpu: self.cluster.cpu(&slot.spot.node),
                    has_started: attempt.started.is_some(),
                    verdict,
                    timeout: slot.timeout,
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
        for slot in self.jobs[&job].slots.clone() {
            self.stop_in_slot(slot, cause, grace, |slot, attempt| which(slot.task, attempt.index));
        }
    }

    pub(crate) fn stop_in_slot(
        &mut self,
        slot: SlotId,
        cause: StopCause,
        grace: Option<Span>,
        which: impl Fn(&Slot, &Attempt) -> bool,
    ) {
        let now = self.now;
        self.recall(slot, |slot, attempt| {
            let grace = grace.unwrap_or(slot.stop.grace);
            which(slot, attempt).then_some(match attempt.recall {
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

    /// Takes back the slot's starts that are still ahead of their turn.
    pub(super) fn take_back(&mut self, slot: SlotId) {
        self.recall(slot, |slot, attempt| {
            let is_ahead = slot.attempts[0].id != attempt.id && attempt.started.is_none();
            (is_ahead && attempt.recall.is_none()).then_some(Recall::UnlessStarted)
        });
    }

    fn recall(&mut self, id: SlotId, how: impl Fn(&Slot, &Attempt) -> Option<Recall>) {
        let slot = &self.slots[&id];
        let changed = |attempt: &Attempt| {
            Some((attempt.id, how(slot, attempt).filter(|new| Some(*new) != attempt.recall)?))
        };
        // Last first, or stopping one attempt would let the next begin.
        let recalls: Vec<(AttemptId, Recall)> = slot.live().rev().filter_map(changed).collect();
        for (attempt, recall) in recalls {
            let attempt = self.change_slot(id, |slot| {
                slot.closed = true;
                slot.attempt_mut(attempt).recall = Some(recall);
                slot.attempt_mut(attempt).clone()
            });
            self.output.effects.push(self.order(&self.slots[&id], &attempt));
        }
    }

    pub(crate) fn slot_deadline_passed(&mut self, id: SlotId) {
        let (now, slot) = (self.now, &self.slots[&id]);
        let due = |deadline: Option<_>| deadline.is_some_and(|deadline| deadline <= now);
        let silent = slot.live().filter(|attempt| due(attempt.abandon_at()));
        let silent: Vec<_> = silent.map(|attempt| attempt.id).collect();
        if due(slot.take_back_at()) {
            let Slot { job, task, .. } = *slot;
            self.job_mut(job).task_mut(task).pace.streak = 0;
            self.take_back(id);
        }
        let overdue = |slot: &Slot, attempt: &Attempt| due(attempt.times_out_at(slot.timeout));
        self.stop_in_slot(id, StopCause::Timeout, None, overdue);
        for attempt in silent {
            self.abandon(attempt, "its processes".to_owned());
        }
        // Sets the timer again, whether or not anything above was due.
        self.change_slot(id, |_| {});
    }
}
