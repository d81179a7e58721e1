//! The `kubernetes` fields of a job and of a task, which are opaque to all but this crate.

use ganger_spec::{JobSpec, Span, TaskSpec};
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

/// The deadline that the task's template gives the kubelet.
pub fn pod_deadline(task: &TaskSpec) -> Option<Span> {
    let seconds = task.kubernetes.as_ref()?["pod"]["spec"]["activeDeadlineSeconds"].as_u64()?;
    Some(Span::secs(seconds.min(i32::MAX as u64)))
}
