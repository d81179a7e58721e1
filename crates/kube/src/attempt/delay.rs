//! Why a pod is slow to start. Of a volume that cannot be mounted, its kubelet tells only in events.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::timeout;

use super::{events, status::bounded};
use crate::world::World;

/// The pod is not steered meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

/// The latest warning about the pod, in words. `None` also if events may not be listed.
pub async fn cause(world: &World, pod: &Pod) -> Option<String> {
    let all = timeout(PATIENCE, events::of(world, pod)).await.ok()?.ok()?;
    let latest = all.iter().rfind(|event| events::is_warning(event))?;
    let is_mount = events::reason(latest) == "FailedMount";
    let how = if is_mount { "waits for a volume" } else { "cannot start yet" };
    Some(bounded(&format!("its pod {} {how}: {}", pod.name_any(), events::message(latest))))
}
