//! How a job's tasks, CPUs and GPUs are spread over its nodes.

use ganger_spec::{Milli, Resources};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result, verdict},
    options::{Memory, Shape},
    values::Mebibytes,
};

/// The most nodes that can be folded onto one machine.
const MOST_NODES: u32 = 256;

/// What a job or a step has on one node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub tasks: u32,
    pub cpus: u32,
    pub gpus: u32,
}

/// A job's share of each of its nodes, of which there is at least one. All are on this machine.
///
/// These are the amounts that were asked for. A job that was shrunk has reserved less.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout(pub Vec<Share>);

impl Layout {
    /// `room` is all that the machine has, which an exclusive job takes.
    pub fn of(shape: &Shape, room: &Resources) -> Result<Self> {
        let nodes = shape.least_nodes();
        if nodes > MOST_NODES {
            let cause = format!("at most {MOST_NODES} nodes can be folded onto one machine");
            return Err(Error::refused(verdict::NODE_COUNT, cause));
        }
        if shape.cpus_per_gpu.is_some() && shape.cpus_per_task.is_some() {
            return Err(Error::failed("--cpus-per-gpu is mutually exclusive with --cpus-per-task"));
        }
        let whole = |amount: Option<Milli>| (amount.unwrap_or_default().0 / Milli::ONE.0) as u32;
        let mut shares = Vec::new();
        for tasks in Self::spread(shape.stated_tasks(nodes).unwrap_or(nodes), nodes) {
            let mut gpus = shape.gpus_on_node(nodes, tasks).unwrap_or(0);
            let mut cpus = shape.cpus_on_node(tasks, gpus);
            if shape.is_exclusive {
                cpus = cpus.max(whole(room.cpu));
                gpus = gpus.max(whole(room.gpu));
            }
            shares.push(Share { tasks, cpus, gpus });
        }
        Ok(Self(shares))
    }

    pub fn nodes(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn total(&self) -> Share {
        self.0.iter().fold(Share::default(), |sum, share| Share {
            tasks: sum.tasks.saturating_add(share.tasks),
            cpus: sum.cpus.saturating_add(share.cpus),
            gpus: sum.gpus.saturating_add(share.gpus),
        })
    }

    /// The memory of all nodes together.
    pub fn memory(&self, asked: Memory, room: &Resources) -> Mebibytes {
        match asked {
            Memory::PerNode(Mebibytes(0)) | Memory::PerCpu(Mebibytes(0)) => {
                Mebibytes::from(room.memory.unwrap_or_default()).times(self.nodes())
            }
            Memory::PerNode(size) => size.times(self.nodes()),
            Memory::PerCpu(size) => size.times(self.total().cpus),
            Memory::PerGpu(size) => size.times(self.total().gpus),
        }
    }

    /// The number of tasks on each of so many nodes. Earlier nodes get any that are left over.
    pub fn spread(tasks: u32, nodes: u32) -> impl Iterator<Item = u32> {
        (0..nodes).map(move |node| tasks / nodes + u32::from(node < tasks % nodes))
    }
}
