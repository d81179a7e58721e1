//! Committing starts ahead of their turn, so that short replicas do not each wait for the disk.
//!
//! An allocation's run of them grows with each quick success, holds about [`HORIZON`] of work, and is
//! taken back when an attempt in the allocation fails or proves slow. While another job waits for room,
//! an allocation gets one run and no more, so that it soon comes up for scheduling again.

use ganger_spec::Span;

use crate::{Allocation, Core};

const MOST_AHEAD: u32 = 64;
const HORIZON: Span = Span::millis(50);

impl Core {
    pub(super) fn start_ahead(&mut self) {
        for id in self.unsaved_allocations.clone() {
            let count =
                self.allocations.get(&id).map_or(0, |allocation| self.wanted_in(allocation));
            if count > 0 {
                self.add_attempts(id, count);
            }
        }
        self.settle();
    }

    fn wanted_in(&self, allocation: &Allocation) -> u32 {
        let Some(job) = self.job(allocation.job).filter(|_| !allocation.closed) else { return 0 };
        let task = &job.tasks[allocation.task.at()];
        let is_new = allocation.id.0 > self.saved_counters.attempt.0;
        let is_allowed = task.pace.streak > 0
            && job.plan.may_start_ahead(allocation.task)
            && job.may_start(allocation.task)
            && job
                .parallelism(allocation.task)
                .is_none_or(|most| task.presence.allocations <= most)
            && !self.cluster.is_shared(&allocation.spot.node)
            && self.cluster.free.room(&allocation.spot.node).is_some()
            && self.queues.lineage(&job.record.queue).all(|queue| {
                !queue.spec.paused
                    && queue.over_ceiling(&<_>::default(), &queue.used).is_none()
                    && !queue.has_user_over_ceiling(&job.record.owner)
            })
            && (is_new || self.agenda.contenders.iter().all(|other| *other == allocation.job));
        if !is_allowed {
            return 0;
        }
        let in_horizon = (HORIZON.as_micros() / task.pace.typical.as_micros().max(1)) as u32;
        // Half of a fair share, so that the allocations run out of work together.
        let share = task.startable() / (2 * task.presence.allocations);
        let depth = MOST_AHEAD.min(task.pace.streak).min(in_horizon);
        depth.saturating_sub(allocation.attempts.len() as u32 - 1).min(share)
    }
}
