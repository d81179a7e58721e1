//! A native task's `/dev/shm`. The runtime's own has 64 MiB, which a data loader soon fills.

use ganger_spec::Bytes;
use serde_json::{Value, json};

use super::list;
use crate::json::text;

const PATH: &str = "/dev/shm";
const VOLUME: &str = "ganger-shm";

/// Mounts one volume in all containers, which would share the runtime's too. What it holds counts
/// as their memory.
pub fn provide(spec: &mut Value, memory_limit: Option<Bytes>) {
    for field in ["initContainers", "containers"] {
        for container in list(&mut spec[field]) {
            let mounts = list(&mut container["volumeMounts"]);
            if !mounts.iter().any(|mount| text(&mount["mountPath"]).trim_end_matches('/') == PATH) {
                mounts.push(json!({"name": VOLUME, "mountPath": PATH}));
            }
        }
    }
    let size = memory_limit.map(|limit| limit.0.to_string());
    let volume = json!({"name": VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": size}});
    list(&mut spec["volumes"]).push(volume);
}
