//! Stopping attempts that leave their GPUs idle for longer than their queue allows.
//!
//! There is no timer. Only a report of idleness stops an attempt, so none is stopped for a time in
//! which nobody was measuring.

use ganger_spec::{Name, Span};

use crate::{AttemptId, Core, GpuUsage, StopCause};

impl Core {
    pub(super) fn gpus_sampled(&mut self, id: AttemptId, usage: GpuUsage, idle_for: Span) {
        let Some((allocation, attempt)) = self.live_attempt(id) else { return };
        let limit = self.idle_gpu_timeout(&self.jobs[&allocation.job].record.queue);
        if let Some(limit) = limit
            && idle_for >= limit
            && !attempt.is_stopping()
        {
            let cause = StopCause::IdleGpus(limit);
            self.stop_in_allocation(allocation.id, cause, None, |_, attempt| attempt.id == id);
        }
        self.gpu_usage.insert(id, usage);
    }

    /// The shortest of the queue's own and its ancestors'.
    fn idle_gpu_timeout(&self, queue: &Name) -> Option<Span> {
        self.lineage(queue, &[]).filter_map(|queue| queue.idle_gpu_timeout).min()
    }
}
