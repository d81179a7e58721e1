//! What an installation needs in order to be an operator: rights, and definitions of the kinds.

use ganger_kube::install::{Install, rule};
use serde_json::{Value, json};

use crate::kind::{
    BATCH_JOB, Family, KINDS, Kind, MPI_JOB_V2, PRIORITY_CLASS, PYTORCH_JOB, QUEUE, Sort,
    VOLCANO_JOB,
};

/// The operator's roles and their bindings. It changes jobs only in the namespaces where it may run
/// them.
pub fn rights(install: &Install) -> Vec<Value> {
    let mut local = vec![rule("", &["events"], &["create"])];
    let mut global = Vec::new();
    for kind in KINDS.iter().filter(|kind| **kind != MPI_JOB_V2) {
        let verbs: &[&str] = match kind.sort {
            _ if *kind == VOLCANO_JOB => &["get", "list", "watch", "patch", "delete", "create"],
            Sort::Job(_) => &["list", "watch", "patch", "delete"],
            Sort::Flow | Sort::Cron => &["list", "watch", "patch"],
            Sort::Command => &["list", "watch", "delete"],
            Sort::Queue | Sort::Definition => &["get", "list", "watch"],
        };
        let rules = if kind.is_namespaced() { &mut local } else { &mut global };
        rules.push(rule(kind.group, &[kind.plural], verbs));
        if !matches!(kind.sort, Sort::Command | Sort::Definition) {
            rules.push(rule(kind.group, &[&format!("{}/status", kind.plural)], &["patch"]));
        }
    }
    let mut objects = install.grant("operate", &local, Some(&install.jobs_in));
    objects.extend(install.grant("queues", &global, None));
    objects
}

/// The CustomResourceDefinitions of the kinds. They check nothing: the operator does, and says what
/// is wrong in the status.
pub fn definitions() -> Vec<Value> {
    let is_custom = |kind: &&Kind| ![BATCH_JOB, PRIORITY_CLASS, MPI_JOB_V2].contains(kind);
    KINDS.iter().filter(is_custom).map(definition).collect()
}

fn definition(kind: &Kind) -> Value {
    let column = |name, form, path| json!({"name": name, "type": form, "jsonPath": path});
    let phase = column("Status", "string", ".status.state.phase");
    let (short_names, mut columns): (&[&str], _) = match kind.sort {
        Sort::Job(Family::Volcano) => {
            let least = column("minAvailable", "integer", ".status.minAvailable");
            (&["vcjob", "vj"], vec![phase, least, column("Runnings", "integer", ".status.running")])
        }
        Sort::Job(_) => (&[], vec![column("State", "string", ".status.conditions[-1:].type")]),
        Sort::Flow => (&["jf"], vec![phase]),
        Sort::Cron => (&["cronvcjob", "cronvj"], vec![]),
        Sort::Queue => (&["q"], vec![column("Parent", "string", ".spec.parent")]),
        Sort::Definition => (&["jt"], vec![]),
        Sort::Command => (&[], vec![]),
    };
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let mut subresources = json!({"status": {}});
    if *kind == PYTORCH_JOB {
        subresources["scale"] = json!({
            "specReplicasPath": ".spec.pytorchReplicaSpecs.Worker.replicas",
            "statusReplicasPath": ".status.replicaStatuses.Worker.active",
            "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
        });
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group)},
        "spec": {
            "group": kind.group, "scope": if *kind == QUEUE { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind.name, "plural": kind.plural, "shortNames": short_names},
            "versions": [{
                "name": kind.version, "served": true, "storage": true,
                "subresources": subresources, "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}
