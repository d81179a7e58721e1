//! An admin's stop to all launches below a priority. What runs goes on.

use std::sync::Arc;

use crate::{Change, Core, Freeze, Job, Time};

impl Core {
    pub fn freeze(&self) -> Option<&Freeze> {
        self.freeze.as_deref()
    }

    pub fn set_freeze(&mut self, now: Time, freeze: Option<Freeze>) {
        self.now = now;
        self.output.changes.push(Change::Freeze(freeze.clone()));
        self.freeze = freeze.map(Into::into);
        for job in self.jobs.values_mut() {
            if job.apply_freeze(self.freeze.as_ref()) {
                self.unsettled.insert(job.record.id);
            }
        }
        self.settle();
    }
}

impl Job {
    /// Holds the job to a freeze, if its priority is below that. Returns whether this changes what
    /// it may start.
    pub(super) fn apply_freeze(&mut self, freeze: Option<&Arc<Freeze>>) -> bool {
        let binding = freeze.filter(|freeze| self.record.priority < freeze.below).cloned();
        let has_changed = binding.is_some() != self.freeze.is_some();
        self.freeze = binding;
        if has_changed {
            self.mark_all_stale();
        }
        has_changed
    }
}
