//! What manifests say of being evicted, and of evicting.

use ganger_manifest::Item;

use crate::support::*;

/// A batch Job whose pod has this `metadata`, and more fields in its `spec`.
fn batch(metadata: &str, spec: &str) -> String {
    let spec = format!("restartPolicy: Never, containers: [{{name: c, image: i}}], {spec}");
    manifest(
        "batch/v1",
        "Job",
        &format!("template: {{metadata: {{{metadata}}}, spec: {{{spec}}}}}"),
    )
}

#[test]
fn a_pod_of_any_kind_may_refuse_eviction_and_its_annotation_wins_over_its_label() {
    let preemptible = |metadata: &str| {
        job(&batch(&metadata.replace("KEY", "volcano.sh/preemptable"), "")).preemptible
    };
    assert_eq!(preemptible(""), None);
    assert_eq!(preemptible("labels: {KEY: 'false'}"), Some(false));
    assert_eq!(preemptible("annotations: {KEY: perhaps}"), Some(false));
    assert_eq!(preemptible("annotations: {KEY: 'True'}, labels: {KEY: 'false'}"), None);
}

#[test]
fn a_class_that_never_preempts_holds_whether_it_is_named_or_the_default() {
    let classes = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: rude}, value: 1}\n---\n\
        {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 2, \
        preemptionPolicy: Never, globalDefault: true}\n---\n";
    let preempts = |spec| job(&(classes.to_owned() + &batch("", spec))).preempts;
    assert_eq!(preempts("priorityClassName: rude"), None);
    assert_eq!(preempts("priorityClassName: polite"), Some(false));
    assert_eq!(preempts(""), Some(false));
    assert_eq!(job(&batch("", "preemptionPolicy: Never")).preempts, Some(false));
}

#[test]
fn a_queue_evicts_only_if_its_annotation_asks_and_it_is_reclaimable() {
    let evicts = |annotations: &str, spec: &str| {
        let text = format!(
            "{{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, \
             metadata: {{name: q, annotations: {{{annotations}}}}}, spec: {{{spec}}}}}"
        );
        let Item::Queue(queue) = translated(&text).items.remove(0).1 else { panic!() };
        (queue.preemption, diagnosed_fields(&text).len())
    };
    let asks = "ganger.dev/preemption: 'true'";
    assert_eq!(evicts("", "reclaimable: true"), (false, 1));
    assert_eq!(evicts(asks, "reclaimable: true"), (true, 0));
    assert_eq!(evicts(asks, ""), (true, 0));
    assert_eq!(evicts(asks, "reclaimable: false"), (false, 1));
}
