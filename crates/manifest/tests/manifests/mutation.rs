//! Every field of every kind, replaced by values of every type.

use ganger_manifest::{Severity, Translation, translate};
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
        assert!(!is_stopped(&untouched) && !untouched.items.is_empty(), "{:#?}", untouched.remarks);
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
    translation.remarks.iter().any(|remark| remark.severity > Severity::Warning)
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
            let has_answer = is_stopped(&translation) || !translation.items.is_empty();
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
        let has_error = translation.remarks.iter().any(|it| it.severity == Severity::Error);
        // A `List` is only unpacked.
        assert!(has_error || old.is_number() || what == r#""List" /apiVersion = 7"#, "{what}");
    });
}

#[test]
fn a_small_file_cannot_ask_for_unbounded_memory() {
    let task = |at| json!({"name": format!("t{at}"), "replicas": 1, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}});
    let tasks: Vec<_> = (0..1000).map(task).collect();
    let manifest = json!({
        "apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "j"},
        "spec": {"plugins": {"svc": []}, "tasks": tasks},
    });
    let Translation { items, remarks } = translate(&[manifest], &[]);
    let errors: Vec<_> = remarks.iter().filter(|it| it.severity == Severity::Error).collect();
    assert_eq!((items.len(), errors.len()), (0, 1));
    assert!(errors[0].message.contains("would grow past"), "{errors:?}");
}
