//! When the plans of waiting jobs are packed.

use std::sync::Arc;

use ganger_spec::JobId;

use crate::{Change, Core, Packer};

/// Packs a new job's plan at the first step at which the core alone holds it, which is mostly the
/// one after its commit. A job that has started by then is spared the work.
#[derive(Debug, Default)]
pub(super) struct Packing {
    packer: Packer,
    new_jobs: Vec<JobId>,
}

impl Core {
    /// Packs the plans that earlier steps took in, and notes those that this one has.
    pub(super) fn pack_new_plans(&mut self) {
        for id in std::mem::take(&mut self.packing.new_jobs) {
            self.pack_plan(id);
        }
        for change in &self.output.changes {
            if let Change::Submitted(id, _) | Change::Amended(id, _) = change {
                self.packing.new_jobs.push(*id);
            }
        }
    }

    /// Packs the plan of a job that waits. One that is held elsewhere is left for the next step.
    pub(super) fn pack_plan(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if !job.allocations.is_empty() {
            return;
        }
        if Arc::strong_count(&job.plan) == 1 {
            self.packing.packer.pack(&mut job.plan);
        } else {
            self.packing.new_jobs.push(id);
        }
    }
}
