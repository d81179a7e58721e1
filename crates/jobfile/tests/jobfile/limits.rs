//! Large files that must work, and larger ones that must not.

use std::path::Path;

use ganger_jobfile::limits;

use crate::{assert_refused, job, read};

/// Anchors that each hold what `wrap` makes of an alias of the one before.
fn layers(first: &str, count: usize, wrap: impl Fn(&str) -> String) -> String {
    let rest = (1..=count).map(|n| format!("x-{n}: &a{n} {}\n", wrap(&format!("*a{}", n - 1))));
    format!("x-0: &a0 {first}\n{}tasks: {{a: x}}", rest.collect::<String>())
}

#[test]
fn a_hundred_thousand_tasks_may_share_an_anchor() {
    let tasks = (1..100_000).map(|n| format!("  t{n}: {{<<: *base, after: t{}}}\n", n - 1));
    let start = "tasks:\n  t0: &base {run: x, env: {A: 1, B: 2}}\n";
    let job = job(format!("{start}{}", tasks.collect::<String>()));
    assert_eq!(job.tasks.len(), 100_000);
    assert_eq!(job.tasks["t99999"].env["B"], "2");
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let tenfold = |alias: &str| format!("[{}]", [alias; 10].join(", "));
    assert_refused(layers("x", 20, tenfold), "values for a file of its size");
    assert_refused(layers(&"x".repeat(10_000), 5, tenfold), "limit of 64 MiB");
    let merged = |alias: &str| format!("{{<<: {}}}", tenfold(alias));
    assert_refused(layers("{}", 12, merged), "values for a file of its size");
}

#[test]
fn nesting_is_bounded_however_it_is_written() {
    let nested = |depth| layers("x", depth, |alias| format!("[{alias}]"));
    assert_eq!(job(nested(limits::NESTING - 1)).tasks.len(), 1);
    assert_refused(nested(limits::NESTING), "nested deeper");
    for opener in ["[", "{a: ", "- "] {
        assert_refused(opener.repeat(100_000), "nested deeper");
    }
    assert_refused("? ".repeat(100_000), "a key must be text");
}

#[test]
fn an_endless_file_is_refused() {
    let error = read(Path::new("/dev/zero")).unwrap_err();
    assert_eq!(error.to_string(), "error: /dev/zero: the file is larger than the limit of 64 MiB");
}

#[test]
fn jobs_tasks_and_replicas_are_counted() {
    assert_refused("---\ntasks: {a: x}\n".repeat(limits::JOBS + 1), "limit of 10000 jobs");
    let tasks: String = (0..=ganger_spec::limits::TASKS).map(|n| format!(" t{n}: x\n")).collect();
    assert_refused(format!("tasks:\n{tasks}"), "200001 tasks are more than the limit");
    assert_refused("tasks: {a: {run: x, replicas: 100000001}}", "1:21: tasks.a.replicas");
}

/// `awaited` tasks, and `waiting` more that each wait for all of those through an alias.
fn many_after_many(awaited: usize, waiting: usize) -> String {
    let names: Vec<_> = (0..awaited).map(|n| format!("a{n}")).collect();
    let first: String = names.iter().map(|name| format!("  {name}: x\n")).collect();
    let second: String =
        (0..waiting).map(|n| format!("  b{n}: {{run: x, after: *all}}\n")).collect();
    format!("x-all: &all [{}]\ntasks:\n{first}{second}", names.join(","))
}

#[test]
fn a_small_file_cannot_have_many_tasks_wait_for_many() {
    assert_refused(many_after_many(3000, 3000), "values for a file of its size");
    assert_refused(many_after_many(1000, 1001), "1001000 dependencies are more than the limit");
    assert_eq!(job(many_after_many(300, 300)).tasks["b0"].after.len(), 300);
}

#[test]
fn aliases_are_bounded_over_all_the_files_that_are_read_together() {
    let list = |item: &str| [item; 80].join(", ");
    let text = format!(
        "x-a: &a [{}]\nx-b: &b [{}]\nx-c: [{}]\ntasks: {{t: x}}",
        list("1"),
        list("*a"),
        list("*b")
    );
    let sources = [(); 2].map(|()| ganger_jobfile::Source::decode(text.as_bytes(), "f").unwrap());
    let parse = |count| {
        ganger_jobfile::parse_together(&sources[..count], &ganger_jobfile::Purpose::Submit.into())
    };
    assert!(parse(1).is_ok());
    assert!(parse(2).unwrap_err().to_string().contains("with its aliases written out"));
}
