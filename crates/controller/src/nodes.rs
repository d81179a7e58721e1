//! Requests about nodes, and how nodes and their load look to a client.

use ganger_api::{self as api, Error};
use ganger_core::{Dimension, NodeCommand, NodeState, NodeStatus, Time};
use ganger_spec::Name;
use ganger_store::Store;

use crate::{
    Controller,
    amounts::{in_units, resources},
    lookup::{named, no_such},
};

/// In a record of the load.
const MOST_GPUS: usize = 64;

impl<S: Store> Controller<S> {
    pub fn nodes(&self) -> Vec<api::Node> {
        self.core.nodes().into_iter().map(node).collect()
    }

    pub fn node(&self, name: &Name) -> Result<api::Node, Error> {
        named("node", name, self.core.nodes(), |node| &node.name).map(node)
    }

    pub fn node_command(
        &mut self,
        now: Time,
        name: &Name,
        command: NodeCommand,
    ) -> Result<(), Error> {
        if self.core.node_command(now, name, command) {
            return Ok(());
        }
        Err(no_such("node", name, self.core.nodes().iter().map(|node| &node.name)))
    }

    pub fn load(&self, since: Time) -> api::Load {
        let (capacity, taken) = self.core.resources();
        let nodes = if capacity.get(&Dimension::Gpu) > 0 { self.core.nodes() } else { Vec::new() };
        let gpus = nodes.iter().flat_map(|node| {
            (0..node.gpus.len() as u16).map(|at| {
                let device = Dimension::Device(at);
                (format!("{}/{at}", node.name), in_units(&device, node.used.get(&device)))
            })
        });
        let (resources, gpus) = (resources(&capacity, &taken), gpus.take(MOST_GPUS).collect());
        api::Load { since: self.core.dates().timestamp(since), resources, gpus }
    }
}

fn node(status: NodeStatus) -> api::Node {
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
