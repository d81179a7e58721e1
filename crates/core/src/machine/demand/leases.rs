//! An allocation as the scheduler is told of it.

use crate::{
    Allocation, Core,
    scheduler::{Lease, Occupancy, Work},
};

impl Allocation {
    pub(crate) fn occupancy(&self) -> Occupancy {
        let work = self.live().next().map(|head| Work {
            since: head.started.unwrap_or(self.opened),
            running_since: self.running_since(),
            limit: self.limit,
            typical: self.typical,
            evictions: head.tries.evictions,
            killed_at: head.killed_at(),
        });
        Occupancy { work, is_stuck: self.is_stuck() }
    }
}

impl Core {
    pub(crate) fn lease_for(&self, allocation: &Allocation) -> Lease {
        // An allocation that is written off may outlive its job.
        let job = self.job(allocation.job);
        Lease {
            job: allocation.job,
            node: Some(allocation.spot.node.clone()),
            amounts: allocation.spot.amounts.clone(),
            gang: job.and_then(|job| job.plan.lowered(allocation.task).gang),
            occupancy: allocation.occupancy(),
        }
    }
}
