//! Carrying out the scheduler's evictions.
//!
//! An orchestrator may guard work by rules of its own, such as disruption budgets, which change at
//! any time. So there the engine is asked first, and nothing is stopped before it agrees. A request
//! is not stored: after a crash the scheduler simply chooses again.

use std::sync::Arc;

use ganger_spec::{JobId, TaskIx};

use crate::{
    AllocationId, AttemptId, Claimant, Core, Effect, EventKind, EvictionRequest, StopCause, Victim,
    scheduler::{Ticket, Unit},
};

impl Core {
    pub(super) fn evict(&mut self, units: &[Unit], Ticket { job, task, .. }: Ticket) {
        if !self.cluster().has_shared_nodes() {
            for unit in units {
                self.evict_unit(unit, job);
            }
            return self.claim_room(job, task);
        }
        let victim = |unit: &Unit| {
            let attempts = unit.allocations.iter().flat_map(|id| self.allocations[id].live());
            Victim { job: unit.job, attempts: attempts.map(|attempt| attempt.id).collect() }
        };
        let request = Arc::new(EvictionRequest {
            claimant: Claimant { job, name: self.jobs[&job].record.name.clone(), task },
            victims: units.iter().map(victim).collect(),
            asked: self.now,
        });
        self.output.effects.push(Effect::AskEviction(Arc::clone(&request)));
        self.asked_eviction = Some(request);
        self.scheduler.pause_evictions(self.now);
    }

    /// Counts an attempt that the orchestrator is stopping as evicted. The rest of its gang goes
    /// only with the answer, which may still spare it.
    pub(crate) fn evicting(&mut self, attempt: AttemptId, claimant: &Claimant) {
        let Some(allocation) = self.allocation_of_live(attempt) else { return };
        self.note_eviction(self.allocations[&allocation].job, &[allocation], claimant.job);
        self.stop_in_allocation(allocation, StopCause::Preempted, None, |_, _| true);
        self.claim_room(claimant.job, claimant.task);
    }

    pub(crate) fn eviction_answered(&mut self, request: &EvictionRequest, spared: &[AttemptId]) {
        if self.asked_eviction.take_if(|asked| **asked == *request).is_none() {
            return;
        }
        let allocations = spared.iter().filter_map(|attempt| self.attempts.get(attempt).copied());
        self.scheduler.resume_evictions(allocations, self.now);
        if !spared.is_empty() {
            return;
        }
        let Claimant { job, task, .. } = request.claimant;
        for Victim { attempts, .. } in &request.victims {
            // The unit may have changed since, and must still go whole.
            if let Some(member) = attempts.iter().find_map(|id| self.allocation_of_live(*id)) {
                self.evict_unit(&self.scheduler.unit_of(member), job);
            }
        }
        self.claim_room(job, task);
    }

    fn allocation_of_live(&self, id: AttemptId) -> Option<AllocationId> {
        let allocation = &self.allocations[self.attempts.get(&id)?];
        allocation.live().any(|attempt| attempt.id == id).then_some(allocation.id)
    }

    fn evict_unit(&mut self, unit: &Unit, by: JobId) {
        self.note_eviction(unit.job, &unit.allocations, by);
        self.stop_unit(unit, StopCause::Preempted);
    }

    /// Records an event, unless all of the allocations are being stopped already.
    fn note_eviction(&mut self, victim: JobId, allocations: &[AllocationId], by: JobId) {
        let all = allocations.iter().map(|id| &self.allocations[id]);
        let mut staying = all.filter(|allocation| !allocation.is_leaving());
        if let Some(first) = staying.next() {
            let event = EventKind::Preempted { by, attempts: 1 + staying.count() as u32 };
            self.emit(victim, Some(first.task), event);
        }
    }

    /// Makes the room that frees the task's own, if its job still waits.
    fn claim_room(&mut self, job: JobId, task: TaskIx) {
        if !self.scheduler.waiting(job).is_empty() {
            self.job_mut(job).record.run.claim = Some(task);
        }
    }
}
