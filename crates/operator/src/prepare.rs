//! From an object to what Ganger runs for it, by the same translation as for a file.

use ganger_manifest::{Definition, Item, Severity, translate};
use ganger_spec::JobSpec;

use crate::{
    edit::digest,
    kind::{Family, Sort},
    object::Object,
};

/// More remarks than this would not fit an event.
const MOST_REMARKS: usize = 5;

pub struct Translated {
    pub items: Vec<Item>,
    pub warnings: Vec<String>,
}

/// An error names the fields at fault.
pub fn translated(object: &Object, classes: &[Definition]) -> Result<Translated, String> {
    let translation = translate(std::slice::from_ref(&object.value), classes);
    // A flow's templates are looked up when their turn comes.
    let least_fault =
        if object.kind.sort == Sort::Flow { Severity::Error } else { Severity::Blocker };
    let remarks = |is_wanted: &dyn Fn(Severity) -> bool| -> Vec<String> {
        let here = translation.remarks.iter().filter(|it| !it.only_off_cluster);
        let wanted = here.filter(|it| is_wanted(it.severity)).take(MOST_REMARKS);
        wanted.map(|it| format!("{}: {}", it.path, it.message)).collect()
    };
    let faults = remarks(&|severity| severity >= least_fault);
    if !faults.is_empty() {
        return Err(faults.join("; "));
    }
    let warnings = remarks(&|severity| severity == Severity::Warning);
    Ok(Translated { items: translation.items.into_iter().map(|(_, it)| it).collect(), warnings })
}

impl Translated {
    pub fn take_job(&mut self) -> Result<JobSpec, String> {
        match self.items.pop() {
            Some(Item::Job(job)) => Ok(*job),
            _ => Err("spec: it cannot be translated; `ganger check` says why".into()),
        }
    }
}

/// The job, and warnings about its manifest.
pub fn job(object: &Object, classes: &[Definition]) -> Result<(JobSpec, Vec<String>), String> {
    let mut translated = translated(object, classes)?;
    let mut job = translated.take_job()?;
    // The object expires by its own TTL, and the job must outlast the writing of its last status.
    job.ttl = None;
    job.suspended = object.is_suspended().unwrap_or(false);
    let cluster = job.kubernetes.get_or_insert_default();
    cluster.owner = Some(object.owner_reference());
    cluster.digest = Some(digest(object));

    let has_leader = job.tasks.keys().any(|name| {
        matches!(name.as_str().split('-').next(), Some("chief" | "master" | "launcher"))
    });
    for (name, task) in &mut job.tasks {
        let part = task.kubernetes.get_or_insert_default();
        match object.family() {
            // The Job's selector, by which `kubectl logs` finds them, holds its uid.
            Some(Family::Batch) => {
                for key in ["batch.kubernetes.io/controller-uid", "controller-uid"] {
                    part.pod.get_or_insert_default()["metadata"]["labels"][key] =
                        object.uid().into();
                }
            }
            Some(Family::Kubeflow(_)) if !has_leader && name.as_str() == "worker" => {
                part.labels_of_first
                    .insert("training.kubeflow.org/job-role".into(), "master".into());
            }
            Some(Family::Volcano) => part.partition_label = Some("volcano.sh/partition-id".into()),
            _ => {}
        }
    }
    Ok((job, translated.warnings))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        edit::{Edit, Shape},
        kind::PYTORCH_JOB,
    };

    fn pytorch(replicas: Value, image: &str, policy: Value) -> Object {
        let template = json!({"spec": {"containers": [{"name": "pytorch", "image": image}]}});
        let roles = json!({"Worker": {"replicas": replicas, "template": template}});
        let spec = json!({"runPolicy": policy, "pytorchReplicaSpecs": roles});
        Object::new(&PYTORCH_JOB, json!({"metadata": {"name": "j", "uid": "u"}, "spec": spec}))
    }

    #[test]
    fn edits_are_told_apart() {
        let shape = |replicas: u32, image, policy| {
            Shape::of(&job(&pytorch(replicas.into(), image, policy), &[]).unwrap().0)
        };
        let first = shape(2, "a", json!({}));
        let live = json!({"suspend": true, "schedulingPolicy": {"priorityClass": "high"}});
        assert_eq!(first.edit_to(&shape(2, "a", live)), None);
        assert_eq!(first.edit_to(&shape(3, "a", json!({}))), Some(Edit::Resized));
        assert_eq!(first.edit_to(&shape(2, "b", json!({}))), Some(Edit::Other));
    }

    #[test]
    fn a_fault_names_its_field() {
        let fault = job(&pytorch("many".into(), "a", json!({})), &[]).unwrap_err();
        assert!(fault.starts_with("spec.pytorchReplicaSpecs.Worker.replicas: "), "{fault}");
    }
}
