//! The parts of a manifest that only a cluster can use.
//!
//! Ganger's own fields have types. The objects and the pod are the user's templates, which pass
//! through to the cluster, so they stay JSON.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Span, TaskSpec};

/// What the Kubernetes engine makes for a job as a whole, and the manifest that it came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubernetesJob {
    #[serde(rename = "apiVersion", skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The name of the manifest, from which the names of its objects are made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The engine fills this in when it admits the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The objects to make once for the job, such as Services and ConfigMaps.
    pub objects: Vec<Value>,
    /// An owner reference to the object in the cluster that the job stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Value>,
    /// A checksum of the owner's spec, by which the operator notices an edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<u32>,
    /// In a job that `convert` printed, the references that only the cluster can resolve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unresolved: Vec<String>,
}

/// What the Kubernetes engine makes of each replica of a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubernetesTask {
    /// The objects to make for each replica.
    pub objects: Vec<Value>,
    /// The pod, which takes the place of the fields that describe the task's processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Value>,
    /// More labels for the pod of replica 0.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub labels_of_first: Map<String, Value>,
    /// The label that tells each pod the number of its partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_label: Option<String>,
}

impl TaskSpec {
    /// The deadline that the task's pod gives the kubelet.
    pub fn pod_deadline(&self) -> Option<Span> {
        let pod = self.kubernetes.as_ref()?.pod.as_ref()?;
        let seconds = pod["spec"]["activeDeadlineSeconds"].as_u64()?;
        Some(Span::secs(seconds.min(i32::MAX as u64)))
    }
}
