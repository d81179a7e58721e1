//! A user's request to stop a job's attempts, and run them again.

use ganger_spec::JobId;

use crate::{Core, EventKind, Job, StopCause};

impl Core {
    /// Does nothing to a job that waits, or that is being requeued already.
    pub(super) fn requeue(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        let is_all_requeued = self
            .allocations_of(job)
            .flat_map(|allocation| allocation.live())
            .all(|attempt| attempt.stop_cause() == Some(StopCause::Requeued));
        if job.record.run.counts.running == 0 || is_all_requeued {
            return;
        }
        if job.hold.is_some() {
            self.set_hold(id, None);
        }
        self.emit(id, None, EventKind::Requeued);
        self.stop_attempts(id, StopCause::Requeued, None, |_, _| true);
    }

    /// Whether attempts are still stopping for a requeue. They are in the job's oldest allocations.
    pub(crate) fn is_requeuing(&self, job: &Job) -> bool {
        let oldest =
            self.allocations_of(job).next().and_then(|allocation| allocation.live().next());
        oldest.is_some_and(|attempt| attempt.stop_cause() == Some(StopCause::Requeued))
    }
}
