//! Policies, success rules, processes, mounts and ports; and manifests beside native documents.

use ganger_jobfile::{Document, Purpose, Source, print};
use serde_json::json;

use crate::{assert_refused, job, task};

const EVERYTHING: &str = r#"
suspended: true
schedule: {cron: "0 3 * * *", overlap: replace}
max_restarts: 2
policies: [{on: attempt_failed, exit: [1, 129-255], after: 5s, do: restart_job, uncounted: true}]
succeed_when: [{tasks: [a], indexes: "0,2", count: 1, wait: true}]
files: {conf: {a/b.txt: "$(@index)\n", key: {base64: AAE=, mode: 600}}}
kubernetes: {objects: [{n: 1, text: "1", octal: "0644", flag: "true", "no": no, empty: ""}]}
tasks:
  a:
    image: busybox
    replicas: 3
    ports: {http: 80, other: any}
    ready: {tcp: http}
    memory_limit: none
    container: {user: "1000", pull: never}
    mounts: [".:/work:ro", {at: /etc/c, files: conf}, {at: /k, folder: k, lasts: replica}]
    init: [echo first, {run: [proxy], sidecar: true, ready: {run: "true"}}]
    processes: [{name: one, args: ["010"]}, {image: other, run: x, memory_limit: 1Gi}]
  b: {run: x, framework: pytorch, replicas: 2, share_retries: true}
"#;

#[test]
fn every_field_survives_being_printed() {
    let read = job(EVERYTHING);
    assert_eq!(job(print(&read)), read);
    let object =
        json!({"n": 1, "text": "1", "octal": "0644", "flag": "true", "no": "no", "empty": ""});
    assert_eq!(read.kubernetes.unwrap().objects, [object]);
}

#[test]
fn short_forms_mean_what_the_long_ones_do() {
    for (short, long) in [
        ("ports: http", "ports: {http: any}"),
        ("ports: [a, b]", "ports: {a: any, b: any}"),
        ("init: [echo]", "init: [{run: echo}]"),
        ("image: i, mounts: ['d:/d:ro']", "image: i, mounts: [{host: d, at: /d, read_only: true}]"),
        (
            "policies: {on: evicted, do: fail_job}",
            "policies: [{on: evicted, do: fail_job, after: }]",
        ),
    ] {
        assert_eq!(task(short), task(long));
    }
}

#[test]
fn mistakes_are_named_with_their_field() {
    for (fields, expected) in [
        (
            "policies: [{on: attempt_faild, do: fail}]",
            "policies.0.on: unknown word `attempt_faild`; did you",
        ),
        ("policies: [{on: evicted}]", "policies.0: needs `do`"),
        ("policies: [{on: pending, do: fail_job}]", "policies.0.on: this needs `after`"),
        ("policies: [{on: task_failed, do: retry}]", "policies.0.do: this follows"),
        ("framework: torch", "framework: unknown word `torch`; use pytorch"),
        ("ports: {http: 80}", "ports.http: on the host a port is allocated"),
        ("ready: {tcp: web}", "ready.tcp: the task has no port `web`"),
        ("mounts: ['a:/b']", "mounts: have no effect without `image`"),
        ("image: i, mounts: [{at: /a, files: f}]", "mounts.0: the job has no `files` called `f`"),
        ("image: i, mounts: [{at: /a, folder: f, sub_path: ../x}]", "without `..`"),
        ("image: --privileged", "image: \"--privileged\" is not the name of an image"),
        ("init: [{image: i}]", "image"),
        ("init: [{runn: x}]", "init.0.runn: unknown field `runn`; did you mean `run`?"),
    ] {
        assert_refused(format!("tasks: {{t: {{run: x, {fields}}}}}"), expected);
    }
    assert_refused("succeed_when: [{count: 2}]\ntasks: {t: x}", "count: must be from 1 to 1");
    assert_refused("framework: jax\ntasks: {a: x, b: x}", "not clear which tasks are ranks");
}

const MANIFEST: &str = "\
apiVersion: batch/v1
kind: Job
metadata: {name: foreign}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: c
          image: busybox
";

#[test]
fn manifests_and_native_documents_keep_their_order() {
    let text =
        format!("name: first\ntasks: {{a: x}}\n---\n{MANIFEST}---\nname: last\ntasks: {{a: x}}");
    let documents = ganger_jobfile::parse_for(Purpose::Submit, text.as_bytes(), "f").unwrap();
    let names: Vec<_> =
        documents.into_iter().filter_map(Document::job).map(|job| job.name).collect();
    assert_eq!(json!(names), json!(["first", "foreign", "last"]));
}

#[test]
fn what_is_said_of_a_manifest_points_at_its_line() {
    assert_refused(
        format!("{MANIFEST}          env: [{{name: A, value: 1}}]"),
        "job.yaml:11:27: spec.template.spec.containers.0.env.0.value",
    );
    let source = Source::decode(format!("{MANIFEST}  colour: red").as_bytes(), "f").unwrap();
    let warnings = source.parse(&Purpose::Submit.into()).unwrap().warnings;
    let places: Vec<_> = warnings.iter().map(|warning| (warning.line, &*warning.field)).collect();
    assert_eq!(places, [(11, "spec.colour")]);
}
