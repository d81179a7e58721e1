//! What a test cluster cannot be made to show: old events, old kubelets, outages and full nodes.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, from_value, json};

use super::*;

const END: i64 = 1_000_000;

fn at(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap().to_string()
}

/// A pod whose one container has a liveness probe, and exited with 0 after a minute.
fn pod() -> Value {
    let probe = json!({"periodSeconds": 10, "failureThreshold": 3});
    let end = json!({"exitCode": 0, "startedAt": at(END - 60), "finishedAt": at(END)});
    json!({
        "metadata": {"managedFields": [{"manager": "kubelet", "time": at(END + 2)}]},
        "spec": {"containers": [{"name": "c", "livenessProbe": probe}]},
        "status": {"containerStatuses": [{"name": "c", "state": {"terminated": end}}]},
    })
}

fn event(kind: &str, reason: &str, count: i32) -> Value {
    json!({
        "involvedObject": {"fieldPath": "spec.containers{c}"}, "lastTimestamp": at(END - 5),
        "type": kind, "reason": reason, "count": count,
    })
}

fn with_ended<T>(pod: &Value, look: impl FnOnce(EndedContainer) -> T) -> T {
    let pod: &Pod = &from_value(pod.clone()).unwrap();
    let (spec, container) = status::deciding_with_specs(pod).next().unwrap();
    look(EndedContainer { pod, spec, end: status::termination(container).unwrap() })
}

fn is_known(pod: &Value, events: Value, seconds_later: i64) -> bool {
    let events: Vec<Event> = from_value(events).unwrap();
    with_ended(pod, |ended| ended.find(&events, END + seconds_later)) == Finding::EndedByItself
}

#[test]
fn the_lack_of_a_kill_proves_nothing_once_events_may_have_expired() {
    assert!(is_known(&pod(), json!([]), 60));
    let mut slow_to_stop = pod();
    slow_to_stop["spec"]["terminationGracePeriodSeconds"] = 7200.into();
    assert!(is_known(&slow_to_stop, json!([]), 60));
    assert!(!is_known(&pod(), json!([]), 7200));
    assert!(is_known(&pod(), json!([event("Normal", "Started", 1)]), 7200));
}

#[test]
fn the_lack_of_a_kill_proves_nothing_if_the_kubelet_may_have_dropped_it() {
    let mut pod = pod();
    let warnings = json!([event("Warning", "Unhealthy", 25)]);
    assert!(!is_known(&pod, warnings.clone(), 5));
    pod["status"]["observedGeneration"] = 1.into();
    assert!(is_known(&pod, warnings, 5));
    pod["metadata"]["managedFields"][0]["time"] = at(END + 200).into();
    assert!(!is_known(&pod, json!([]), 205));
}

#[test]
fn a_probe_that_had_no_time_to_fail_cannot_have_killed_its_container() {
    let mut pod = pod();
    assert!(with_ended(&pod, |ended| ended.may_have_broken_a_rule()));
    pod["spec"]["containers"][0]["livenessProbe"]["failureThreshold"] = i32::MAX.into();
    assert!(!with_ended(&pod, |ended| ended.may_have_broken_a_rule()));
}

#[test]
fn a_container_that_ended_before_another_was_not_killed_for_storage() {
    let mut pod = pod();
    let limits = json!({"limits": {"ephemeral-storage": "1Gi"}});
    pod["spec"]["containers"] = json!([{"name": "c", "resources": limits}]);
    assert!(with_ended(&pod, |ended| ended.may_have_broken_a_rule()));
    let running = json!({"name": "other", "state": {"running": {}}});
    pod["status"]["containerStatuses"].as_array_mut().unwrap().push(running);
    assert!(!with_ended(&pod, |ended| ended.may_have_broken_a_rule()));
}

#[test]
fn a_node_that_is_short_or_shuts_down_is_not_the_pods_failure() {
    let with_status = |status| from_value::<Pod>(json!({"status": status})).unwrap();
    let message = "Pod was rejected: The node had condition: [DiskPressure]. ";
    let rejected = with_status(json!({"reason": "Evicted", "message": message}));
    assert!(status::broken_limit(&rejected).is_none() && status::disruption(&rejected).is_some());

    let shut_down = with_status(json!({"reason": "Terminated", "conditions": [{
        "type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet",
        "message": "shutdown", "lastTransitionTime": at(END + 2),
    }]}));
    let expected = status::Disruption { cause: "shutdown".into(), requested_at: None };
    assert_eq!(status::disruption(&shut_down), Some(expected));
}
