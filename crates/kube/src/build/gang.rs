//! What keeps the processes of a gang's early members from starting.
//!
//! Each member mounts one key of the job's ConfigMap, and a kubelet starts no container of a pod
//! until all of its volumes are mounted. The key is added once the gang's minimum is bound. Unlike
//! an init container, that needs no image, rights or resources, and also holds back the containers
//! that a webhook puts first. And one write lets the whole gang go, so no crash can split it.

use ganger_engine::AllocationId;
use serde_json::{Value, json};

use super::list;

pub const VOLUME: &str = "ganger-gang";

/// The name of the job's ConfigMap. `job_name` is the name that no other job has.
pub fn config_map_name(job_name: &str) -> String {
    format!("{job_name}-gang")
}

pub fn config_map(job_name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": config_map_name(job_name)}})
}

/// The key that exists once this start of a gang is bound.
pub fn key(gang: AllocationId) -> String {
    format!("gang-{}-is-bound", gang.0)
}

pub fn hold_back(spec: &mut Value, job_name: &str, gang: AllocationId) {
    let items = json!([{"key": key(gang), "path": "is-bound"}]);
    let source = json!({"name": config_map_name(job_name), "items": items});
    list(&mut spec["volumes"]).push(json!({"name": VOLUME, "configMap": source}));
    // A kubelet ignores a volume that no container mounts.
    if let Some(first) = list(&mut spec["containers"]).first_mut() {
        let mount = json!({"name": VOLUME, "mountPath": "/ganger/gang", "readOnly": true});
        list(&mut first["volumeMounts"]).push(mount);
    }
}
