//! What people are told about their mistakes.

use crate::{assert_refused, problems, rejection};

#[test]
fn a_problem_is_shown_in_its_line() {
    let rejection = rejection("tasks:\n  a:\n    run: x\n    timout: 1h\n");
    let shown = "\
error: job.yaml:4:5: tasks.a.timout: unknown field `timout`; did you mean `timeout`?
  |
4 |     timout: 1h
  |     ^^^^^^";
    assert_eq!(rejection.to_string(), shown);
    assert_eq!(
        serde_json::to_value(&rejection.problems).unwrap(),
        serde_json::json!([{
            "file": "job.yaml", "line": 4, "column": 5, "field": "tasks.a.timout",
            "message": "unknown field `timout`; did you mean `timeout`?",
        }])
    );
}

#[test]
fn all_problems_come_at_once_in_order_and_without_echoes() {
    let text = "tasks:\n  test: {run: x, after: [biuld]}\n  build: {rnu: x}\nttl: 7\n";
    assert_eq!(
        problems(text),
        [
            "job.yaml:2:26: tasks.test.after.biuld: there is no task `biuld`; did you mean `build`?",
            "job.yaml:3:11: tasks.build.rnu: unknown field `rnu`; did you mean `run`?",
            "job.yaml:4:6: ttl: \"7\" needs a unit, such as `7s` or `7m`",
        ]
    );
}

#[test]
fn every_bad_field_of_a_task_is_reported_and_the_good_ones_are_still_validated() {
    let text = "\
tasks:
  a: {run: x, retries: -1, grace: [1s], shell: {}, on_lost: skip, finally: maybe}
  b: {run: x, replicas: 0}
priority: high";
    assert_eq!(
        problems(text),
        [
            r#"job.yaml:2:24: tasks.a.retries: expected a whole number from 0 to 4294967295, found "-1""#,
            "job.yaml:2:35: tasks.a.grace: expected a single value, found a list",
            "job.yaml:2:48: tasks.a.shell: expected text, found a map; quote it to make it text",
            r#"job.yaml:2:61: tasks.a.on_lost: expected `retry` or `fail`, found "skip""#,
            r#"job.yaml:2:76: tasks.a.finally: expected `true` or `false`, found "maybe""#,
            "job.yaml:3:15: tasks.b.replicas: must be at least 1",
            r#"job.yaml:4:11: priority: expected a whole number from -2147483648 to 2147483647, found "high""#,
        ]
    );
}

#[test]
fn each_mistake_gets_one_message_that_names_it() {
    for (text, expected) in [
        ("tasks: {a: x, a: y}", "1:15: tasks.a: `a` is given twice"),
        ("env: [A=1, A=2]\ntasks: {a: x}", "env.1: `A` is given twice"),
        ("env: [A]\ntasks: {a: x}", "expected `NAME=value`, found \"A\""),
        ("kind: service\nrun: x", "a service is not run"),
        ("kind: jbo", "expected `job`"),
        ("kind: Job\nmetadata: {}\nspec: {}", "which needs `apiVersion`"),
        ("run: x", "`run` belongs to a task"),
        ("tasks: {a: {run: x, ttl: 1d}}", "`ttl` belongs to the job"),
        ("tasks: {a: {run: x, cpu: 1}}", "under a task's `resources`"),
        ("tasks: {a: {command: x}}", "did you mean `run`?"),
        ("tasks: {a: {run: x, resources: {memroy: 4Gi}}}", "did you mean `memory`?"),
        ("tasks: {a: {run: x, ready: {tcp: 70000}}}", "from 1 to 65535"),
        ("tasks: {a: {run: x, ready: {tcp: 1, run: y}}}", "expected exactly one of"),
        ("tasks: {a: x, b: {run: x, after: [a, a: failed]}}", "two conditions"),
        ("tasks:\n  a:\n    run: x\n    each:\n", "tasks.a.each: expected a list"),
        ("tasks:\n  a: x\n  retries: 3\n", "indented like a task"),
        ("tasks:\n  a:\n", "2:3: tasks.a: a task needs a command"),
        ("tasks: [a]", "expected a map from names to tasks"),
        ("name: n", "tasks: a job needs at least one task"),
        ("```yaml\ntasks: {a: x}\n```", "remove the Markdown fence"),
        ("// note\n{\"tasks\":{}}", "a comment starts with `#`"),
        ("tasks:\n\u{a0}\u{a0}a: x", "no-break space"),
        ("tasks: \u{9b}2J", "unexpected character"),
        ("echo hi", "expected a job"),
        ("tasks:\n  a: ! test -f x\n", "2:6: tasks.a: a leading `!`"),
        ("tasks:\n  a: echo a: b\n", "quote a value that has `: `"),
        ("tasks:\n\ta: x\n", "indent with spaces"),
        ("tasks:\n  a: {{ command }}\n", "a key must be text"),
        ("tasks: {a: x, \"b}", "invalid YAML"),
        ("tasks: {a: {<<: x, run: x}}", "`<<` merges a map"),
        ("tasks: &t {a: *t}", "inside its own anchor"),
        ("x-a: &a {run: x, grace: 1}\ntasks: {a: *a, b: *a}", "1:25: tasks.a.grace"),
        ("tasks: {a: x}\n---\nname: 12\ntasks: {a: x}", "3:1: name: a name of digits"),
    ] {
        assert_refused(text, expected);
    }
}

#[test]
fn output_is_bounded_and_safe_for_a_terminal() {
    let long = "y".repeat(900);
    let fields: Vec<_> = (0..99).map(|n| format!("\"\\e[2J\u{202e}{n}{long}\": x")).collect();
    let rejection = rejection(format!("{{{}}}", fields.join(", ")));
    assert_eq!(rejection.problems.len(), 20);
    for line in rejection.to_string().lines() {
        assert!(line.len() < 1000, "{line}");
        assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
    }
}
