//! What admission has made of a pod, as far as the core must know.

use ganger_engine::{RealSize, Start};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::{build::tolerations, nodes};

/// Kubernetes gives these to every pod, and they open no node to it.
const USUAL_TOLERATIONS: [&str; 2] =
    ["node.kubernetes.io/not-ready:NoExecute", "node.kubernetes.io/unreachable:NoExecute"];

/// What the pod requests and tolerates; `None` if that is just what its start supposed.
pub fn surprise(pod: &Pod, start: &Start) -> Option<RealSize> {
    let placing = start.placing.as_ref()?;
    let known = &start.plan.task(start.task).placement.tolerate;
    let own = pod.spec.iter().flat_map(|spec| &spec.tolerations).flatten();
    let tolerate: Vec<_> = own
        .map(|toleration| tolerations::in_placement(&json!(toleration)))
        .filter(|entry| !known.contains(entry) && !USUAL_TOLERATIONS.contains(&entry.as_str()))
        .collect();
    let requests = nodes::requests(pod);
    if placing.reserves_exactly(&requests) && tolerate.is_empty() {
        return None;
    }
    Some(RealSize { cpu: start.cpu, memory: start.memory, requests, tolerate })
}
