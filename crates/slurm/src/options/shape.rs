//! The options that say how many tasks there are, and what they need.

use crate::values::{Gres, Mebibytes};

/// What a job or a step asks for, as it was stated. What was left out follows from the rest.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    /// The fewest nodes that will do.
    pub nodes: Option<u32>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    /// The fewest CPUs on each node.
    pub least_cpus: Option<u32>,
    pub memory: Option<Memory>,
    /// The GPUs of all nodes together.
    pub gpus: Option<u32>,
    pub gpus_per_node: Option<u32>,
    pub gpus_per_task: Option<u32>,
    /// The generic resources on each node, which may be GPUs too.
    pub gres: Option<Vec<Gres>>,
    pub licenses: Vec<Gres>,
    /// For a job, all of each node. For a step, only what it asks for.
    pub is_exclusive: bool,
    /// Tasks share CPUs.
    pub overcommits: bool,
    pub required_hosts: Vec<String>,
    pub excluded_hosts: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "each reads as its option does")]
pub enum Memory {
    /// None at all stands for all that there is.
    PerNode(Mebibytes),
    PerCpu(Mebibytes),
    PerGpu(Mebibytes),
}

impl Shape {
    /// The fewest nodes that the options allow.
    pub fn least_nodes(&self) -> u32 {
        let for_tasks = self.tasks.zip(self.tasks_per_node).map(|(all, each)| all.div_ceil(each));
        let nodes = self.nodes.or(for_tasks).unwrap_or(1).max(self.required_hosts.len() as u32);
        // A node without a task is not taken.
        nodes.min(self.tasks.unwrap_or(u32::MAX))
    }

    /// The number of tasks on so many nodes, if any option implies one.
    pub fn stated_tasks(&self, nodes: u32) -> Option<u32> {
        let gpus = self.stated_gpus(nodes).map(|each| each.saturating_mul(nodes));
        let for_gpus = match (gpus, self.tasks_per_gpu, self.gpus_per_task) {
            (Some(gpus), Some(each), _) => Some(gpus.saturating_mul(each)),
            (_, _, Some(each)) => self.gpus.and_then(|gpus| gpus.checked_div(each)),
            _ => None,
        };
        let for_nodes = self.tasks_per_node.map(|each| each.saturating_mul(nodes));
        self.tasks.or(for_nodes).or(for_gpus.filter(|tasks| *tasks > 0))
    }

    /// The GPUs on each of so many nodes, which have up to `tasks` tasks each. `None` if no option
    /// speaks of GPUs.
    pub fn gpus_on_node(&self, nodes: u32, tasks: u32) -> Option<u32> {
        let for_tasks = self.gpus_per_task.map(|each| each.saturating_mul(tasks));
        let shared = self.tasks_per_gpu.map(|each| tasks.div_ceil(each));
        self.stated_gpus(nodes).max(for_tasks).or(shared)
    }

    /// The CPUs on a node that has so many tasks and GPUs.
    pub fn cpus_on_node(&self, tasks: u32, gpus: u32) -> u32 {
        let tasks = if self.overcommits { 1 } else { tasks };
        let for_tasks = tasks.saturating_mul(self.cpus_per_task.unwrap_or(1));
        let for_gpus = gpus.saturating_mul(self.cpus_per_gpu.unwrap_or(0));
        for_tasks.max(for_gpus).max(self.least_cpus.unwrap_or(0))
    }

    /// The GPUs on each node, by the options that do not depend on the tasks.
    fn stated_gpus(&self, nodes: u32) -> Option<u32> {
        let as_gres = self.gres.as_ref().map(|list| {
            let gpus = list.iter().filter(|gres| gres.name == Gres::GPU);
            gpus.map(|gres| gres.count).fold(0, u32::saturating_add)
        });
        self.gpus_per_node.max(as_gres).max(self.gpus.map(|gpus| gpus.div_ceil(nodes)))
    }
}
