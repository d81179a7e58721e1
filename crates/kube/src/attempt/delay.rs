//! Why a pod is slow to start. Of a volume that cannot be mounted, its kubelet tells only in events.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;
use tokio::time::timeout;

use super::status::bounded;
use crate::{
    api::{Call, collection},
    json::items,
    world::World,
};

/// The pod is not steered meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

/// The latest warning about the pod, in words. `None` also if events may not be listed.
pub async fn cause(world: &World, pod: &Pod) -> Option<String> {
    let events = collection("v1", &pod.namespace()?, "events");
    let about = format!("involvedObject.uid%3D{},type%3DWarning,source%3Dkubelet", pod.uid()?);
    let call = Call::get(&format!("{events}?fieldSelector={about}"));
    let list: Value = timeout(PATIENCE, world.api.once(&call)).await.ok()?.ok()?;
    let latest = items(&list["items"]).iter().max_by_key(|it| it["lastTimestamp"].as_str())?;
    let how =
        if latest["reason"] == "FailedMount" { "waits for a volume" } else { "cannot start yet" };
    Some(bounded(&format!("its pod {} {how}: {}", pod.name_any(), latest["message"].as_str()?)))
}
