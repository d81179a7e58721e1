//! The cluster's nodes as the core knows them, with what other tenants have of each.

use std::collections::{BTreeMap, BTreeSet};

use ganger_engine::{Incarnation, NodeInfo, Report, SharedNode};
use ganger_spec::{Milli, Name, Placement, Resources, kubernetes::resources_in};
use k8s_openapi::{
    api::core::v1::{Node, Pod, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;
use rustc_hash::FxHashMap;

/// A label that every node is given, so that placement can ask for one by name.
pub const NAME_LABEL: &str = "metadata.name";
const PODS: &str = "pods";

/// The resource of which every attempt takes one, because a node runs only so many pods.
pub fn pods_resource() -> Name {
    Name::resembling(PODS)
}

/// The cluster's nodes, and the room that tenants take on each. A tenant is a pod that is not this
/// engine's.
///
/// Changes gather here until [`Self::reports`] is called, so a busy node costs the core one report.
#[derive(Default)]
pub struct Nodes {
    known: BTreeMap<Name, KnownNode>,
    /// What each tenant requests, by node and then by the pod's uid.
    tenants: FxHashMap<Name, FxHashMap<String, Resources>>,
    /// Kubernetes' names for named resources.
    resource_names: FxHashMap<Name, String>,
    changed: BTreeSet<Name>,
}

#[derive(PartialEq)]
struct KnownNode {
    info: NodeInfo,
    is_reachable: bool,
    /// It has a `PreferNoSchedule` taint, of which the core is not told.
    is_last_resort: bool,
}

fn resources(amounts: Option<&BTreeMap<String, Quantity>>) -> Resources {
    resources_in(amounts.into_iter().flatten().map(|(name, quantity)| (&**name, &*quantity.0)))
}

/// The most that the pod's containers ask for at any one time, as Kubernetes' scheduler counts it.
pub fn requests(pod: &Pod) -> Resources {
    let Some(spec) = &pod.spec else { return Resources::default() };
    let stated = |requirements: &Option<ResourceRequirements>| {
        resources(requirements.as_ref().and_then(|stated| stated.requests.as_ref()))
    };
    let mut running = Resources::default();
    let mut most = Resources::default();
    for container in spec.init_containers.iter().flatten() {
        let with_sidecars = running.clone().plus(&stated(&container.resources), 1);
        if container.restart_policy.as_deref() == Some("Always") {
            running = with_sidecars;
        } else {
            raise_to(&mut most, with_sidecars);
        }
    }
    for container in &spec.containers {
        running = running.plus(&stated(&container.resources), 1);
    }
    raise_to(&mut most, running);
    let of_pod = stated(&spec.resources);
    most.cpu = of_pod.cpu.or(most.cpu);
    most.memory = of_pod.memory.or(most.memory);
    most.named.insert(pods_resource(), Milli::ONE);
    most.plus(&resources(spec.overhead.as_ref()), 1)
}

fn raise_to(most: &mut Resources, other: Resources) {
    most.cpu = most.cpu.max(other.cpu);
    most.memory = most.memory.max(other.memory);
    most.gpu = most.gpu.max(other.gpu);
    for (name, amount) in other.named {
        let own = most.named.entry(name).or_default();
        *own = amount.max(*own);
    }
}

fn describe(node: &Node, name: Name) -> KnownNode {
    let spec = node.spec.as_ref();
    let status = node.status.as_ref();
    let allocatable = status.and_then(|status| status.allocatable.as_ref());
    let Resources { cpu, memory, gpu, mut named } = resources(allocatable);
    let pods = allocatable.and_then(|amounts| amounts.get(PODS)?.0.parse().ok());
    named.extend(pods.map(|pods| (pods_resource(), pods)));

    let taints = spec.iter().flat_map(|spec| &spec.taints).flatten();
    let is_last_resort = taints.clone().any(|taint| taint.effect == "PreferNoSchedule");
    let taints = taints.filter(|taint| taint.effect != "PreferNoSchedule");
    let mut taints: BTreeSet<_> = taints
        .map(|taint| {
            format!("{}={}:{}", taint.key, taint.value.as_deref().unwrap_or_default(), taint.effect)
        })
        .collect();
    if spec.is_some_and(|spec| spec.unschedulable == Some(true)) {
        taints.insert("node.kubernetes.io/unschedulable=:NoSchedule".into());
    }
    let mut labels = node.labels().clone();
    labels.insert(NAME_LABEL.into(), name.to_string());
    let mut conditions = status.iter().flat_map(|status| &status.conditions).flatten();
    let info = NodeInfo {
        name,
        // A pod's own status tells what a node that returns has forgotten.
        incarnation: Incarnation::default(),
        cpu: cpu.unwrap_or_default(),
        memory: memory.unwrap_or_default(),
        gpus: (0..gpu.unwrap_or_default().0 / Milli::ONE.0)
            .take(1024)
            .map(|index| index.to_string())
            .collect(),
        busy_gpus: Vec::new(),
        named,
        labels,
        shared: Some(SharedNode {
            taints: taints.into_iter().collect(),
            used: Resources::default(),
        }),
    };
    // A node that says that it is not ready is still reachable, and has a taint for that.
    KnownNode {
        info,
        is_last_resort,
        is_reachable: conditions
            .any(|condition| condition.type_ == "Ready" && condition.status != "Unknown"),
    }
}

pub fn node_of(pod: &Pod) -> Option<Name> {
    pod.spec.as_ref()?.node_name.as_ref()?.parse().ok()
}

impl Nodes {
    pub fn update(&mut self, node: &Node) {
        let Ok(name) = node.name_any().parse::<Name>() else { return };
        let names =
            node.status.iter().flat_map(|status| &status.allocatable).flat_map(BTreeMap::keys);
        self.resource_names
            .extend(names.map(|resource| (Name::resembling(resource), resource.clone())));
        let known = describe(node, name.clone());
        if self.known.get(&name) != Some(&known) {
            self.known.insert(name.clone(), known);
            self.changed.insert(name);
        }
    }

    pub fn retain(&mut self, exists: impl Fn(&Name) -> bool) {
        for (name, _) in self.known.extract_if(.., |name, _| !exists(name)) {
            self.changed.insert(name);
        }
    }

    /// Notes whether a pod that is not the engine's takes room.
    pub fn set_tenant(&mut self, pod: &Pod, takes_room: bool) {
        let Some((node, uid)) = node_of(pod).zip(pod.uid()) else { return };
        let tenants = self.tenants.entry(node.clone()).or_default();
        let requests = takes_room.then(|| requests(pod));
        if tenants.get(&uid) != requests.as_ref() {
            match requests {
                Some(requests) => tenants.insert(uid, requests),
                None => tenants.remove(&uid),
            };
            self.changed.insert(node);
        }
    }

    pub fn retain_tenants(&mut self, exists: impl Fn(&String) -> bool) {
        self.tenants.retain(|node, tenants| {
            if tenants.extract_if(|uid, _| !exists(uid)).count() > 0 {
                self.changed.insert(node.clone());
            }
            !tenants.is_empty()
        });
    }

    pub fn is_reachable(&self, node: &Name) -> bool {
        self.known.get(node).is_some_and(|known| known.is_reachable)
    }

    /// Whether the node is part of the cluster, and not heard from.
    pub fn is_silent(&self, node: &Name) -> bool {
        self.known.get(node).is_some_and(|known| !known.is_reachable)
    }

    /// Whether the node meets the placement, and has no taint that speaks against it.
    pub fn suits(&self, node: &Name, placement: &Placement) -> bool {
        self.known.get(node).is_some_and(|KnownNode { info, is_last_resort, .. }| {
            let taints = info.shared.as_ref().map_or(&[][..], |shared| &shared.taints);
            !is_last_resort && placement.allows(node, &info.labels, taints)
        })
    }

    pub fn resource_name(&self, name: &Name) -> String {
        self.resource_names.get(name).cloned().unwrap_or_else(|| name.to_string())
    }

    pub fn mark_all_changed(&mut self) {
        self.changed.extend(self.known.keys().cloned());
    }

    /// A report for each node that has changed since the last call.
    pub fn reports(&mut self) -> Vec<Report> {
        let report = |name: Name| match self.known.get(&name) {
            Some(KnownNode { info, is_reachable: true, .. }) => {
                let tenants = self.tenants.get(&name).into_iter().flat_map(FxHashMap::values);
                let mut info = info.clone();
                info.shared.get_or_insert_default().used =
                    tenants.fold(Resources::default(), |sum, more| sum.plus(more, 1));
                Report::Node(info)
            }
            Some(_) => Report::NodeUnreachable(name),
            None => Report::NodeRemoved(name),
        };
        std::mem::take(&mut self.changed).into_iter().map(report).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn requested(spec: Value) -> Value {
        json!(requests(&from_value(json!({"spec": spec})).unwrap()))
    }

    #[test]
    fn a_tenant_takes_what_the_clusters_scheduler_reserves_for_it() {
        let asks = |requests| json!({"name": "c", "resources": {"requests": requests}});
        let mut sidecar = asks(json!({"cpu": "1"}));
        sidecar["restartPolicy"] = "Always".into();
        let init_step = asks(json!({"cpu": "3", "example.com/disk": "2"}));
        let containers = json!([asks(json!({"cpu": "1", "memory": "1Gi"}))]);
        let with = |cpu| json!({"cpu": cpu, "memory": "1Gi", "example.com-disk": "2", "pods": "1"});

        let mut spec = json!({"initContainers": [init_step, sidecar], "containers": containers});
        assert_eq!(requested(spec.clone()), with("3"));
        spec["initContainers"] = json!([sidecar, init_step]);
        assert_eq!(requested(spec.clone()), with("4"));
        spec["resources"] = json!({"requests": {"cpu": "6"}});
        assert_eq!(requested(spec), with("6"));
    }
}
