//! Kubernetes' own Job.

use ganger_spec::Span;

use crate::support::*;

pub fn batch(settings: &str) -> String {
    manifest("batch/v1", "Job", &format!("{}, {settings}", template("Never")))
}

#[test]
fn all_pods_share_the_backoff_limit() {
    let text = batch("completions: 10, parallelism: 3, activeDeadlineSeconds: 90");
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    let task = &job.tasks["main"];
    assert_eq!((task.replicas, task.parallelism, &task.gang), (Some(10), Some(3), &None));
    assert_eq!((task.retries, task.share_retries, task.backoff), (6, true, Some(Span::secs(10))));
    assert_eq!(policies(task), ["ReplicaFailed FailJob"]);
    assert_eq!((job.timeout, job.succeed_when.len()), (Some(Span::secs(90)), 0));
    assert!(job.suspend_resets_timeout);
    assert_eq!(replica(&job, "main", 4).env(), [""; 0]);
    assert_eq!(replica(&job, "main", 4).on_cluster()["pod"]["metadata"]["name"], "j-x7k2q");
    assert_eq!(self::job(&batch("completions: 5")).tasks["main"].parallelism, Some(1));
}

#[test]
fn a_work_queue_needs_one_success_and_waits_for_the_rest() {
    let job = job(&batch("parallelism: 3"));
    assert_eq!((job.tasks["main"].replicas, job.tasks["main"].parallelism), (Some(3), Some(3)));
    assert_eq!(field(&job, "/succeed_when"), yaml("[{tasks: [main], count: 1, wait: true}]"));
}

#[test]
fn an_indexed_job_has_limits_and_rules_by_index() {
    let job = job(&batch(
        "completionMode: Indexed, completions: 6, parallelism: 6, backoffLimitPerIndex: 1, maxFailedIndexes: 2,
         successPolicy: {rules: [{succeededIndexes: '0,2-3', succeededCount: 2}, {succeededCount: 5}]}",
    ));
    let task = &job.tasks["main"];
    let third = replica(&job, "main", 2);
    assert_eq!(
        (third.env(), third.hostnames()),
        (vec!["JOB_COMPLETION_INDEX=2".into()], vec!["j-2".into()])
    );
    assert_eq!(
        (task.retries, task.share_retries, task.policies.len(), job.max_failures),
        (1, false, 0, Some(3))
    );
    let rules = "[{tasks: [main], indexes: '0,2-3', count: 2}, {tasks: [main], count: 5}]";
    assert_eq!(field(&job, "/succeed_when"), yaml(rules));
}

#[test]
fn pod_failure_rules_keep_their_order() {
    let job = job(&batch(
        "completionMode: Indexed, completions: 2, backoffLimitPerIndex: 3, podFailurePolicy: {rules: [
           {action: Ignore, onExitCodes: {operator: In, values: [75]}},
           {action: FailIndex, onExitCodes: {containerName: box, operator: In, values: [2, 3, 4, 9]}},
           {action: Count, onPodConditions: [{type: DisruptionTarget}]},
           {action: FailJob, onExitCodes: {operator: NotIn, values: [0, 1, 137]}}]}",
    ));
    assert_eq!(
        policies(&job.tasks["main"]),
        [
            "AttemptFailed 75 RestartReplica uncounted",
            "AttemptFailed 2-4 9 Fail",
            "Evicted Retry",
            "AttemptFailed 2-136 138-255 FailJob",
        ]
    );
}

#[test]
fn a_rule_for_one_container_is_refused_if_another_can_fail_the_pod() {
    let text = batch(
        "podFailurePolicy: {rules: [
           {action: Ignore, onExitCodes: {containerName: box, operator: In, values: [42]}}]}",
    );
    let beside = |others| diagnosed_fields(&text.replace("containers: [", others));
    let refused = ["Blocker spec.podFailurePolicy.rules.0.onExitCodes.containerName"];
    assert_eq!(beside("containers: [{name: b, image: b}, "), refused);
    assert_eq!(beside("initContainers: [{name: b, image: b}], containers: ["), refused);
    let sidecar = "initContainers: [{name: b, image: b, restartPolicy: Always}], containers: [";
    assert_eq!(beside(sidecar), [""; 0]);
}

#[test]
fn suspend_holds_unless_kueue_would_lift_it() {
    assert!(job(&batch("suspend: true")).suspended);
    let queued = batch("suspend: true")
        .replace("name: j", "generateName: j-, labels: {kueue.x-k8s.io/queue-name: q}");
    assert_eq!(diagnosed_fields(&queued), ["Warning spec.suspend"]);
    let job = job(&queued);
    assert_eq!(
        (job.suspended, job.name.as_str(), job.queue.as_ref(), job.labels.len()),
        (false, "j", None, 1)
    );
    assert_eq!(replica(&job, "main", 0).on_cluster()["pod"]["metadata"]["name"], "j-17-x7k2q");
}

#[test]
fn what_upstream_rejects_is_an_error_at_its_field() {
    let rule = |rule| format!("podFailurePolicy: {{rules: [{{{rule}}}]}}");
    for (settings, path, words) in [
        ("completionMode: Indexed, parallelism: 2", "completions", "required"),
        ("backoffLimitPerIndex: 1", "backoffLimitPerIndex", "Indexed"),
        ("maxFailedIndexes: 1", "maxFailedIndexes", "backoffLimitPerIndex"),
        ("activeDeadlineSeconds: 0", "activeDeadlineSeconds", "at least 1"),
        ("successPolicy: {rules: [{succeededCount: 1}]}", "successPolicy", "Indexed"),
        (
            "completionMode: Indexed, successPolicy: {rules: [{succeededIndexes: '1'}]}",
            "successPolicy.rules.0.succeededIndexes",
            "less than",
        ),
        (&rule("action: Count"), "podFailurePolicy.rules.0", "exactly one"),
        (
            &rule("action: Count, onExitCodes: {operator: In, values: [2, 1]}"),
            "podFailurePolicy.rules.0.onExitCodes.values",
            "rise",
        ),
    ] {
        assert_refused(&batch(settings), &format!("spec.{path}"), words);
    }
    for (policy, words) in [("Always", "not allowed"), ("null", "required")] {
        assert_refused(
            &batch("").replace("Never", policy),
            "spec.template.spec.restartPolicy",
            words,
        );
    }
}
