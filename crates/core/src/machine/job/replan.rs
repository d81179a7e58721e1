//! Giving a job in memory another plan.

use std::sync::Arc;

use ganger_spec::TaskIx;
use smallvec::smallvec;

use super::{
    Job, Unsettled,
    runnable::Runnable,
    task::{Derived, Gate},
};
use crate::{Counts, Plan};

impl Job {
    /// Takes a plan with the same tasks, and forgets all that was derived from the old one.
    pub(crate) fn replan(&mut self, plan: Arc<Plan>) {
        for (task, state) in plan.tasks().zip(&mut self.tasks) {
            state.gate = Gate::new(plan.graph.needs(task)).into();
            state.derived = Derived { settled: true, ..Derived::default() };
        }
        self.record.run.counts = Counts::default();
        self.runnable = Runnable::default();
        self.unsettled = [0; 3];
        self.unsettled_by_shape = smallvec![Unsettled::default(); plan.shapes().len()];
        self.plan = plan;
        self.mark_all_stale();
    }

    /// Whether a resize has taken the replica away.
    pub(crate) fn is_surplus(&self, task: TaskIx, index: u32) -> bool {
        index >= self.plan.replicas(task)
    }
}
