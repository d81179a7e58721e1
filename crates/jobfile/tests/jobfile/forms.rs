//! The different ways to write the same thing.

use ganger_jobfile::parse;
use ganger_spec::{Command, Item};

use crate::{job, task};

#[test]
fn short_forms_equal_long_ones() {
    for (short, long) in [
        ("after: a", "after: {a: succeeded}"),
        ("after_any: [a, {b: failed}]", "after_any: {a: succeeded, b: failed}"),
        ("retries: 1, retry_on: 75", "retries: '1', retry_on: ['75']"),
        ("env: [A=1, B=x=y, C=]", "env: {A: 1, B: x=y, C: }"),
        ("allow_failure: Yes, sidecar: off", "allow_failure: true"),
        ("timeout: 90m, replicas: 1_000", "timeout: 1h30m, replicas: 1000"),
        ("resources: {memory: 4GB, cpu: 500m}", "resources: {memory: 4000000000, cpu: 0.5}"),
        ("replicas: 1e3, resources: {cpu: 5E-01}", "replicas: 1000, resources: {cpu: 0.5}"),
        ("env: , timeout: null, ready: ~", ""),
    ] {
        assert_eq!(task(short), task(long), "{short}");
    }
    assert_eq!(job("tasks: {a: x, b: [y]}"), job("tasks: {a: {run: x}, b: {run: [y]}}"));
    assert_eq!(job("after: 7\ntasks: {a: x}"), job("after: {7: succeeded}\ntasks: {a: x}"));
}

#[test]
fn values_are_the_text_as_typed() {
    let typed = ["3.10", "true", "010", "no", "1e3", "0x1F", "null", "~", "12:30"];
    let task = task(&format!("workdir: ~, each: [{}]", typed.join(", ")));
    assert_eq!(task.listed_items(), typed.map(|text| Item::Text(text.into())));
    assert_eq!(task.workdir.unwrap(), "~");
    assert_eq!(job("tasks: {a: true}").tasks[0].run, Command::Shell("true".into()));
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later_ones() {
    let merged = "
x-one: &one {retries: 1, timeout: 1s}
x-two: &two {<<: *one, retries: 2, grace: 2s}
x-three: &three {grace: 3s, run: &command x}
tasks:
  a: {timeout: 9s, <<: [*two, *three]}
  b: *command";
    let plain = "tasks: {a: {run: x, retries: 2, timeout: 9s, grace: 2s}, b: x}";
    assert_eq!(job(merged), job(plain));
}

#[test]
fn each_document_that_is_not_empty_is_a_job() {
    let text = "---\n---\nname: one\ntasks: {a: x}\n...\n---\n# none\n---\nkind: job\ntasks: {a: x}\n---\n";
    let jobs = parse(text.as_bytes(), "dir/two.yaml").unwrap();
    assert_eq!(jobs.iter().map(|job| job.name.as_str()).collect::<Vec<_>>(), ["one", "two"]);
}
