//! A new job takes the place of its owner's earlier ones that have the same key.

use ganger_spec::{JobId, Name};

use crate::{Cause, Core, EventKind, Job, Verdict};

impl Job {
    pub(crate) fn rival(&self) -> Option<(Name, String, JobId)> {
        Some((self.record.owner.clone(), self.plan.spec().supersede.clone()?, self.record.id))
    }
}

impl Core {
    /// For jobs that were just submitted together, in order. None of them cancels another.
    pub fn supersede(&mut self, new: &[JobId]) {
        for id in new {
            let Some((owner, key, _)) = self.jobs[id].rival() else { continue };
            let earlier = (owner.clone(), key.clone(), JobId(0))..(owner, key, new[0]);
            let earlier: Vec<_> = self.rivals.extract_if(earlier, |_| true).collect();
            for (.., old) in earlier {
                if self.jobs[&old].record.run.verdict.is_none() {
                    let cause = Cause::Superseded(*id, self.jobs[id].record.name.clone());
                    self.emit(old, None, EventKind::CancelRequested { index: None, force: false });
                    self.decide(old, Verdict::Cancelled, cause);
                }
            }
        }
        self.settle();
    }
}
