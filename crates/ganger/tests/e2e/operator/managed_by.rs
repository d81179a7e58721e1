//! `managedBy` on a cluster that would ignore it.

use serde_json::{Value, json};

use super::rig::{Global, installed};
use crate::{
    harness::{Sandbox, wait_until},
    kubernetes::rig::{Namespace, kubectl},
    manifests::{manifest, pod},
};

/// Drops `managedBy` from the namespace's Jobs called `dropped`, as an API server does from all
/// while the feature gate is off.
fn dropping_policy(namespace: &str) -> [Value; 2] {
    let policy = json!({
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "resourceRules": [{
                "apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"],
                "resourceNames": ["dropped"], "operations": ["CREATE"],
            }],
        },
        "mutations": [{
            "patchType": "JSONPatch",
            "jsonPatch": {"expression": "[JSONPatch{op: 'remove', path: '/spec/managedBy'}]"},
        }],
    });
    let binding = json!({"policyName": namespace});
    [("MutatingAdmissionPolicy", policy), ("MutatingAdmissionPolicyBinding", binding)].map(
        |(kind, spec)| {
            let mut object = manifest("admissionregistration.k8s.io/v1beta1", kind, spec);
            object["metadata"]["name"] = namespace.into();
            object
        },
    )
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_job_is_refused_if_the_cluster_drops_its_managed_by() {
    let (namespace, g) = (Namespace::shared(), Sandbox::without_server());
    let name = &namespace.name;
    let mut policies = installed(&g, &format!("--namespace ganger-{name} --jobs-in {name}"));
    policies.retain(|object| object["kind"].as_str().unwrap().contains("AdmissionPolicy"));
    let _policies: Vec<_> =
        policies.into_iter().chain(dropping_policy(name)).map(Global::new).collect();

    let create = |job_name: &str, manager: Value| {
        let spec = json!({"managedBy": manager, "template": pod("c", "Never", "true")});
        let mut job = manifest("batch/v1", "Job", spec);
        job["metadata"]["name"] = job_name.into();
        g.write("job.json", job.to_string());
        kubectl(&format!("create -n {name} --dry-run=server -f {}", g.path("job.json").display()))
    };
    let ours = json!("ganger.dev/operator");
    wait_until("the policies to hold", || {
        create("dropped", ours.clone()).output.contains("ignores spec.managedBy")
    });
    create("kept", ours).exits(0);
    create("unmanaged", Value::Null).exits(0);
}
