//! Where a job's replicas are, on a cluster.

use ganger_spec::{JobSpec, Name, Peer, TaskSpec};
use ganger_wiring::{Identity, Network};
use serde_json::{Value, json};

use crate::marks::dns_label;

/// A pod has its ports to itself, so those that ask for any number can all count from here.
const FIRST_FREE_PORT: u16 = 20_000;
/// Stands for the pod's address, which only its kubelet knows. No job's text can hold a NUL.
pub const OWN_ADDRESS: &str = "\0";

pub struct PodNetwork<'a> {
    pub job: &'a JobSpec,
    pub identity: &'a Identity,
}

fn is_native(task: &TaskSpec) -> bool {
    task.kubernetes.as_ref().is_none_or(|part| part["pod"].is_null())
}

impl PodNetwork<'_> {
    /// An instance of a service has no peers, and finds its own name without one.
    pub fn needs_service(&self) -> bool {
        self.has_hostnames() && self.identity.instance.is_none()
    }

    /// Whether its native tasks may look for each other. A plain array's replicas do not.
    pub fn has_hostnames(&self) -> bool {
        let is_sought = |task: &TaskSpec| {
            task.gang.is_some()
                || task.sidecar
                || !(task.ports.is_empty() && task.hostnames.is_empty())
        };
        let waits_alongside = |task: &TaskSpec| {
            task.after.values().chain(task.after_any.values()).any(|it| it.runs_alongside())
        };
        self.job.tasks.values().any(|it| is_native(it) && (is_sought(it) || waits_alongside(it)))
    }
}

impl Network for PodNetwork<'_> {
    fn ip(&self) -> Option<String> {
        is_native(self.job.tasks.get(&self.identity.task)?).then(|| OWN_ADDRESS.to_owned())
    }

    fn host(&self, peer: &Peer) -> Option<String> {
        let task = self.job.tasks.get(&peer.task)?;
        let name = self.identity.hostnames(peer, &task.hostnames, task.replica_count()).remove(0);
        // The index is at the end, so it is the start that gives way.
        let end = &name[name.ceil_char_boundary(name.len().saturating_sub(63))..];
        Some(if is_native(task) { dns_label(end, 63) } else { name })
    }

    fn port(&self, peer: &Peer, name: &Name) -> Option<u16> {
        let (position, _, number) = self.job.tasks.get(&peer.task)?.ports.get_full(name)?;
        number.0.or(Some(FIRST_FREE_PORT + position as u16))
    }
}

/// It gives each pod that has a host name a record in the cluster's DNS.
pub fn service(name: &str, selector: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector},
    })
}
