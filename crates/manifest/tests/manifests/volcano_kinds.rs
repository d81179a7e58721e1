//! Queues, flows, templates, priority classes and CronJobs.

use ganger_manifest::{Item, translate};
use serde_json::{Value, json};

use crate::{
    support::*,
    volcano::{tasks, volcano},
};

fn queues(text: &str) -> Value {
    let queue = |(_, item)| if let Item::Queue(queue) = item { json!(queue) } else { panic!() };
    translated(text).items.into_iter().map(queue).collect()
}

fn queue(spec: &str) -> String {
    manifest("scheduling.volcano.sh/v1beta1", "Queue", spec)
}

#[test]
fn a_queue_keeps_its_share_and_ceiling() {
    let text = queue(
        "weight: 3, priority: 5, parent: lab, reclaimable: true, dequeueStrategy: fifo, deserved: {cpu: 2},
         capability: {cpu: 2500m, memory: 4G, nvidia.com/gpu: 2}",
    );
    let expected = "[{name: j, parent: lab, weight: 3, precedence: 5, order: arrival, closed: true, guarantee: {cpu: '2'}, ceiling: {cpu: '2.5', memory: 4GB, gpu: '2'}}]";
    assert_eq!(
        queues(&text.replace("spec:", "status: {state: Closed, running: 2}, spec:")),
        yaml(expected)
    );
    assert_eq!(queues(&queue("parent: root")), yaml("[{name: j}]"));
    assert_eq!(diagnosed_fields(&queue("affinity: {a: b}")), ["Warning spec.affinity"]);
    assert_refused(
        &queue("deserved: {cpu: 3}, capability: {cpu: 2}"),
        "spec.deserved.cpu",
        "capability",
    );
}

#[test]
fn hierarchy_annotations_make_each_parent_once() {
    let leaf = |name, weights| {
        let annotations = format!(
            "volcano.sh/hierarchy: root/eng/{name}, volcano.sh/hierarchy-weights: {weights}"
        );
        queue("").replace("name: j", &format!("name: {name}, annotations: {{{annotations}}}"))
    };
    let expected = "[{name: root-eng, weight: 2}, {name: a, parent: root-eng, weight: 8}, {name: b, parent: root-eng, weight: 1}]";
    assert_eq!(queues(&(leaf("a", "1/2/8") + &leaf("b", "1/2/1"))), yaml(expected));
    assert_refused(
        &leaf("a", "1/2"),
        "metadata.annotations.volcano.sh/hierarchy-weights",
        "each step",
    );
}

fn job_template(name: &str) -> String {
    let spec = format!("plugins: {{svc: []}}, {}", tasks(&["name: t, replicas: 1"]));
    manifest("flow.volcano.sh/v1alpha1", "JobTemplate", &spec)
        .replace("name: j", &format!("name: {name}"))
}

fn flow(steps: &str) -> String {
    manifest("flow.volcano.sh/v1alpha1", "JobFlow", &format!("flows: [{steps}]"))
}

#[test]
fn a_flow_is_jobs_in_order_from_stored_templates_and_its_own_files() {
    let Item::Definition(stored) = translated(&job_template("a")).items.remove(0).1 else {
        panic!()
    };
    let text = flow("{name: b, dependsOn: {targets: [a]}}, {name: a}") + &job_template("b");
    let translation = translate(&documents(&text), &[stored]);
    assert_eq!(translation.diagnostics, []);
    let jobs = jobs(translation);
    assert_eq!(jobs.iter().map(|job| job.name.as_str()).collect::<Vec<_>>(), ["j-a", "j-b"]);
    assert_eq!(field(&jobs[1], "/after"), yaml("{j-a: succeeded}"));
    assert_eq!(replica(&jobs[1], "t", 0).var("VC_T_HOSTS"), "j-b-t-0.j-b");
    assert_eq!(jobs[0].labels["volcano.sh/createdByJobTemplate"], "default.a");

    assert_eq!(diagnosed_fields(&text), ["Blocker spec.flows.1.name"]);
    assert_refused(
        &flow("{name: a, dependsOn: {targets: [a]}}"),
        "spec.flows.0.dependsOn",
        "each other",
    );
    assert_refused(
        &job_template("a").replace("replicas: 1", "replicas: x"),
        "spec.tasks.0.replicas",
        "whole number",
    );
}

#[test]
fn a_priority_class_gives_its_value() {
    let class = |name, rest| {
        format!(
            "{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {name}}}, {rest}}}\n---\n"
        )
    };
    let asking =
        |class| volcano(&format!("priorityClassName: {class}, {}", tasks(&["replicas: 1"])));
    let classes = class("high", "value: 100") + &class("usual", "value: -5, globalDefault: true");
    assert_eq!(job(&(asking("high") + &classes)).priority, Some(100));
    assert_eq!(job(&(asking("null") + &classes)).priority, Some(-5));
    assert_eq!(diagnosed_fields(&asking("high")), ["Warning spec.priorityClassName"]);
    let Item::Definition(stored) = translated(&classes).items.remove(0).1 else { panic!() };
    assert_eq!(jobs(translate(&documents(&asking("high")), &[stored]))[0].priority, Some(100));
    assert_refused(&class("top", "value: 1000000001"), "value", "at most");
}

#[test]
fn cron_jobs_carry_a_schedule() {
    let cron = |settings: &str| {
        let spec =
            format!("{settings}, jobTemplate: {{spec: {{{}}}}}", tasks(&["name: t, replicas: 1"]));
        manifest("batch.volcano.sh/v1alpha1", "CronJob", &spec)
    };
    let job = job(&cron(
        "schedule: '*/5 1-3,9 ? JAN mon-fri', timeZone: Europe/Oslo, startingDeadlineSeconds: 90, suspend: true",
    ));
    let expected = "{cron: '*/5 1-3,9 ? JAN mon-fri', time_zone: Europe/Oslo, overlap: allow, start_within: 1m30s, paused: true, keep_succeeded: 3, keep_failed: 1}";
    assert_eq!(field(&job, "/schedule"), yaml(expected));
    assert_eq!(replica(&job, "t", 0).hostnames(), ["j-17-t-0"]);
    for (schedule, words) in [
        ("* * * *", "five"),
        ("0 0 * * 7", "weekday"),
        ("*/0 * * * *", "minute"),
        ("TZ=UTC 0 0 * * *", "timeZone"),
        ("@every day", "duration"),
    ] {
        assert_refused(&cron(&format!("schedule: '{schedule}'")), "spec.schedule", words);
    }
    let spec = format!(
        "schedule: '@daily', concurrencyPolicy: Replace, jobTemplate: {{spec: {{{}}}}}",
        template("Never")
    );
    let batch = crate::support::job(&manifest("batch/v1", "CronJob", &spec));
    assert_eq!(
        (field(&batch, "/schedule/overlap"), batch.tasks["main"].retries),
        (json!("replace"), 6)
    );
}
