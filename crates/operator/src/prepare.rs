//! Turning an object into what Ganger runs for it, by the same translation as for a file.

use std::ops::RangeInclusive;

use ganger_manifest::{Context, Definition, Item, Severity, translate_in};
use ganger_spec::JobSpec;

use crate::{
    edit::{digest, digest_without_sizes},
    kind::{Family, Sort},
    minimums,
    object::Object,
};

/// More errors or warnings than this would not fit an event.
const MAX_DIAGNOSTICS: usize = 5;

/// What an object stands for, and warnings about its manifest.
pub struct Translated {
    pub items: Vec<Item>,
    pub warnings: Vec<String>,
}

/// An error names the fields at fault.
pub fn translated(object: &Object, classes: &[Definition]) -> Result<Translated, String> {
    let context = Context { stored: classes, for_operator: true, ..Context::default() };
    let translation = translate_in(context, &[minimums::filled_in(object)]);
    // A flow's templates are looked up when their turn comes.
    let least_fault =
        if object.kind.sort == Sort::Flow { Severity::Error } else { Severity::Blocker };
    let lines = |severities: RangeInclusive<Severity>| -> Vec<String> {
        translation
            .diagnostics
            .iter()
            .filter(|diagnostic| {
                !diagnostic.only_off_cluster && severities.contains(&diagnostic.severity)
            })
            .take(MAX_DIAGNOSTICS)
            .map(|diagnostic| format!("{}: {}", diagnostic.path, diagnostic.message))
            .collect()
    };
    let faults = lines(least_fault..=Severity::Error);
    if !faults.is_empty() {
        return Err(faults.join("; "));
    }
    let warnings = lines(Severity::Warning..=Severity::Warning);
    Ok(Translated {
        items: translation.items.into_iter().map(|(_, item)| item).collect(),
        warnings,
    })
}

impl Translated {
    pub fn take_job(&mut self) -> Result<JobSpec, String> {
        match self.items.pop() {
            Some(Item::Job(job)) => Ok(*job),
            _ => Err("spec: it cannot be translated; `ganger check` says why".into()),
        }
    }
}

/// A job that is ready to be submitted, and warnings about its manifest.
#[derive(Debug)]
pub struct Prepared {
    pub job: JobSpec,
    pub warnings: Vec<String>,
}

pub fn job(object: &Object, classes: &[Definition]) -> Result<Prepared, String> {
    let mut translated = translated(object, classes)?;
    let mut job = translated.take_job()?;
    // The object expires by its own TTL, and the job must outlast the writing of its last status.
    job.ttl = None;
    job.suspended = object.is_suspended().unwrap_or(false);
    let cluster = job.kubernetes.get_or_insert_default();
    cluster.owner = Some(object.owner_reference());
    cluster.digest = Some(digest(object));
    cluster.digest_without_sizes = cluster.resizable.then(|| digest_without_sizes(object));

    let has_chief = job.tasks.keys().any(|name| {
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
            Some(Family::Kubeflow(_)) if !has_chief && name.as_str() == "worker" => {
                part.labels_of_first
                    .insert("training.kubeflow.org/job-role".into(), "master".into());
            }
            Some(Family::Volcano) => part.partition_label = Some("volcano.sh/partition-id".into()),
            _ => {}
        }
    }
    Ok(Prepared { job, warnings: translated.warnings })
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
    fn a_resize_is_told_from_other_edits_and_from_those_that_a_job_can_follow() {
        let shape = |replicas: u32, image, policy| {
            Shape::of(&job(&pytorch(replicas.into(), image, policy), &[]).unwrap().job)
        };
        let first = shape(2, "a", json!({}));
        let live = json!({"suspend": true, "schedulingPolicy": {"priorityClass": "high"}});
        assert_eq!(first.edit_to(&shape(2, "a", live)), None);
        assert_eq!(first.edit_to(&shape(3, "a", json!({}))), Some(Edit::ResizeByRestart));
        assert_eq!(first.edit_to(&shape(2, "b", json!({}))), Some(Edit::Other));
    }

    #[test]
    fn an_elastic_job_is_resized_in_place_unless_more_has_changed() {
        let shape = |replicas: u32, most: u32, image| {
            let mut object = pytorch(replicas.into(), image, json!({}));
            object.value["spec"]["elasticPolicy"] = json!({"minReplicas": 1, "maxReplicas": most});
            Shape::of(&job(&object, &[]).unwrap().job)
        };
        let first = shape(2, 4, "a");
        for (replicas, most) in [(3, 4), (0, 4), (2, 8)] {
            assert_eq!(first.edit_to(&shape(replicas, most, "a")), Some(Edit::ResizeInPlace));
        }
        assert_eq!(first.edit_to(&shape(3, 4, "b")), Some(Edit::Other));
    }

    #[test]
    fn a_job_that_kueue_holds_is_suspended_without_a_warning() {
        let mut object = pytorch(1.into(), "a", json!({"suspend": true}));
        object.value["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "q"});
        let Prepared { job, warnings } = job(&object, &[]).unwrap();
        assert_eq!((job.suspended, warnings), (true, Vec::new()));
    }

    #[test]
    fn a_fault_names_its_field() {
        let fault = job(&pytorch("many".into(), "a", json!({})), &[]).unwrap_err();
        assert!(fault.starts_with("spec.pytorchReplicaSpecs.Worker.replicas: "), "{fault}");
    }
}
