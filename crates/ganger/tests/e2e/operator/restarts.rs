//! Containers that the kubelet starts again within their pod.

use serde_json::{Value, json};

use super::{rig::Operator, volcano::command};
use crate::{
    harness::{assert_mentions, wait_until},
    manifests::{pod, volcano},
};

/// A job of one pod under `OnFailure`, with an `emptyDir` at `/work`.
fn job(o: &Operator, script: &str, mut task: Value) -> Value {
    let mut template = pod("c", "OnFailure", &o.witness().script(script));
    template["spec"]["volumes"] = json!([{"name": "work", "emptyDir": {}}]);
    template["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "work", "mountPath": "/work"}]);
    task["name"] = "t".into();
    task["replicas"] = 1.into();
    task["template"] = template;
    volcano(json!({"tasks": [task]}))
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn on_failure_keeps_the_pod_and_its_files_until_its_restarts_reach_a_limit() {
    let o = Operator::new();
    let resume = "[ -e /work/saved ] && { hold end; echo resumed; exit; }; touch /work/saved; echo saved; exit 1";
    o.apply("resume", job(&o, resume, json!({})));
    let policies = json!([{"event": "TaskFailed", "action": "TerminateJob"}]);
    o.apply("limit", job(&o, "exit 7", json!({"maxRetry": 1, "policies": policies})));
    let policies = json!([{"event": "PodFailed", "action": "TerminateJob"}]);
    o.apply("loop", job(&o, "exit 1", json!({"maxRetry": 1, "policies": policies})));
    let mut training = o.training(["PyTorchJob", "pytorch", "pytorch"], &[("Worker", 2, "exit 5")]);
    training["spec"]["runPolicy"] = json!({"backoffLimit": 2});
    training["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "OnFailure".into();
    o.apply("training", training);

    // A kubelet drops the log of one run once the next has ended.
    o.wait_for_phase("vcjob/resume", "Running");
    wait_until("the first run's output", || o.ok("logs resume").text().contains("saved"));
    o.witness().release("end");
    let status = o.wait_for_phase("vcjob/resume", "Completed");
    assert_eq!((&status["failed"], &status["retryCount"]), (&Value::Null, &Value::Null));
    assert_eq!(o.get("pod/resume-t-0")["status"]["containerStatuses"][0]["restartCount"], 1);
    let log = o.ok("logs resume");
    let lines = log.text().lines().filter(|line| !line.starts_with("ganger: "));
    assert_eq!(Vec::from_iter(lines), ["saved", "resumed"]);

    let status = o.wait_for_phase("vcjob/limit", "Terminated");
    assert_mentions(&status["state"].to_string(), &["code 7"]);
    let status = o.wait("pytorchjob/training", "condition=Failed");
    assert_mentions(&status["conditions"].to_string(), &["code 5"]);
    assert!(o.replicas("training/worker").iter().all(|replica| replica.attempts <= 1));

    // A pod that is deleted or stopped between two of its runs has not failed.
    let wait_for_restart = |not: &Value| {
        let mut uid = Value::Null;
        wait_until("a restart", || {
            let pods = o.namespace.pods();
            let Some(pod) = pods.iter().find(|pod| pod["metadata"]["name"] == "loop-t-0") else {
                return false;
            };
            uid = pod["metadata"]["uid"].clone();
            uid != *not && pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0)
        });
        uid
    };
    let first = wait_for_restart(&Value::Null);
    o.kubectl("delete pod loop-t-0 --wait=false");
    wait_for_restart(&first);
    command(&o, "AbortJob", "Job", "loop");
    assert_eq!(o.wait_for_phase("vcjob/loop", "Aborted")["failed"], Value::Null);
}
