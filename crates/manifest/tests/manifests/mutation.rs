//! Every field of every kind, replaced by values of every type.

use ganger_manifest::{Item, Severity, Translation, translate};
use serde_json::{Value, json};

use crate::support::{documents, jobs};

fn pointers(value: &Value, at: &str, found: &mut Vec<String>) {
    found.push(at.into());
    for (key, child) in value.as_object().into_iter().flatten() {
        pointers(child, &format!("{at}/{}", key.replace('/', "~1")), found);
    }
    for (position, child) in value.as_array().into_iter().flatten().enumerate() {
        pointers(child, &format!("{at}/{position}"), found);
    }
}

/// Calls `check` with a description, the value replaced and what came of it.
fn mutate(replacement: &Value, check: impl Fn(&str, &Value, Translation)) {
    let [config, manifests @ ..] = &documents(include_str!("every_field.yaml"))[..] else {
        panic!()
    };
    for manifest in manifests {
        let untouched = translate(&[manifest.clone(), config.clone()], &[]);
        assert!(
            !is_stopped(&untouched) && !untouched.items.is_empty(),
            "{:#?}",
            untouched.diagnostics
        );
        let mut places = Vec::new();
        pointers(manifest, "", &mut places);
        for place in places {
            let mut mutant = manifest.clone();
            let old = std::mem::replace(mutant.pointer_mut(&place).unwrap(), replacement.clone());
            let what = format!("{} {place} = {replacement}", manifest["kind"]);
            check(&what, &old, translate(&[mutant, config.clone()], &[]));
        }
    }
}

fn is_stopped(translation: &Translation) -> bool {
    translation.diagnostics.iter().any(|diagnostic| diagnostic.severity > Severity::Warning)
}

#[test]
fn any_value_gives_a_valid_job_or_a_reason() {
    let replacements = json!([
        null, true, -1, 0, 50_000_000, 2_000_000_000, i64::MAX, u64::MAX, 1e300,
        "", "é$(@job)/..", [], [null, 1, []], {}, {"a": {}},
    ]);
    for replacement in replacements.as_array().unwrap() {
        mutate(replacement, |what, _, translation| {
            let is_empty_list = what == r#""List" /items = []"#;
            let has_answer = is_stopped(&translation)
                || !translation.items.is_empty()
                || !translation.unsupported.is_empty();
            assert!(has_answer || is_empty_list, "{what}");
            for job in jobs(translation) {
                assert_eq!(ganger_spec::validate(&job), [], "{what}");
            }
        });
    }
}

#[test]
fn a_bare_number_is_an_error_wherever_it_is_the_wrong_type() {
    mutate(&json!(7), |what, old, translation| {
        let has_error =
            translation.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
        // A `List` is only unpacked.
        assert!(has_error || old.is_number() || what == r#""List" /apiVersion = 7"#, "{what}");
    });
}

#[track_caller]
fn assert_too_large(manifests: &[Value]) {
    let Translation { items, diagnostics, .. } = translate(manifests, &[]);
    let errors: Vec<_> =
        diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).collect();
    assert!(!items.iter().any(|(_, item)| matches!(item, Item::Job(_))));
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(errors[0].message.contains("would grow past"), "{errors:?}");
}

fn pod_template() -> Value {
    json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}})
}

fn volcano_job(tasks: usize) -> Value {
    let task = |at| json!({"name": format!("t{at}"), "replicas": 1, "template": pod_template()});
    json!({
        "apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "j"},
        "spec": {"tasks": (0..tasks).map(task).collect::<Vec<_>>()},
    })
}

#[test]
fn a_small_file_cannot_ask_for_unbounded_memory() {
    let mut manifest = volcano_job(1000);
    manifest["spec"]["plugins"] = json!({"svc": []});
    assert_too_large(&[manifest]);
}

#[test]
fn an_annotation_is_not_handed_down_without_bound() {
    let mut manifest = volcano_job(300);
    manifest["metadata"]["annotations"] = json!({"volcano.sh/revocable-zone": "z".repeat(1 << 20)});
    assert_too_large(&[manifest]);
}

#[test]
fn a_job_sets_settings_are_not_read_for_each_job_without_bound() {
    let job = json!({"spec": {"template": pod_template(), "selector": {"a": "z".repeat(1 << 20)}}});
    assert_too_large(&[json!({
        "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "j"},
        "spec": {"replicatedJobs": [{"name": "a", "replicas": 300, "template": job}]},
    })]);
}

#[test]
fn a_flows_metadata_is_not_copied_for_each_step_without_bound() {
    const VERSION: &str = "flow.volcano.sh/v1alpha1";
    let names: Vec<_> =
        (0..300).map(|flow_step| json!({"name": format!("s{flow_step}")})).collect();
    let template = |name: &Value| {
        let spec = &volcano_job(1)["spec"];
        json!({"apiVersion": VERSION, "kind": "JobTemplate", "metadata": name, "spec": spec})
    };
    let mut manifests: Vec<_> = names.iter().map(template).collect();
    let metadata = json!({"name": "f", "annotations": {"a": "z".repeat(1 << 20)}});
    manifests.push(
        json!({"apiVersion": VERSION, "kind": "JobFlow", "metadata": metadata, "spec": {"flows": names}}),
    );
    assert_too_large(&manifests);
}
