//! The `kubernetes` fields of the first schema, which could hold any JSON.

use ganger_spec::{Env, JobSpec, KubernetesJob, KubernetesTask};
use ganger_store::{Batch, Op, Store};
use serde_json::{Value, json};

use super::Rig;
use crate::keys;

/// Opens a store with a live job of the first schema that has these parts, and returns its spec.
fn open_with(job_part: &Value, task_part: &Value) -> JobSpec {
    let mut rig = Rig::new();
    let job = rig.submit(json!({"suspended": true}), Env::new());
    rig.settle();

    let task = json!({"run": ["true"], "kubernetes": task_part});
    let spec = json!({"name": "job", "tasks": {"main": task}, "kubernetes": job_part});
    let submission = json!({"spec": spec, "folder": "/"}).to_string();
    let ops = vec![
        Op::Put { key: keys::submission(job).u32(0).0, value: submission.into_bytes() },
        Op::Delete { key: keys::schema().0 },
    ];
    let mut store = rig.store().inner.clone();
    store.commit(&Batch { fence: store.revision().unwrap(), ops, watermark: 0 }).unwrap();
    Rig::on(store).controller.core().job(job).unwrap().plan().spec().clone()
}

/// The parts have every field that the first release's manifests, operator and engine wrote.
#[test]
fn a_job_from_a_manifest_or_the_operator_keeps_every_field() {
    let job_part = json!({
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "name": "train",
        "namespace": "lab",
        "objects": [{"kind": "Service", "spec": {"clusterIP": "None", "selector": null}}],
        "owner": {"kind": "PyTorchJob", "uid": "u", "controller": true},
        "digest": u32::MAX,
    });
    let task_part = json!({
        "pod": {"kind": "Pod", "spec": {"activeDeadlineSeconds": 60, "newerField": [1.5, -1]}},
        "objects": [{"kind": "ConfigMap"}],
        "labels_of_first": {"training.kubeflow.org/job-role": "master"},
        "partition_label": "volcano.sh/partition-id",
    });
    let spec = open_with(&job_part, &task_part);
    assert_eq!(json!(spec.kubernetes), job_part);
    assert_eq!(json!(spec.tasks[0].kubernetes), task_part);
}

#[test]
fn unknown_and_ill_typed_fields_are_dropped_and_the_others_stay() {
    let spec = open_with(
        &json!({"namespace": "lab", "name": 7, "digest": "x", "objects": {}, "unknown": 1}),
        &json!({"partition_label": "part", "labels_of_first": [], "unknown": 1}),
    );
    let job_part = KubernetesJob { namespace: Some("lab".into()), ..KubernetesJob::default() };
    let task_part =
        KubernetesTask { partition_label: Some("part".into()), ..KubernetesTask::default() };
    assert_eq!(json!(spec.kubernetes), json!(job_part));
    assert_eq!(json!(spec.tasks[0].kubernetes), json!(task_part));
}

/// The mere presence of a part changes how a task is run, so an empty one must take its place.
#[test]
fn a_part_that_is_no_object_becomes_empty_and_a_null_one_stays_absent() {
    for part in [json!("text"), json!(7), json!(true), json!(["a"])] {
        let spec = open_with(&part, &part);
        assert_eq!(json!(spec.kubernetes), json!(KubernetesJob::default()), "{part}");
        assert_eq!(json!(spec.tasks[0].kubernetes), json!(KubernetesTask::default()), "{part}");
    }
    let spec = open_with(&Value::Null, &Value::Null);
    assert!(spec.kubernetes.is_none() && spec.tasks[0].kubernetes.is_none());
}
