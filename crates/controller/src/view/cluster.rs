//! Nodes, queues and usage as clients see them.

use std::collections::BTreeMap;

use ganger_api as api;
use ganger_core::{Core, Dimension, NodeState, NodeStatus, QueueStatus, Time, UserStatus};

use super::amounts::{by_resource, in_units, resources};

/// How many GPUs a sample of the load describes one by one.
const MAX_GPUS: usize = 64;

pub fn node(status: NodeStatus) -> api::Node {
    api::Node {
        name: status.name,
        state: match status.state {
            NodeState::Ready => api::NodeState::Ready,
            NodeState::Unreachable => api::NodeState::Unreachable,
            NodeState::Lost => api::NodeState::Lost,
            NodeState::Quarantined => api::NodeState::Quarantined,
            NodeState::Cordoned => api::NodeState::Cordoned,
            NodeState::Draining => api::NodeState::Draining,
        },
        labels: status.labels,
        resources: resources(&status.capacity, &status.used),
        attempts: status.attempts as u64,
        gpus: status.gpus,
        busy_gpus: status.busy_gpus,
    }
}

pub fn queue(status: QueueStatus) -> api::Queue {
    let QueueStatus { spec, used, share, jobs, waiting_jobs } = status;
    api::Queue {
        name: spec.name.clone(),
        paused: spec.paused,
        closed: spec.closed,
        spec,
        used: by_resource(&used),
        share,
        jobs,
        waiting_jobs,
    }
}

pub fn usage(status: UserStatus) -> api::Usage {
    let UserStatus { queue, user, usage: totals, holds, jobs, recent_share } = status;
    api::Usage {
        user,
        queue,
        live_jobs: jobs,
        holds: by_resource(&holds),
        recent_share,
        attempts: totals.attempts,
        cpu_seconds: totals.cpu_seconds,
        gpu_seconds: totals.gpu_seconds,
        memory_byte_seconds: totals.byte_seconds,
    }
}

/// What is reserved now, as a sample that holds from `since` on.
pub fn load(core: &Core, since: Time) -> api::Load {
    let (capacity, taken) = core.resources();
    let has_gpus = capacity.get(&Dimension::Gpu) > 0;
    api::Load {
        since: core.dates().timestamp(since),
        resources: resources(&capacity, &taken),
        gpus: if has_gpus { gpu_loads(&core.nodes()) } else { BTreeMap::new() },
    }
}

fn gpu_loads(nodes: &[NodeStatus]) -> BTreeMap<String, f64> {
    let loads = nodes.iter().flat_map(|node| {
        (0..node.gpus.len() as u16).map(|position| {
            let device = Dimension::Device(position);
            (format!("{}/{position}", node.name), in_units(&device, node.used.get(&device)))
        })
    });
    loads.take(MAX_GPUS).collect()
}
