//! The `kubernetes` fields of a job and of a task, which are opaque to all but this crate.

use ganger_spec::{JobSpec, TaskSpec};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobPart {
    /// The name of the manifest, from which those of its objects are made.
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub objects: Vec<Value>,
    /// An owner reference to the object in the cluster that the job stands for.
    pub owner: Option<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TaskPart {
    /// It takes the place of the fields that describe the task's processes.
    pub pod: Option<Value>,
    /// Made for each replica.
    pub objects: Vec<Value>,
    /// More labels for the `pod` of replica 0.
    pub labels_of_first: serde_json::Map<String, Value>,
    /// A label that tells each `pod` the number of its partition.
    pub partition_label: Option<String>,
}

impl JobPart {
    pub fn of(job: &JobSpec) -> serde_json::Result<Self> {
        job.kubernetes.as_ref().map_or(Ok(Self::default()), Self::deserialize)
    }
}

impl TaskPart {
    pub fn of(task: &TaskSpec) -> serde_json::Result<Self> {
        task.kubernetes.as_ref().map_or(Ok(Self::default()), Self::deserialize)
    }
}

/// A kind of object that a job may bring.
pub struct Kind {
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// Pointers to what a job relies on, in which another object of the same name may differ.
    pub content: &'static [&'static str],
}

const fn kind(version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { version, name, plural, content: &[] }
}

const KINDS: [Kind; 8] = [
    Kind { content: &["/spec/selector"], ..kind("v1", "Service", "services") },
    Kind { content: &["/data", "/binaryData"], ..kind("v1", "ConfigMap", "configmaps") },
    Kind { content: &["/data", "/type"], ..kind("v1", "Secret", "secrets") },
    kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    kind("v1", "ServiceAccount", "serviceaccounts"),
    kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
    kind("rbac.authorization.k8s.io/v1", "Role", "roles"),
    kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
];

impl Kind {
    pub fn of(object: &Value) -> Option<&'static Self> {
        KINDS
            .iter()
            .find(|kind| object["apiVersion"] == kind.version && object["kind"] == kind.name)
    }
}

/// The items of a list, or none if this is no list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A pod's containers of every sort.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers", "ephemeralContainers"]
        .into_iter()
        .flat_map(|it| items(&spec[it]))
}
