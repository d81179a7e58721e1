//! JobSets.

use crate::support::*;

/// Each entry is its own fields, and those of its Job but for the template.
fn set(settings: &str, entries: &[(&str, &str)]) -> String {
    let entry = |(own, job): &(&str, &str)| {
        format!("{{{own}, template: {{spec: {{{}, {job}}}}}}}", template("Never"))
    };
    let entries: Vec<_> = entries.iter().map(entry).collect();
    manifest(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        &format!("replicatedJobs: [{}], {settings}", entries.join(", ")),
    )
}

const PAIR: &[(&str, &str)] =
    &[("name: lead", ""), ("name: work, replicas: 2", "completions: 3, parallelism: 3")];

#[test]
fn each_child_is_a_task_with_upstreams_names_and_labels() {
    let text = set("network: {subdomain: net}, coordinator: {replicatedJob: lead}", PAIR);
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    assert_eq!(
        job.tasks.keys().map(|name| name.as_str()).collect::<Vec<_>>(),
        ["lead-0", "work-0", "work-1"]
    );
    let last = replica(&job, "work-1", 2);
    assert_eq!(
        (last.env(), last.hostnames()[0].as_str()),
        (vec!["JOB_COMPLETION_INDEX=2".into()], "j-work-1-2.net")
    );
    let labels = last.on_cluster()["pod"]["metadata"]["labels"].as_object().unwrap().clone();
    let own = labels.iter().filter_map(|(key, value)| {
        Some(format!("{}={}", key.strip_prefix("jobset.sigs.k8s.io/")?, value.as_str()?))
    });
    let mut own: Vec<_> = own.collect();
    own.sort();
    assert_eq!(
        own.join(" "),
        "coordinator=j-lead-0-0.net global-replicas=3 group-name=default group-replicas=3 \
         job-global-index=2 job-group-index=2 job-index=1 jobset-name=j replicatedjob-name=work \
         replicatedjob-replicas=2 restart-attempt=0"
    );
    assert_eq!(objects(&job), ["Service net"]);
    assert_eq!(
        (policies(&job.tasks["work-0"]), job.succeed_when),
        (vec!["ReplicaFailed FailJob".into()], vec![])
    );
}

#[test]
fn the_failure_policy_is_compiled_by_reason_and_target() {
    let policy = "failurePolicy: {maxRestarts: 2, rules: [
        {action: RestartJobSetAndIgnoreMaxRestarts, onJobFailureReasons: [PodFailurePolicy]},
        {action: FailJobSet, targetReplicatedJobs: [a], onJobFailureReasons: [DeadlineExceeded]},
        {action: RestartJob, targetReplicatedJobs: [b]}]}";
    let first = "activeDeadlineSeconds: 60, podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [9]}}]}";
    let job = job(&set(policy, &[("name: a", first), ("name: b", "backoffLimitPerIndex: 0")]));
    let expected = [
        "AttemptFailed 9 RestartJob uncounted",
        "ReplicaFailed RestartJob",
        "Overdue after 1m FailJob",
    ];
    assert_eq!(policies(&job.tasks["a-0"]), expected);
    assert_eq!(
        (policies(&job.tasks["b-0"]), job.max_restarts),
        (vec!["TaskFailed RestartTask".into()], Some(2))
    );
}

#[test]
fn entries_wait_for_each_other_and_the_success_policy_becomes_rules() {
    let ordered = job(&set("startupPolicy: {startupPolicyOrder: InOrder}", PAIR));
    assert_eq!(field(&ordered, "/tasks/work-1/after"), yaml("{lead-0: ready}"));
    let entries = [PAIR[1], ("name: last, dependsOn: [{name: work, status: Complete}]", "")];
    assert_eq!(
        field(&job(&set("", &entries)), "/tasks/last-0/after"),
        yaml("{work-0: succeeded, work-1: succeeded}")
    );
    let rules = |operator| {
        let policy =
            format!("successPolicy: {{operator: {operator}, targetReplicatedJobs: [work]}}");
        field(&job(&set(&policy, PAIR)), "/succeed_when")
    };
    assert_eq!(rules("All"), yaml("[{tasks: [work-0, work-1]}]"));
    assert_eq!(rules("Any"), yaml("[{tasks: [work-0]}, {tasks: [work-1]}]"));
}

#[test]
fn what_would_give_a_wrong_verdict_is_refused() {
    let early = ("name: a", "completions: 2, successPolicy: {rules: [{succeededCount: 1}]}");
    assert_eq!(
        field(&job(&set("", &[early])), "/succeed_when"),
        yaml("[{tasks: [a-0], count: 1}]")
    );
    assert_eq!(
        diagnosed_fields(&set("", &[early, PAIR[0]])),
        ["Blocker spec.replicatedJobs.0.template.spec"]
    );
    let patterns =
        "failurePolicy: {rules: [{action: FailJobSet, onJobFailureMessagePatterns: [x]}]}";
    assert_eq!(
        diagnosed_fields(&set(patterns, PAIR)),
        ["Blocker spec.failurePolicy.rules.0.onJobFailureMessagePatterns"]
    );
    let forward = [("name: a, dependsOn: [{name: lead, status: Ready}]", ""), PAIR[0]];
    assert_refused(&set("", &forward), "spec.replicatedJobs.0.dependsOn.0.name", "earlier");
    assert_refused(
        &set("", &[("name: a, replicas: 2000000000", "")]),
        "spec.replicatedJobs.0.replicas",
        "at most",
    );
}

#[test]
fn a_master_address_set_by_hand_works_on_the_host_too() {
    let container = "{name: box, image: busybox, ports: [{containerPort: 3389}],
        env: [{name: MASTER_PORT, value: '3389'}, {name: MASTER_ADDR, value: j-a-0-0.j}],
        args: ['tcp://j-a-0-1.j:$(MASTER_PORT)', j-a-0-2.j, xj-a-0-0.j, /data/j-a-0-0.j]}";
    let job = job(&set("", &[("name: a", "completions: 2, parallelism: 2")])
        .replace(BOX, &container.replace('\n', " ")));
    let pod = replica(&job, "a-0", 1);
    assert_eq!(pod.env()[1..], ["MASTER_ADDR=j-a-0-0.j", "MASTER_PORT=3389"]);
    assert_eq!(pod.on_host().env()[1..], ["MASTER_ADDR=127.0.0.1", "MASTER_PORT=40000"]);
    assert_eq!(
        pod.on_host().words(),
        ["tcp://127.0.0.1:40000", "j-a-0-2.j", "xj-a-0-0.j", "/data/j-a-0-0.j"]
    );
}
