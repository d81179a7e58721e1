//! The replicas of a job that others can reach, each with its place among ports and addresses.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    sync::{Arc, Weak},
};

use ganger_engine::{Plan, Start};
use ganger_spec::{JobId, JobSpec, Name, TaskSpec, TensorFlowClusters};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::container::MAX_FIXED_ADDRESSES;

/// It is empty for a job without ports or containers, and bounded for any job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PeerTable {
    pub tasks: BTreeMap<Name, TaskEntry>,
    /// The size of the job's block of ports.
    pub ports: u16,
    /// How many of its replicas run in containers.
    pub contained: u64,
    /// Whether some run on the host.
    pub uses_host: bool,
    /// It stays with the engine: a runner gets its own `TF_CONFIG` among its variables.
    #[serde(skip)]
    pub tensorflow: TensorFlowClusters,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskEntry {
    pub replicas: u32,
    pub contained: bool,
    pub hostnames: Vec<String>,
    #[serde(default)]
    pub host_aliases: BTreeMap<String, Ipv4Addr>,
    /// With the numbers that are declared.
    pub ports: BTreeMap<Name, Option<u16>>,
    /// Where its ports begin in the job's block.
    first_port: u16,
    /// Where its replicas begin among the fixed addresses, if there is room for them.
    first_address: Option<u32>,
}

impl TaskEntry {
    pub fn of(task: &TaskSpec, job: &JobSpec) -> Self {
        Self {
            replicas: task.replica_count().try_into().unwrap_or(u32::MAX),
            contained: task.has_image() && !job.on_host,
            hostnames: task.hostnames.clone(),
            host_aliases: task.host_aliases.clone(),
            ports: task.ports.iter().map(|(name, number)| (name.clone(), number.0)).collect(),
            first_port: 0,
            first_address: None,
        }
    }

    /// The port's place in the job's block, and its declared number.
    pub fn port(&self, index: u32, name: &Name) -> Option<(u16, Option<u16>)> {
        let (position, (_, declared)) =
            self.ports.iter().enumerate().find(|(_, it)| it.0 == name)?;
        let place = usize::from(self.first_port) + index as usize * self.ports.len() + position;
        (index < self.replicas).then_some((place.try_into().ok()?, *declared))
    }

    pub fn address(&self, index: u32) -> Option<u32> {
        self.first_address.filter(|_| index < self.replicas).map(|first| first + index)
    }
}

impl PeerTable {
    pub fn of(job: &JobSpec) -> Self {
        let mut peers = Self::default();
        if job.tasks.values().all(|task| task.ports.is_empty()) && !job.needs_containers() {
            return peers;
        }
        peers.tensorflow = TensorFlowClusters::of(job);
        // Servers and small tasks go first: those that are called by name are seldom big arrays.
        let mut tasks: Vec<_> = job.tasks.iter().collect();
        tasks.sort_by_key(|(name, task)| (task.ports.is_empty(), task.replica_count(), *name));
        let mut addresses = 0;
        for (name, task) in tasks {
            let mut entry = TaskEntry { first_port: peers.ports, ..TaskEntry::of(task, job) };
            let ports = u64::from(entry.replicas) * entry.ports.len() as u64;
            peers.ports = peers.ports.saturating_add(ports.try_into().unwrap_or(u16::MAX));
            peers.uses_host |= !entry.contained;
            peers.contained += if entry.contained { entry.replicas.into() } else { 0 };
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

/// Remembers rosters, so that a job's tasks are walked once and not once for each task.
#[derive(Default)]
pub struct PeerTables {
    known: FxHashMap<JobId, (Weak<Plan>, Arc<PeerTable>)>,
    prune_at: usize,
}

impl PeerTables {
    pub fn of(&mut self, start: &Start) -> Arc<PeerTable> {
        let plan = Arc::downgrade(&start.plan);
        if let Some((_, peers)) = self.known.get(&start.job).filter(|it| it.0.ptr_eq(&plan)) {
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
    fn a_big_array_leaves_the_addresses_to_its_servers() {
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
        assert_eq!((port(1, "sql"), port(2, "sql")), (Some((3, Some(5432))), None));
        assert_eq!(peers.ports, 4);
    }
}
