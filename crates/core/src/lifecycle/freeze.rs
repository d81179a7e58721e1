//! An admin's stop to all launches below a priority. What runs goes on.

use serde::{Deserialize, Serialize};

use crate::{Change, Core, Job, Time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freeze {
    pub below: i32,
    pub message: Option<String>,
}

impl Core {
    pub fn freeze(&self) -> Option<&Freeze> {
        self.freeze.as_deref()
    }

    pub fn set_freeze(&mut self, now: Time, freeze: Option<Freeze>) {
        self.now = now;
        self.output.changes.push(Change::Freeze(freeze.clone()));
        self.freeze = freeze.map(Into::into);
        for job in self.jobs.values_mut() {
            if job.heed(self.freeze.as_ref()) {
                self.unsettled.insert(job.record.id);
            }
        }
        self.settle();
    }
}

impl Job {
    /// Says whether that changes what it may start.
    pub(super) fn heed(&mut self, freeze: Option<&std::sync::Arc<Freeze>>) -> bool {
        let binding = freeze.filter(|freeze| self.record.priority < freeze.below).cloned();
        let has_changed = binding.is_some() != self.freeze.is_some();
        self.freeze = binding;
        if has_changed {
            self.mark_all_stale();
        }
        has_changed
    }
}
