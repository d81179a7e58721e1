//! Gangs, placement, priority, and documents that are queues.

use ganger_jobfile::{Document, Purpose, parse_for};
use ganger_spec::{Gang, Restart};

use crate::{assert_refused, job, task};

const MIXED: &str = "kind: queue\nname: q\n---\nqueue: q\ntasks: {a: x}";

#[track_caller]
fn assert_refused_for(purpose: Purpose, text: &str, expected: &str) {
    let found = parse_for(purpose, text.as_bytes(), "q.yaml").unwrap_err().problems;
    let found: Vec<_> = found.iter().map(ToString::to_string).collect();
    assert!(matches!(&found[..], [only] if only.contains(expected)), "{expected:?}: {found:#?}");
}

#[test]
fn a_gang_is_a_flag_a_name_or_a_map() {
    let ring = || "ring".parse().ok();
    assert_eq!(task("gang: false").gang, None);
    assert_eq!(task("gang: true").gang, Some(Gang::default()));
    assert_eq!(task("gang: ring").gang, Some(Gang { name: ring(), ..Gang::default() }));
    assert_eq!(
        task("replicas: 3, gang: {name: ring, min: 2, restart: member}").gang,
        Some(Gang { name: ring(), min: Some(2), restart: Restart::Member, tolerant: false })
    );
}

#[test]
fn a_priority_may_be_negative() {
    assert_eq!(job("priority: -5\ntasks: {a: x}").priority, Some(-5));
    assert_refused("priority: high\ntasks: {a: x}", "a whole number from -2147483648 to");
}

#[test]
fn mistakes_in_a_task_get_advice() {
    for (fields, expected) in [
        ("gang: 4", "`{min: 4}`"),
        ("gang: [a]", "expected `true`, a gang's name or a map"),
        ("gang: {min: 2}", "gang.min: must be from 1 to the number of replicas"),
        ("gang: {minAvailable: 1}", "did you mean `min`?"),
        ("gang: {restart: all}", "`gang` or `member`"),
        ("placement: {stratgy: pack}", "did you mean `strategy`?"),
        ("selector: {disk: ssd}", "belongs under `placement`"),
        ("priority: 1", "belongs to the job"),
    ] {
        assert_refused(format!("tasks: {{a: {{run: x, {fields}}}}}"), expected);
    }
}

#[test]
fn mistakes_in_a_queue_get_advice() {
    assert_refused_for(Purpose::Apply, "kind: queue\nweight: 2", "a queue needs a `name`");
    for (fields, expected) in [
        ("weight: 0", "weight: expected a whole number from 1 to 65535"),
        ("capability: {cpu: 1}", "did you mean `ceiling`?"),
        ("gpu: 1", "belongs under `guarantee` or `ceiling`"),
        ("parent: q", "its own parent"),
        ("guarantee: {gpu: 3}, ceiling: {gpu: 2}", "guarantee.gpu: is more than the `ceiling`"),
        ("per_gpu: {gpu: 1}", "per_gpu.gpu: only `cpu` and `memory`"),
        ("order: fifo", "`short_first` or `arrival`"),
    ] {
        let text = format!("{{kind: queue, name: q, {fields}}}");
        assert_refused_for(Purpose::Apply, &text, expected);
    }
}

#[test]
fn a_file_holds_a_queue_once() {
    let text = "{kind: queue, name: q}\n---\n{kind: queue, name: q}";
    assert_refused_for(Purpose::Apply, text, "q.yaml:3:15: the queue `q` is given twice");
}

#[test]
fn a_kind_in_the_wrong_place_names_the_command_for_it() {
    assert_refused_for(Purpose::Submit, "{kind: queue, name: q}", "q.yaml:1:2: a queue is not run");
    assert_refused_for(Purpose::Apply, MIXED, "q.yaml:4:1: `ganger apply` takes");
    let both = parse_for(Purpose::Submit, MIXED.as_bytes(), "q.yaml").unwrap();
    assert!(matches!(both[..], [Document::Queue(_), Document::Job(_)]));
}
