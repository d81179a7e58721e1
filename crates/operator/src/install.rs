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
    let mut local = Vec::new();
    let mut global = Vec::new();
    for kind in KINDS.iter().filter(|kind| **kind != MPI_JOB_V2) {
        let verbs: &[&str] = match kind.sort {
            _ if *kind == VOLCANO_JOB => &["get", "list", "watch", "patch", "delete", "create"],
            Sort::Job(_) => &["list", "watch", "patch", "delete"],
            Sort::Flow | Sort::Cron => &["list", "watch", "patch"],
            Sort::Command => &["list", "watch", "delete"],
            Sort::Queue => &["get", "list", "watch", "patch"],
            Sort::Definition => &["get", "list", "watch"],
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

/// An admission policy that refuses a batch Job whose `managedBy` the cluster has dropped, as it
/// does by default before 1.32. Kubernetes would run that Job itself, past Ganger's queues.
///
/// The API server notes which fields a client has sent before it drops any.
pub fn managed_by_policy(install: &Install) -> [Value; 2] {
    let version = "admissionregistration.k8s.io/v1";
    let name = format!("{}-managed-by", install.namespace);
    let was_sent = "has(object.metadata.managedFields) && object.metadata.managedFields.exists(entry, \
        has(entry.fieldsV1) && 'f:spec' in entry.fieldsV1 && 'f:managedBy' in entry.fieldsV1['f:spec'])";
    let policy = json!({
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [{
            "apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"],
        }]},
        "validations": [{
            "expression": format!("has(object.spec.managedBy) || !({was_sent})"),
            "message": "this cluster ignores spec.managedBy, and would run the Job past Ganger's queues; \
                it needs Kubernetes 1.32, or the feature gate JobManagedBy",
        }],
    });
    let namespaces =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": install.jobs_in});
    let binding = json!({
        "policyName": name, "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchExpressions": [namespaces]}},
    });
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(
        |(kind, spec)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
    )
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
