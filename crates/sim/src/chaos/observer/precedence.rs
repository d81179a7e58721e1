//! No replica gets room while one of higher precedence in its job has never had any.

use ganger_controller::Committed;
use ganger_core::{AttemptId, Effect, Start};
use ganger_spec::{Role, TaskIx, TaskSpec};

use super::{Check, Observer, decisions::may_hold, require, starts::spec};
use crate::rig::Label;

/// Whether the task lacks nothing but room from the moment that its job may run.
fn is_free_to_start(task: &TaskSpec) -> bool {
    task.role() == Role::Main
        && task.gang.is_none()
        && task.parallelism.is_none()
        && task.conditions().next().is_none()
}

impl Observer {
    /// Attempts up to `last_stored` were decided earlier.
    pub fn check_precedence(&mut self, committed: &Committed, last_stored: AttemptId) -> Check {
        for effect in &committed.effects {
            let Effect::Start(start) = effect else { continue };
            self.ordered.insert((start.job, start.task, start.index));
            if start.attempt <= last_stored || !self.is_bound_by_precedence(start) {
                continue;
            }
            for (other, (name, task)) in (0..).map(TaskIx).zip(&start.plan.spec().tasks) {
                if task.precedence > spec(start).precedence && is_free_to_start(task) {
                    let mut indexes = 0..task.replica_count() as u32;
                    let has_had_room =
                        indexes.all(|index| self.ordered.contains(&(start.job, other, index)));
                    require!(has_had_room, "{} went ahead of {name}", Label(start));
                }
            }
        }
        Ok(())
    }

    fn is_bound_by_precedence(&self, start: &Start) -> bool {
        let job = &self.jobs[&start.job];
        is_free_to_start(spec(start))
            && !may_hold(start)
            && !job.was_trimmed
            && !job.was_throttled
            && job.spec.all_policies().next().is_none()
            && job.seen.as_ref().is_some_and(|seen| seen.run == 1)
            && !self.has_lost_orders
    }
}
