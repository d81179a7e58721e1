//! Where a job's replicas are, on a cluster.

use ganger_spec::{
    JobSpec, Name, Peer, TaskIx, TaskSpec, TensorFlowClusters, kubernetes::DNS_LABEL_BYTES,
};
use ganger_task_env::{Identity, Network};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::metadata::dns_label;

/// A pod has its ports to itself, so those that ask for any number can all count from here.
const FIRST_FREE_PORT: u16 = 20_000;
/// Stands for the pod's address, which only its kubelet knows. No job's text can hold a NUL.
pub const OWN_ADDRESS: &str = "\0";

/// Answers one pod's references to addresses, hosts and ports.
pub struct PodNetwork<'a> {
    pub job: &'a JobSpec,
    pub identity: &'a Identity,
    pub layout: &'a Layout,
}

/// What each of a job's pods needs to know of all its tasks. It is worked out once for the job.
pub struct Layout {
    pub has_hostnames: bool,
    /// A text of the job refers to a pod's node, which must then be the proposed one.
    pub names_node: bool,
    pub tasks_with_ports: Vec<TaskIx>,
    pub tensorflow: TensorFlowClusters,
}

impl Layout {
    pub fn of(job: &JobSpec) -> Self {
        let tasks = (0..).map(TaskIx).zip(job.tasks.values());
        let with_ports = tasks.filter(|(_, task)| !task.ports.is_empty()).map(|(at, _)| at);
        Self {
            has_hostnames: has_hostnames(job),
            names_node: names_node(job),
            tasks_with_ports: with_ports.collect(),
            tensorflow: TensorFlowClusters::of(job),
        }
    }
}

fn is_native(task: &TaskSpec) -> bool {
    task.kubernetes.as_ref().is_none_or(|part| part.pod.is_none())
}

/// Only the texts that reach the cluster count. A manifest's pod asks its kubelet for its node,
/// though the fields that describe the same pod for one machine use the reference.
fn names_node(job: &JobSpec) -> bool {
    fn has_reference(part: &impl Serialize) -> bool {
        serde_json::to_string(part).is_ok_and(|text| text.contains("$(@node"))
    }
    let in_task = |task: &TaskSpec| {
        if is_native(task) { has_reference(task) } else { has_reference(&task.kubernetes) }
    };
    job.tasks.values().any(in_task)
        || has_reference(&job.kubernetes)
        || (job.tasks.values().any(is_native) && has_reference(&job.files))
}

/// Whether the job's native tasks may look for each other. A plain array's replicas do not.
fn has_hostnames(job: &JobSpec) -> bool {
    let is_sought = |task: &TaskSpec| {
        task.gang.is_some() || task.sidecar || !(task.ports.is_empty() && task.hostnames.is_empty())
    };
    let waits_alongside =
        |task: &TaskSpec| task.conditions().any(|(_, condition)| condition.runs_alongside());
    job.tasks.values().any(|task| is_native(task) && (is_sought(task) || waits_alongside(task)))
}

/// The name as a DNS label. A long one is cut at its start, because the index is at its end.
fn host_label(name: &str) -> String {
    let start = name.ceil_char_boundary(name.len().saturating_sub(DNS_LABEL_BYTES));
    dns_label(&name[start..], DNS_LABEL_BYTES)
}

/// Two native tasks whose names differ only in what a host name cannot hold.
pub struct HostnameClash<'a> {
    pub first: &'a Name,
    pub second: &'a Name,
    /// The host name that the first replica of each would have.
    pub host: String,
}

pub fn hostname_clash(job: &JobSpec) -> Option<HostnameClash<'_>> {
    if !has_hostnames(job) {
        return None;
    }
    // The longest index leaves the least of a name.
    let last = job.tasks.values().map(TaskSpec::replica_count).max()?.saturating_sub(1);
    let mut seen = FxHashMap::default();
    for (name, task) in &job.tasks {
        if is_native(task)
            && task.hostnames.is_empty()
            && let Some(first) = seen.insert(host_label(&format!("{name}-{last}")), name)
        {
            let host = host_label(&format!("{name}-0"));
            return Some(HostnameClash { first, second: name, host });
        }
    }
    None
}

impl PodNetwork<'_> {
    /// An instance of a service has no peers, and finds its own name without one.
    pub fn needs_service(&self) -> bool {
        self.layout.has_hostnames && self.identity.instance.is_none()
    }
}

impl Network for PodNetwork<'_> {
    fn ip(&self) -> Option<String> {
        is_native(self.job.tasks.get(&self.identity.task)?).then(|| OWN_ADDRESS.to_owned())
    }

    fn host(&self, peer: &Peer) -> Option<String> {
        let task = self.job.tasks.get(&peer.task)?;
        let first = task.hostnames.get(..1).unwrap_or_default();
        let name = self.identity.hostnames(peer, first, task.replica_count()).remove(0);
        Some(if is_native(task) { host_label(&name) } else { name })
    }

    fn port(&self, peer: &Peer, name: &Name) -> Option<u16> {
        let (position, _, number) = self.job.tasks.get(&peer.task)?.ports.get_full(name)?;
        number.0.or(Some(FIRST_FREE_PORT + position as u16))
    }
}

/// A headless Service, which gives each pod that has a host name a record in the cluster's DNS.
pub fn service(name: &str, selector: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector},
    })
}
