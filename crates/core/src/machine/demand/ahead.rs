//! Committing starts ahead of their turn, so that short replicas do not each wait for the disk.
//!
//! The starts that an allocation has in hand grow with each quick success, hold about [`HORIZON`]
//! of work, and are taken back when an attempt in the allocation fails or proves slow. While
//! another job waits for room, an allocation gets one such batch and no more, so that it soon comes
//! up for scheduling again.

use ganger_spec::Span;

use crate::{Allocation, Core};

const MOST_AHEAD: u32 = 64;
const HORIZON: Span = Span::millis(50);

impl Core {
    pub(super) fn start_ahead(&mut self) {
        for id in self.unsaved_allocations.sorted().to_vec() {
            let count =
                self.allocations.get(&id).map_or(0, |allocation| self.wanted_in(allocation));
            if count > 0 {
                self.add_attempts(id, count);
            }
        }
        self.settle();
    }

    /// How many more starts the allocation should have in hand.
    fn wanted_in(&self, allocation: &Allocation) -> u32 {
        if allocation.closed {
            return 0;
        }
        let Some(job) = self.job(allocation.job) else { return 0 };
        let task = &job.tasks[allocation.task.at()];
        let is_new = allocation.id.0 > self.saved_counters.attempt.0;
        let is_allowed = task.pace.streak > 0
            && job.plan.lowered(allocation.task).may_start_ahead
            && job.may_start(allocation.task)
            && job
                .parallelism(allocation.task)
                .is_none_or(|most| task.presence.allocations <= most)
            && self.scheduler.may_extend(allocation.id)
            && (is_new || !self.scheduler.has_rival(allocation.job));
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
