//! The objects that a job brings, and others of the same names.

use ganger_api::JobState::Succeeded;
use serde_json::{Value, json};

use super::{obstacles::waits_for, rig::Rig};
use crate::manifests::{manifest, pod, role, volcano};

fn config(kind: &str, word: &str) -> Value {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "shared"}, field: {"word": word}})
}

/// A job that notes its name, and what it finds in the ConfigMap and the Secret that it brings.
fn bring(g: &Rig, name: &str, word: &str) -> String {
    let script = format!("note {name}-$MAP_word-$SECRET_word; hold {name}");
    let mut template = pod("c", "Never", &g.witness().script(&script));
    template["spec"]["containers"][0]["envFrom"] = json!([
        {"prefix": "MAP_", "configMapRef": {"name": "shared"}},
        {"prefix": "SECRET_", "secretRef": {"name": "shared"}},
    ]);
    let mut job = manifest("batch/v1", "Job", json!({"template": template}));
    job["metadata"]["name"] = name.into();
    g.submit(&format!("{job}\n---\n{}\n---\n{}", config("ConfigMap", word), config("Secret", word)))
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_job_sees_only_the_content_that_it_brought() {
    let g = Rig::new();
    g.namespace.apply(config("Secret", "foreign"));
    let first = bring(&g, "a", "one");
    waits_for(&g, &first, "name_in_use", &["Secret shared", "did not make it"]);

    // With the installation's label and no owner, it is what an earlier job left.
    let label = "ganger.dev/installation";
    let own: Value = g.namespace.kubectl("get configmap shared -o json").json();
    let installation = own["metadata"]["labels"][label].as_str().unwrap();
    g.namespace.kubectl(&format!("label secret shared {label}={installation}"));
    g.witness().wait_for_notes(1);

    let (alike, other) = (bring(&g, "b", "one"), bring(&g, "c", "two"));
    g.witness().wait_for_notes(2);
    waits_for(&g, &other, "name_in_use", &["ConfigMap shared", "other content"]);
    for (name, job) in [("a", first), ("b", alike), ("c", other)] {
        g.witness().release(name);
        g.ends(&job, Succeeded);
    }
    g.namespace.assert_is_empty();
    assert_eq!(g.witness().notes(), ["a-one-one", "b-one-one", "c-two-two"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_volume_that_is_missing_is_named_and_waited_for() {
    let g = Rig::new();
    let mut task = role("t", 1, "grep -q late /late/word");
    let spec = &mut task["template"]["spec"];
    spec["volumes"] = json!([{"name": "v", "configMap": {"name": "shared"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "v", "mountPath": "/late"}]);
    let job = g.submit(&volcano(json!({"tasks": [task]})).to_string());
    waits_for(&g, &job, "not_started", &["waits for a volume", "\"shared\" not found"]);
    g.namespace.apply(config("ConfigMap", "late"));
    g.ends(&job, Succeeded);
}
