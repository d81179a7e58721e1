//! Counting the restarts within pods, so that too many fail an attempt.

use std::cell::Cell;

use ganger_engine::Exit;
use ganger_spec::TaskIx;
use k8s_openapi::api::core::v1::Pod;

use crate::{context::JobState, metadata::Replica, pod::status};

/// One pod's share of the count of its task or job, for as long as the pod is followed.
pub struct RestartCount<'a> {
    job: &'a JobState,
    /// `None` if the count is the whole job's.
    task: Option<TaskIx>,
    limit: Option<u32>,
    own: Cell<u32>,
}

impl<'a> RestartCount<'a> {
    pub fn new(job: &'a JobState, replica: Replica) -> Self {
        let restart = replica.restart_in_place.unwrap_or_default();
        let task = (!restart.limit_is_for_job).then_some(replica.task);
        Self { job, task, limit: restart.limit, own: Cell::new(0) }
    }

    /// Returns how the attempt fails, if this pod has brought the count to the limit.
    pub fn update(&self, pod: &Pod) -> Option<Exit> {
        let limit = self.limit?;
        let added = status::restart_count(pod).saturating_sub(self.own.get());
        self.own.set(self.own.get() + added);
        let mut totals = self.job.restarts.borrow_mut();
        let total = totals.entry(self.task).or_default();
        *total += added;
        (added > 0 && *total >= limit).then(|| status::cause_of_restart(pod))
    }
}

impl Drop for RestartCount<'_> {
    fn drop(&mut self) {
        if let Some(total) = self.job.restarts.borrow_mut().get_mut(&self.task) {
            *total -= self.own.get();
        }
    }
}
