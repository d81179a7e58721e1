//! The replicas of a job that others can reach, each with its place among ports and addresses.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    sync::{Arc, Weak},
};

use ganger_engine::{Plan, Start};
use ganger_spec::{JobId, JobSpec, Name, TaskSpec, TensorFlowClusters, limits};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::container::MAX_FIXED_ADDRESSES;

/// Gives each replica of a job its place in the job's block of ports and among the fixed addresses
/// of its network. Every runner of the job gets the same table, so they agree without asking one
/// another.
///
/// The table is empty for a job without ports or containers, and bounded for any job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PeerTable {
    pub tasks: BTreeMap<Name, TaskEntry>,
    /// The size of the job's block of ports.
    pub ports: u16,
    /// How many of its replicas run in containers.
    pub contained: u64,
    /// Whether some run on the host.
    pub uses_host: bool,
    /// The job's TensorFlow clusters, which stay with the engine: a runner gets its own `TF_CONFIG`
    /// among its variables.
    #[serde(skip)]
    pub tensorflow: TensorFlowClusters,
}

/// One task's part of a [`PeerTable`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskEntry {
    pub replicas: u32,
    pub contained: bool,
    pub hostnames: Vec<String>,
    #[serde(default)]
    pub host_aliases: BTreeMap<String, Ipv4Addr>,
    /// The task's ports, with the numbers that are declared.
    pub ports: BTreeMap<Name, Option<u16>>,
    /// Where its ports begin in the job's block.
    first_port: u16,
    /// Where its replicas begin among the fixed addresses, if there is room for them.
    first_address: Option<u32>,
}

/// One port of one replica.
#[derive(Debug, PartialEq, Eq)]
pub struct ReplicaPort {
    /// The port's place in the job's block.
    pub offset: u16,
    /// The number that the job file gives it, on which a container listens.
    pub declared: Option<u16>,
}

impl TaskEntry {
    pub fn of(task: &TaskSpec, job: &JobSpec) -> Self {
        Self {
            replicas: most_replicas(task),
            contained: task.has_image() && !job.on_host,
            hostnames: task.hostnames.clone(),
            host_aliases: task.host_aliases.clone(),
            ports: task.ports.iter().map(|(name, number)| (name.clone(), number.0)).collect(),
            first_port: 0,
            first_address: None,
        }
    }

    /// Finds one of a replica's ports.
    pub fn port(&self, index: u32, name: &Name) -> Option<ReplicaPort> {
        if index >= self.replicas {
            return None;
        }
        let position = self.ports.keys().position(|port| port == name)?;
        let offset = usize::from(self.first_port) + index as usize * self.ports.len() + position;
        Some(ReplicaPort { offset: offset.try_into().ok()?, declared: self.ports[name] })
    }

    /// The replica's place among the fixed addresses, if it has one.
    pub fn address(&self, index: u32) -> Option<u32> {
        if index < self.replicas { Some(self.first_address? + index) } else { None }
    }
}

/// A task that has yet to find its items counts as large, even afterwards, so that the addresses of
/// the job's other tasks never move.
fn most_replicas(task: &TaskSpec) -> u32 {
    let count =
        if task.source().is_some() { limits::FOUND_ITEMS as u64 } else { task.replica_count() };
    count.try_into().unwrap_or(u32::MAX)
}

impl PeerTable {
    pub fn of(job: &JobSpec) -> Self {
        let mut peers = Self::default();
        if job.tasks.values().all(|task| task.ports.is_empty()) && !job.needs_containers() {
            return peers;
        }
        peers.tensorflow = TensorFlowClusters::of(job);
        // Helpers and small tasks go first: tasks that are called by name are seldom big arrays.
        let mut tasks: Vec<_> = job.tasks.iter().collect();
        tasks.sort_by_key(|(name, task)| (task.ports.is_empty(), most_replicas(task), *name));
        let mut addresses = 0;
        for (name, task) in tasks {
            let mut entry = TaskEntry { first_port: peers.ports, ..TaskEntry::of(task, job) };
            let ports = u64::from(entry.replicas) * entry.ports.len() as u64;
            peers.ports = peers.ports.saturating_add(ports.try_into().unwrap_or(u16::MAX));
            if entry.contained {
                peers.contained += u64::from(entry.replicas);
            } else {
                peers.uses_host = true;
            }
            if ports == 0 && peers.tasks.len() >= MAX_FIXED_ADDRESSES as usize {
                continue;
            }
            if entry.contained && entry.replicas <= MAX_FIXED_ADDRESSES - addresses {
                entry.first_address = Some(addresses);
                addresses += entry.replicas;
            }
            peers.tasks.insert(name.clone(), entry);
        }
        peers
    }

    /// The numbers that containers listen on, whatever is allocated.
    pub fn declared_ports(&self) -> Vec<u16> {
        let contained = self.tasks.values().filter(|entry| entry.contained);
        contained.flat_map(|entry| entry.ports.values()).flatten().copied().collect()
    }
}

/// A cache of peer tables, so that a job's tasks are walked once and not once for each task.
#[derive(Default)]
pub struct PeerTables {
    known: FxHashMap<JobId, (Weak<Plan>, Arc<PeerTable>)>,
    prune_at: usize,
}

impl PeerTables {
    pub fn of(&mut self, start: &Start) -> Arc<PeerTable> {
        let plan = Arc::downgrade(&start.plan);
        if let Some((known_plan, peers)) = self.known.get(&start.job)
            && known_plan.ptr_eq(&plan)
        {
            return Arc::clone(peers);
        }
        if self.known.len() >= self.prune_at {
            self.known.retain(|_, (plan, _)| plan.strong_count() > 0);
            self.prune_at = 2 * self.known.len();
        }
        let peers = Arc::new(PeerTable::of(start.plan.spec()));
        self.known.insert(start.job, (plan, Arc::clone(&peers)));
        peers
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_big_array_leaves_the_addresses_to_its_helpers() {
        let job = json!({"name": "job", "tasks": {
            "sweep": {"image": "a", "replicas": 1_000_000},
            "db": {"image": "a", "replicas": 2, "ports": {"sql": "5432", "admin": "any"}},
            "cache": {"image": "a"},
        }});
        let peers = PeerTable::of(&serde_json::from_value(job).unwrap());
        let address = |task: &str, index| peers.tasks[task].address(index);
        let addresses = [address("db", 1), address("cache", 0), address("sweep", 0)];
        assert_eq!(addresses, [Some(1), Some(2), None]);
        let port = |index, name| peers.tasks["db"].port(index, &Name::resembling(name));
        assert_eq!(port(1, "sql"), Some(ReplicaPort { offset: 3, declared: Some(5432) }));
        assert_eq!(port(2, "sql"), None);
        assert_eq!(peers.ports, 4);
    }
}
