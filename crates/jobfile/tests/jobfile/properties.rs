//! What holds for any input, and for any job.

use std::{collections::BTreeMap, fmt::Debug, num::NonZeroU16, str::FromStr};

use ganger_jobfile::{Document, Purpose, limits, parse, parse_for, print, print_queue};
use ganger_spec::{
    Bytes, Command, Condition, Each, Env, Gang, Item, JobSpec, Milli, Name, OnLost, Order,
    Placement, Probe, QueueSpec, Resources, Restart, Span, StopScope, TaskSpec, validate,
};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

const SAMPLES: &[&str] = &[
    include_str!("../../../../examples/wordcount.yaml"),
    include_str!("../../../../examples/sweep.yaml"),
    r#"{"x-a": &a {"run": ["é", 1]}, "tasks": {"a": *a, "b": {<<: *a, "after": ["a"]}}}"#,
    "kind: queue\nname: q\nceiling: {gpu: 2}\n---\nqueue: q\ntasks: {a: {run: x, gang: {min: 1}}}",
];

/// Pieces of text that mean something in YAML.
const SYNTAX: &[&str] = &[
    "\n", "\r", "\t", " ", "  ", ": ", ":", "- ", "? ", "#", " #", ",", "[", "]", "{", "}", "'",
    "\"", "\\", "|", ">", "&a ", "*a", "! ", "!!str ", "<<", "---", "...", "%", "~", "null", "yes",
    "3.10", "010", "x", "é", "🚂", "\u{1b}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}",
];

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => vec(select(SYNTAX), 0..6).prop_map(|pieces| pieces.concat()),
        2 => "[^\0]{0,12}",
        1 => "[a-c \n]{70,200}",
        1 => "[a-c ]{70,200}",
    ]
}

fn filled() -> impl Strategy<Value = String> {
    text().prop_filter("blank", |text| !text.trim().is_empty())
}

fn shell() -> impl Strategy<Value = String> {
    filled().prop_map(|line| line.replace(['\'', '"', '\\'], "q"))
}

fn key() -> impl Strategy<Value = String> {
    filled().prop_map(|text| text.replace(['=', ','], "_"))
}

fn env() -> impl Strategy<Value = Env> {
    btree_map(key(), text(), 0..3)
}

fn one_of<T: FromStr<Err: Debug> + Debug>(texts: &'static [&str]) -> impl Strategy<Value = T> {
    select(texts).prop_map(|text| text.parse().unwrap())
}

fn span() -> impl Strategy<Value = Option<Span>> {
    option::of(prop_oneof![(1..1u64 << 50).prop_map(Span::micros), (1..99u64).prop_map(Span::secs)])
}

fn command() -> impl Strategy<Value = Command> {
    prop_oneof![filled().prop_map(Command::Shell), vec(filled(), 1..4).prop_map(Command::Argv)]
}

/// Names that YAML would read as something other than text.
const NEEDED: &[&str] = &["null", "010", "no", "1e3"];

fn after() -> impl Strategy<Value = BTreeMap<Name, Condition>> {
    btree_map(one_of(NEEDED), select(&Condition::ALL[..5]), 0..3)
}

prop_compose! {
    fn resources()(
        cpu in option::of((0..99_000u64).prop_map(Milli)),
        memory in option::of((1u64 << 20..1 << 50).prop_map(Bytes)),
        gpu in option::of(one_of(&["0", "0.5", "8"])),
        named in btree_map(one_of(NEEDED), (0..9000u64).prop_map(Milli), 0..3),
    ) -> Resources {
        Resources { cpu, memory, gpu, named }
    }
}

prop_compose! {
    fn gang()(
        name in option::of(one_of(NEEDED)),
        min in option::of(Just(1)),
        restart in select(&[Restart::Gang, Restart::Member][..]),
    ) -> Gang {
        Gang { name, min, restart, tolerant: min.is_some() }
    }
}

prop_compose! {
    fn placement()(
        (selector, one_per_node, spread_by) in (env(), any::<bool>(), option::of(key())),
        strategy in select(&[ganger_spec::Strategy::Pack, ganger_spec::Strategy::Spread][..]),
    ) -> Placement {
        Placement { selector, strategy, one_per_node, spread_by, ..Placement::default() }
    }
}

prop_compose! {
    fn queue()(
        (name, parent) in (one_of(NEEDED), option::of(one_of(&["lab", "true", "1.0"]))),
        (weight, precedence, max_waiting) in (any::<u16>().prop_map(NonZeroU16::new), any::<i32>(), any::<Option<u32>>()),
        (guarantee, has_ceiling, per_gpu) in (resources(), any::<bool>(), resources()),
        (closed, paused, preemption, allow_opt_out) in any::<(bool, bool, bool, bool)>(),
        (order, min_run) in (select(&[Order::ShortFirst, Order::Arrival][..]), span()),
        (ceiling_per_user, (max_waiting_per_user, max_priority, fair_share)) in (resources(), any::<(Option<u32>, Option<i32>, Option<bool>)>()),
        (max_timeout, users) in (span(), option::of(vec(one_of(NEEDED), 1..3))),
    ) -> QueueSpec {
        let allow = users.map(|users| ganger_spec::Allow { users, groups: vec!["domain users".into()] });
        let ceiling = if has_ceiling { guarantee.clone() } else { Resources::default() };
        let per_gpu = Resources { cpu: per_gpu.cpu, memory: per_gpu.memory, ..Resources::default() };
        QueueSpec {
            name, parent, weight, precedence, guarantee, ceiling, closed, paused, max_waiting, order,
            preemption, min_run, allow_opt_out, per_gpu, ceiling_per_user, max_waiting_per_user,
            max_priority, fair_share, allow, max_timeout, default_timeout: max_timeout,
            default_memory: has_ceiling.then_some(Bytes::MIB),
            idle_gpu_timeout: min_run.filter(|limit| limit.as_micros() > 0),
        }
    }
}

prop_compose! {
    fn task()(
        (run, shell, workdir, env) in (command(), option::of(shell()), option::of(filled()), env()),
        (replicas, parallelism) in (option::of(1..4999u32), option::of(1..9u32)),
        each in option::of(vec(prop_oneof![text().prop_map(Item::Text), env().prop_map(Item::Variables)], 1..3)),
        matrix in vec((key(), vec(text(), 1..3)), 0..3),
        (resources, after, after_any) in (resources(), after(), after()),
        (gang, placement) in (option::of(gang()), placement()),
        ready in option::of(prop_oneof![
            (1..=u16::MAX).prop_map(|port| Probe::Tcp(ganger_spec::Port::Number(port))),
            "http://[!-~]{1,9}".prop_map(Probe::Http),
            command().prop_map(Probe::Run),
        ]),
        (retries, retry_on) in (1..=u32::MAX, vec(one_of(&["1", "75", "129-255"]), 0..3)),
        (backoff, timeout, grace) in (span(), span(), span()),
        (on_lost, stop_signal, stop_scope) in (
            select(&[OnLost::Retry, OnLost::Fail][..]),
            one_of(&["TERM", "INT", "USR1"]),
            select(&[StopScope::Main, StopScope::Tree][..]),
        ),
        (allow_failure, sidecar, finally) in any::<(bool, bool, bool)>(),
    ) -> TaskSpec {
        let finally = finally && !sidecar;
        let gang = if sidecar || finally { None } else { gang };
        let stands_alone = finally || gang.as_ref().is_some_and(|gang| gang.name.is_some());
        let parallelism = if gang.is_some() { None } else { parallelism };
        let [after, after_any] = if stands_alone { Default::default() } else { [after, after_any] };
        let replicas = if each.is_some() || !matrix.is_empty() { None } else { replicas };
        TaskSpec {
            run, shell, workdir, env, replicas, each: each.map(Each::Items), matrix: matrix.into_iter().collect(),
            parallelism, resources, after, after_any, ready, retries, retry_on, backoff, on_lost,
            timeout, grace, stop_signal, stop_scope, allow_failure, sidecar, finally, gang, placement,
            ..TaskSpec::default()
        }
    }
}

prop_compose! {
    fn job()(
        name in one_of(&["train", "null", "1.0", "größe"]),
        (labels, env, timeout, ttl) in (env(), env(), span(), span()),
        after in btree_map(one_of(NEEDED), one_of(&["succeeded", "failed", "ended"]), 0..3),
        (max_failures, capture_env) in (option::of(1..99u32), any::<Option<bool>>()),
        (queue, priority, preemptible) in
            (option::of(one_of(NEEDED)), any::<Option<i32>>(), any::<Option<bool>>()),
        (workdir, shell) in (option::of(filled()), option::of(shell())),
        tasks in vec((one_of(&["a", "retries", "x-a", "true"]), task()), 1..3),
    ) -> JobSpec {
        let plain = TaskSpec { run: Command::Shell("x".into()), ..TaskSpec::default() };
        let needed = NEEDED.iter().map(|name| (name.parse().unwrap(), plain.clone()));
        let tasks = tasks.into_iter().chain(needed).collect();
        JobSpec {
            name, labels, after, timeout, ttl, max_failures, workdir, shell, capture_env, env, tasks,
            queue, priority, preemptible,
            ..JobSpec::default()
        }
    }
}

fn assert_accepted_or_explained(bytes: &[u8]) {
    match parse_for(Purpose::Check, bytes, "job.yaml") {
        Ok(documents) => {
            assert!(!documents.is_empty());
            let mut jobs = documents.into_iter().filter_map(Document::job);
            assert!(jobs.all(|job| validate(&job).is_empty()));
        }
        Err(rejection) => {
            assert!((1..=limits::PROBLEMS).contains(&rejection.problems.len()));
            assert!(!rejection.to_string().contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_bytes_are_handled(bytes in vec(any::<u8>(), 0..64)) {
        assert_accepted_or_explained(&bytes);
    }

    #[test]
    fn any_syntax_is_handled(pieces in vec(select(SYNTAX), 0..24)) {
        assert_accepted_or_explained(pieces.concat().as_bytes());
    }

    #[test]
    fn any_damage_to_a_good_file_is_handled(
        sample in select(SAMPLES),
        edits in vec((any::<Index>(), 0..9usize, select(SYNTAX)), 1..4),
    ) {
        let mut bytes = sample.as_bytes().to_vec();
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed), inserted.bytes());
        }
        assert_accepted_or_explained(&bytes);
    }

    #[test]
    fn a_printed_queue_parses_to_itself(queue in queue()) {
        let printed = print_queue(&queue);
        let parsed = parse_for(Purpose::Apply, printed.as_bytes(), "other.yaml");
        let parsed = parsed.map_err(|error| TestCaseError::fail(format!("{error}\n{printed}")))?;
        prop_assert_eq!(parsed, [Document::Queue(queue.into())], "{}", printed);
    }

    #[test]
    fn a_printed_job_parses_to_itself(job in job()) {
        let printed = print(&job);
        let parsed = parse(printed.as_bytes(), "other.yaml");
        let parsed = parsed.map_err(|error| TestCaseError::fail(format!("{error}\n{printed}")))?;
        // As JSON, because maps compare equal in any order, and the order of a matrix matters.
        let json = |jobs: &[JobSpec]| serde_json::to_string(jobs).unwrap();
        prop_assert_eq!(json(&parsed), json(&[job]), "{}", printed);
    }
}
