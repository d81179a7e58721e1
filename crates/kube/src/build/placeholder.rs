//! A pod that shows an autoscaler what a waiting replica needs, and never runs.
//!
//! It is the replica's own pod, for a scheduler that does not exist. So it is never bound, and
//! takes no room that the rest of its gang or an earlier job could use. An autoscaler reads only
//! the pod's rules and its condition, and works out by itself what the present nodes could take.

use ganger_engine::Start;
use ganger_spec::TooLarge;
use serde_json::{Value, json};

use super::{Builder, list};
use crate::metadata;

pub const SCHEDULER: &str = "ganger-placeholder";

/// A patch of the status that makes an autoscaler look at a pod.
pub fn unschedulable() -> Value {
    json!({"status": {"conditions": [{
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
        "message": "this pod never runs: it stands for one that waits for a node with room",
    }]}})
}

impl Builder<'_> {
    pub fn placeholder(&self, like: &Start, name: &str) -> Result<Value, TooLarge> {
        let blueprint = self.build(like, true)?;
        let objects = || blueprint.job_objects.iter().chain(&blueprint.own_objects);
        let is_yet_to_be_made = |kind: &str, name: &Value| {
            objects().any(|object| object["kind"] == kind && object["metadata"]["name"] == *name)
        };
        let mut pod = blueprint.pod.clone();

        let meta = &mut pod["metadata"];
        meta["name"] = name.into();
        meta["finalizers"].take();
        for (field, key) in [
            ("labels", metadata::JOB),
            ("labels", metadata::ATTEMPT),
            ("labels", metadata::SERVICE),
            ("annotations", metadata::REPLICA),
        ] {
            if let Some(entries) = meta[field].as_object_mut() {
                entries.remove(key);
            }
        }
        meta["labels"][metadata::PLACEHOLDER] = json!(like.job);

        let spec = &mut pod["spec"];
        spec["schedulerName"] = SCHEDULER.into();
        spec["schedulingGates"].take();
        if is_yet_to_be_made("ServiceAccount", &spec["serviceAccountName"]) {
            spec["serviceAccountName"].take();
        }
        for volume in list(&mut spec["volumes"]) {
            // An autoscaler ignores a pod whose claim is missing, and a claim of the pod's own
            // would be given a real disk.
            let claim = &volume["persistentVolumeClaim"]["claimName"];
            if is_yet_to_be_made("PersistentVolumeClaim", claim) || !volume["ephemeral"].is_null() {
                *volume = json!({"name": volume["name"], "emptyDir": {}});
            }
        }
        // A webhook may hand it to a real scheduler, and it must not run even then.
        super::gang::hold_back(spec, &self.job_name(like), like.allocation);
        Ok(pod)
    }
}
