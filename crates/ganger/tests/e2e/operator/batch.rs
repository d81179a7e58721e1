//! Kubernetes' own Jobs, whose status the API server checks strictly.

use serde_json::{Value, json};

use super::rig::Operator;
use crate::{
    harness::assert_mentions,
    manifests::{manifest, pod},
};

fn managed(o: &Operator, script: &str, mut spec: Value) -> Value {
    spec["managedBy"] = "ganger.dev/operator".into();
    spec["template"] = pod("c", "Never", &o.witness().script(script));
    manifest("batch/v1", "Job", spec)
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_managed_job_is_suspended_and_completes_and_others_are_left_alone() {
    let o = Operator::new();
    let mut own = managed(&o, "true", json!({}));
    own["spec"]["managedBy"].take();
    o.apply("own", own);
    let spec = json!({"completionMode": "Indexed", "completions": 3, "parallelism": 2});
    o.apply("j", managed(&o, "echo index $JOB_COMPLETION_INDEX; hold end", spec));
    assert_eq!(o.wait("job/j", "jsonpath={.status.ready}=2")["active"], 2);
    o.patch("job/j", json!({"spec": {"suspend": true}}));
    assert!(o.wait("job/j", "condition=Suspended")["active"].is_null());
    o.witness().release("end");
    o.patch("job/j", json!({"spec": {"suspend": false}}));

    assert_eq!(o.wait("job/j", "condition=Complete")["completedIndexes"], "0-2");
    assert_mentions(&o.kubectl("get job j"), &["Complete", "3/3"]);
    assert_mentions(&o.kubectl("logs job/j"), &["index "]);
    assert_mentions(&o.kubectl("describe job j"), &["3 Succeeded / 0 Failed", "Submitted"]);
    assert_eq!(o.jobs().len(), 1);
    o.kubectl("delete job j own");
    o.wait_until_none("pods");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_managed_job_fails_with_upstreams_reasons() {
    let o = Operator::new();
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}});
    let each = json!({"completionMode": "Indexed", "completions": 2, "backoffLimitPerIndex": 0});
    let cases = [
        ("exit 1", json!({"backoffLimit": 1}), "BackoffLimitExceeded", json!(2)),
        ("exit 3", json!({"podFailurePolicy": {"rules": [rule]}}), "PodFailurePolicy", json!(1)),
        ("exit $JOB_COMPLETION_INDEX", each, "FailedIndexes", json!(1)),
        ("hold never", json!({"activeDeadlineSeconds": 3}), "DeadlineExceeded", Value::Null),
    ];
    for (script, spec, reason, _) in &cases {
        o.apply(&reason.to_lowercase(), managed(&o, script, spec.clone()));
    }
    for (_, _, reason, failed) in cases {
        let status = o.wait(&format!("job/{}", reason.to_lowercase()), "condition=Failed");
        let last = status["conditions"].as_array().unwrap().last().unwrap();
        assert_eq!((&last["reason"], &status["failed"]), (&reason.into(), &failed), "{status}");
    }
}
