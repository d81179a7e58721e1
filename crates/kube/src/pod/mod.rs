//! What a pod's status and its kubelet's events mean for its attempt.

pub mod budgets;
pub mod events;
pub mod kills;
pub mod size;
pub mod status;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::api::{collection_path, object_path};

/// The pod's path in the API.
pub fn path(pod: &Pod) -> String {
    object_path(
        &collection_path("v1", &pod.namespace().unwrap_or_default(), "pods"),
        &pod.name_any(),
    )
}
