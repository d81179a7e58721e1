//! Giving a job the plan of a submission that has been changed.
//!
//! A retry begins its run with the new plan. An update swaps it under a live run, and then changes
//! only resources: attempts that run keep the room that they have, and the rest ask for the new.

use std::sync::Arc;

use ganger_spec::{JobId, Name, TaskIx};

use super::UpdateError;
use crate::{Change, Core, EventKind, Job, Plan};

/// A changed plan for a job. It has the old plan's tasks at their positions, and in a retry may have
/// more tasks and other numbers of replicas.
#[derive(Debug, Clone)]
pub struct Amendment {
    /// The plan that it was made from.
    pub basis: Arc<Plan>,
    pub plan: Arc<Plan>,
    /// The tasks that were given resources, in rising order.
    pub resized: Vec<TaskIx>,
    /// What has changed, in words for the job's events, each with its task if it is about one.
    pub notes: Vec<(Option<TaskIx>, String)>,
}

impl Amendment {
    fn resizes(&self, task: TaskIx) -> bool {
        self.resized.binary_search(&task).is_ok()
    }
}

impl Core {
    /// Checks that a live job, which is to be in `queue`, can take the amendment.
    pub(super) fn check_amendment(
        &self,
        job: &Job,
        amendment: &Amendment,
        queue: &Name,
    ) -> Result<(), UpdateError> {
        if !Arc::ptr_eq(&job.plan, &amendment.basis) {
            return Err(UpdateError::Outdated);
        }
        for allocation in self.allocations_of(job) {
            if job.hold.is_some() || allocation.helper_spot.is_some() {
                return Err(UpdateError::RunsTogether("helpers"));
            }
            let gang = job.plan.gang(allocation.task).unwrap_or_default();
            if gang.iter().any(|member| amendment.resizes(*member)) {
                return Err(UpdateError::RunsTogether("gang"));
            }
        }
        self.check_fit_with(job, &amendment.plan, queue)
            .map_err(|cause| UpdateError::TooLarge(cause.without_shrink_hint().into()))
    }

    /// Has a live job take an amendment that has been checked.
    pub(super) fn amend(&mut self, id: JobId, amendment: Amendment) {
        for &allocation in self.jobs[&id].allocations.clone().iter() {
            if amendment.resizes(self.allocations[&allocation].task) {
                self.close_allocation(allocation);
            }
        }
        if self.jobs[&id].hold.is_some() {
            self.set_hold(id, None);
        }
        let job = self.job_mut(id);
        let run = &mut job.record.run;
        run.claim = None;
        run.learned_sizes.retain(|size| !amendment.resizes(size.task));
        job.replan(Arc::clone(&amendment.plan));

        let job = self.jobs.get_mut(&id).expect("a live job");
        self.durations.inform(job);
        job.derive();
        self.minding_nodes.remove(&id);
        self.size_up(id);
        self.record_amendment(id, amendment);
    }

    pub(super) fn record_amendment(&mut self, id: JobId, amendment: Amendment) {
        self.output.changes.push(Change::Amended(id, amendment.plan));
        for (task, words) in amendment.notes {
            self.emit(id, task, EventKind::Updated(words));
        }
    }
}
