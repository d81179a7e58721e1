//! Committing starts ahead of their turn, so that short replicas do not each wait for the disk.
//!
//! A slot gets a run of them only when nobody earlier in line wants its room. The run grows with
//! each quick success, holds about [`HORIZON`] of work, and is taken back when an attempt in the
//! slot fails or proves slow.

use ganger_spec::Span;

use super::line::Ticket;
use crate::{Core, Slot};

const MOST_AHEAD: u32 = 64;
const HORIZON: Span = Span::millis(50);

impl Core {
    /// `first_unserved` is the earliest waiter that room could help.
    pub(super) fn start_ahead(&mut self, first_unserved: Option<Ticket>) {
        for id in self.unsaved_slots.clone() {
            let count = self.slots.get(&id).map_or(0, |slot| self.wanted_in(slot, first_unserved));
            if count > 0 {
                self.add_attempts(id, count);
            }
        }
        self.settle();
    }

    fn wanted_in(&self, slot: &Slot, first_unserved: Option<Ticket>) -> u32 {
        let Some(job) = self.job(slot.job).filter(|_| !slot.closed) else { return 0 };
        let task = &job.tasks[slot.task.at()];
        let is_allowed = task.pace.streak > 0
            && job.plan.may_start_ahead(slot.task)
            && job.may_start(slot.task)
            && self.cluster.is_reachable(&slot.spot.node)
            && first_unserved.is_none_or(|first| first >= job.ticket(slot.task));
        if !is_allowed {
            return 0;
        }
        let in_horizon = (HORIZON.as_micros() / task.pace.typical.as_micros().max(1)) as u32;
        // Half of a fair share, so that the slots run out of work together.
        let share = task.startable() / (2 * task.presence.slots);
        let depth = MOST_AHEAD.min(task.pace.streak).min(in_horizon);
        depth.saturating_sub(slot.attempts.len() as u32 - 1).min(share)
    }
}
