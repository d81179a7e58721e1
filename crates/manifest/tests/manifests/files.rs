//! What a file may hold besides jobs, and what is said of fields that nothing reads.

use crate::{batch::batch, support::*};

#[test]
fn a_field_that_nothing_reads_is_named() {
    let text = batch("backofLimit: 1, colour: red, notes: null")
        .replace("name: j", "name: j, uid: u, resourceVersion: '3'")
        .replace("kind: Job", "kind: Job, status: {active: 1}")
        .replace(
            "image: busybox",
            "image: busybox, securityContext: {readOnlyRootFilesystem: true}",
        );
    assert_eq!(
        diagnostics(&text),
        [
            "Warning spec.backofLimit: is ignored; did you mean `backoffLimit`?",
            "Warning spec.colour: is ignored",
            "Warning* spec.template.spec.containers.0.securityContext.readOnlyRootFilesystem: is \
             ignored without a cluster",
        ]
    );
}

#[test]
fn a_bad_manifest_holds_up_no_other() {
    let translation = translated(&(batch("").replace("busybox", "7") + &batch("")));
    assert_eq!(
        translation.diagnostics.iter().map(|diagnostic| diagnostic.document).collect::<Vec<_>>(),
        [0]
    );
    assert_eq!(translation.items.iter().map(|(document, _)| *document).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_list_stands_for_its_items() {
    let items = [batch(""), manifest("v1", "Service", "type: ClusterIP")]
        .map(|item| item.replace("\n---\n", ""));
    let text = format!("{{apiVersion: v1, kind: List, items: [{}]}}", items.join(", "));
    assert_eq!(diagnostics(&text), ["Warning items.1.kind: this Service is not created"]);
    assert_eq!(job(&text).name.as_str(), "j");
}

#[test]
fn any_other_kind_is_named_and_left_out() {
    for (version, kind) in [
        ("apps/v1", "StatefulSet"),
        ("v1", "Pod"),
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("serving.knative.dev/v1", "Service"),
        ("rabbitmq.com/v1beta1", "Queue"),
        ("dataflow.example.com/v1", "Job"),
    ] {
        let text = manifest(version, kind, "") + &batch("");
        assert_eq!(diagnostics(&text), [format!("Warning kind: this {kind} is not created")]);
        let translation = translated(&text);
        assert_eq!((translation.items.len(), translation.unsupported.len()), (1, 1));
    }
}

#[test]
fn a_typo_in_a_kind_or_a_version_is_refused() {
    for version in ["v1", "batch/v1beta1", "bach/v1", "kubeflow.org/v1"] {
        assert_refused(&manifest(version, "Job", ""), "apiVersion", "batch/v1");
    }
    assert_refused(&manifest("kubeflow.org/v1", "PytorchJob", ""), "kind", "`PyTorchJob`?");
    assert_refused(&manifest("kubeflow.org/v1beta2", "TFJob", ""), "apiVersion", "kubeflow.org/v1");
    assert_refused(&batch("").replace("name: j", "name: J_1"), "metadata.name", "lower-case");
}

#[test]
fn a_config_is_checked_and_is_not_kept() {
    let secret =
        |data| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {{{data}}}}}");
    assert_eq!(diagnosed_fields(&secret("a: eA==")), ["Warning metadata.name"]);
    assert_refused(&secret("a: '?'"), "data.a", "base64");
    assert_refused(&secret("../a: eA=="), "data.../a", "a key");
}
