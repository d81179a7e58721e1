//! Jobs that a service or a stored job makes, and what their maker needs to know of them.

use std::net::SocketAddr;

use ganger_spec::{JobId, Name};
use serde::{Deserialize, Serialize};

use crate::{Core, Date, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// `replicas` is how many the service had then.
    Instance { service: JobId, index: u32, replicas: u32, revision: u32 },
    /// `due` is `None` if somebody triggered it.
    Run { template: JobId, due: Option<Date> },
}

impl Origin {
    pub fn maker(self) -> JobId {
        match self {
            Self::Instance { service: id, .. } | Self::Run { template: id, .. } => id,
        }
    }

    pub fn is_instance(self) -> bool {
        matches!(self, Self::Instance { .. })
    }
}

/// The attempt of a job that has only one at a time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SoleAttempt {
    pub node: Name,
    pub started: Option<Time>,
    /// And it is not being stopped.
    pub is_ready: bool,
    pub is_stopping: bool,
    pub address: Option<SocketAddr>,
    pub is_reachable: bool,
    pub is_draining: bool,
}

impl Core {
    /// Services and stored jobs share their ids with jobs, so an id means one thing.
    pub fn reserve_id(&mut self) -> JobId {
        self.counters.job.0 += 1;
        self.counters.job
    }

    /// `None` while it has no room.
    pub fn sighting(&self, job: JobId) -> Option<SoleAttempt> {
        let allocation = self.allocations_of(self.job(job)?).next()?;
        let (attempt, node) = (allocation.live().next()?, &allocation.spot.node);
        Some(SoleAttempt {
            node: node.clone(),
            started: attempt.started,
            is_ready: allocation.presence().ready > 0,
            is_stopping: allocation.is_leaving(),
            address: attempt.address,
            is_reachable: self.cluster.is_reachable(node),
            is_draining: self.is_draining(node),
        })
    }
}
