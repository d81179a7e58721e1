//! A new job takes the place of its owner's earlier ones that have the same key.

use ganger_spec::{JobId, Name};

use crate::{Cause, Core, EventKind, Job, Verdict};

impl Job {
    /// The job's entry among those that a newer one would cancel, if it has a `supersede` key.
    pub(crate) fn supersede_entry(&self) -> Option<(Name, String, JobId)> {
        Some((
            self.record.owner.clone(),
            self.plan.supersede_key.as_deref()?.to_owned(),
            self.record.id,
        ))
    }
}

impl Core {
    /// Cancels what these jobs supersede. They were just submitted together, in order, and none of
    /// them cancels another.
    pub fn supersede(&mut self, new: &[JobId]) {
        for id in new {
            let Some((owner, key, _)) = self.jobs[id].supersede_entry() else { continue };
            let earlier = (owner.clone(), key.clone(), JobId(0))..(owner, key, new[0]);
            let earlier: Vec<_> = self.supersedable.extract_if(earlier, |_| true).collect();
            for (.., old) in earlier {
                if self.jobs[&old].record.run.verdict.is_none() {
                    let cause = Cause::Superseded(*id, self.jobs[id].record.name.clone());
                    self.emit(old, None, EventKind::CancelRequested { index: None, force: false });
                    self.decide(old, Verdict::Cancelled, cause);
                    self.note_canceller(old);
                }
            }
        }
        self.settle();
    }
}
