//! How the one attempt of a service's instance is doing, for the service to reconcile.

use std::net::SocketAddr;

use ganger_spec::{JobId, Name};

use crate::{Core, Time};

/// The attempt of a job that has only one at a time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SoleAttempt {
    pub node: Name,
    pub started: Option<Time>,
    /// The attempt is ready, and is not being stopped.
    pub is_ready: bool,
    pub is_stopping: bool,
    pub address: Option<SocketAddr>,
    pub is_reachable: bool,
    pub is_draining: bool,
}

impl Core {
    /// The attempt of a job that has only one at a time; `None` while the job has no room.
    pub fn sole_attempt(&self, job: JobId) -> Option<SoleAttempt> {
        let allocation = self.allocations_of(self.job(job)?).next()?;
        let attempt = allocation.live().next()?;
        let node = &allocation.spot.node;
        Some(SoleAttempt {
            node: node.clone(),
            started: attempt.started,
            is_ready: allocation.presence().ready > 0,
            is_stopping: allocation.is_leaving(),
            address: attempt.address.as_deref().copied(),
            is_reachable: self.cluster().is_reachable(node),
            is_draining: self.cluster().is_draining(node),
        })
    }
}
