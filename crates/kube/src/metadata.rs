//! The labels, annotations and finalizer by which the engine knows its objects again.
//!
//! Pods outlive an upgrade, so none of this may change its stored form.

use ganger_engine::{AllocationId, AttemptId, Exit, Obstacle, Spent, log::Source};
use ganger_spec::{Bytes, JobId, Name, TaskIx, kubernetes::RestartInPlace};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PREFIX: &str = "ganger.dev/";

// Labels.
pub const INSTALLATION: &str = "ganger.dev/installation";
pub const JOB: &str = "ganger.dev/job";
pub const SERVICE: &str = "ganger.dev/service";
pub const ATTEMPT: &str = "ganger.dev/attempt";
/// Selects the pods of one task, for the rules between them.
pub const TASK: &str = "ganger.dev/task";
/// The job for which a placeholder stands.
pub const PLACEHOLDER: &str = "ganger.dev/placeholder";

/// The annotation that holds a [`Replica`].
pub const REPLICA: &str = "ganger.dev/replica";
/// The annotation that holds a [`History`].
pub const HISTORY: &str = "ganger.dev/history";
/// The annotation that holds the [`Exit`] of a pod that is kept, once that is stored.
pub const EXIT: &str = "ganger.dev/exit";
/// The annotation that an uninstall leaves in place of the finalizer.
pub const UNGUARDED: &str = "ganger.dev/unguarded";
/// The annotation that holds a [`Decision`].
pub const DECISION: &str = "ganger.dev/decision";

/// Keeps a pod, and so its result, until that is stored.
pub const FINALIZER: &str = "ganger.dev/result";
/// Keeps a pod from the scheduler until its gang exists, and its maker is known still to lead.
pub const GATE: &str = "ganger.dev/admitted";

/// All that is needed to follow a pod that an earlier controller made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub attempt: AttemptId,
    pub job: JobId,
    pub task: TaskIx,
    pub index: u32,
    pub number: u32,
    pub is_in_gang: bool,
    /// The pod stays after its end, for its owner's users to read.
    pub is_kept: bool,
    /// The port on which the pod takes requests, if it is an instance of a service.
    pub service_port: Option<u16>,
    pub log_limit: Option<Bytes>,
    /// The task was not translated from a manifest.
    #[serde(default)]
    pub is_native: bool,
    /// The start of a gang for which the pod's volume waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaits_gang: Option<AllocationId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart_in_place: Option<RestartInPlace>,
}

impl Replica {
    /// `None` for a pod that is not this installation's.
    pub fn of(pod: &Pod, installation: &str) -> Option<Self> {
        if pod.labels().get(INSTALLATION)? != installation {
            return None;
        }
        serde_json::from_str(pod.annotations().get(REPLICA)?).ok()
    }

    pub fn source(self) -> Source {
        Source { task: self.task, index: self.index, attempt: self.number }
    }
}

/// What a successor needs beyond the [`Replica`], in order to rebuild the pod's job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub task: Name,
    /// Which of its owner's jobs that is.
    pub run: Option<u32>,
    pub spent: Spent,
}

impl History {
    /// `None` for a pod of 0.1.0.
    pub fn of(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.annotations().get(HISTORY)?).ok()
    }
}

/// Why the engine deletes a pod. It is written down first, so that it outlasts the controller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The core ordered a stop, at this Unix time.
    Stopped(i64),
    /// The pod could not start, and its attempt is to be placed again.
    Refused { obstacle: Obstacle, by_node: bool },
    /// The attempt has failed, though its pod has not ended.
    Failed(Exit),
}

impl Decision {
    pub fn of(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.annotations().get(DECISION)?).ok()
    }
}

pub fn has_finalizer(pod: &Pod) -> bool {
    pod.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

/// Whether no store has the pod's end yet.
pub fn is_unsettled(pod: &Pod) -> bool {
    has_finalizer(pod) || pod.annotations().contains_key(UNGUARDED)
}

/// A strategic merge patch that takes the finalizer off, and sets these annotations.
pub fn without_finalizer(pod: &Pod, annotations: Value) -> Value {
    json!({"metadata": {
        "uid": pod.uid(), "annotations": annotations, "$deleteFromPrimitiveList/finalizers": [FINALIZER],
    }})
}

/// The DNS label nearest to the text, of at most `longest` bytes. It may be empty.
pub fn dns_label(text: &str, longest: usize) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    text.chars().map(fit).take(longest).collect::<String>().trim_matches('-').to_owned()
}
