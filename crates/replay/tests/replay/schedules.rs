use std::{env, path::PathBuf};

use ganger_replay::{Figures, Policy, Trace, replay};

use crate::line;

fn run(jobs: &[[i64; 5]], cpus: u32, policy: Policy) -> Figures {
    let text: String = jobs.iter().copied().map(line).collect();
    replay(&Trace::read(text.as_bytes()).unwrap(), cpus.try_into().unwrap(), policy).unwrap()
}

#[test]
fn the_figures_follow_their_definitions() {
    let jobs = [[50, 95, 4, 95, 1], [50, 5, 2, 95, 1], [60, 5, 5, 95, 1], [60, -1, 1, 95, 1]];
    let expected = Figures {
        jobs: 2,
        skipped: 2,
        mean_bounded_slowdown: (1.0 + 10.0) / 2.0,
        mean_wait_seconds: 47.5,
        max_wait_seconds: 95.0,
        utilization: 390.0 / 400.0,
    };
    assert_eq!(run(&jobs, 4, Policy::Easy), expected);
}

#[test]
fn jobs_that_take_no_time_or_have_no_limit_are_replayed() {
    let figures = run(&[[0, 0, 1, -1, -1], [0, 0, 1, -1, -1]], 1, Policy::Default);
    assert_eq!(figures, Figures { jobs: 2, mean_bounded_slowdown: 1.0, ..Figures::default() });
    let too_large = run(&[[0, 5, 2, 5, 1]], 1, Policy::Default);
    assert_eq!(too_large, Figures { skipped: 1, ..Figures::default() });
}

#[test]
fn easy_backfills_by_the_limit_and_never_by_the_run_time() {
    let total_wait = |limit| {
        let jobs = [[0, 100, 3, 100, 1], [1, 100, 4, 100, 2], [2, 10, 1, limit, 3]];
        (run(&jobs, 4, Policy::Easy).mean_wait_seconds * 3.0).round()
    };
    assert_eq!(total_wait(98), 99.0);
    assert_eq!(total_wait(99), 99.0 + 198.0);
}

#[test]
fn the_default_policy_lets_a_short_job_pass_a_long_one() {
    // The first job shows that its user's work is long.
    let jobs = [
        [0, 9000, 4, 9000, 2],
        [9000, 100, 4, 100, 1],
        [9001, 9000, 4, 9000, 2],
        [9002, 10, 4, 10, 3],
    ];
    assert_eq!(run(&jobs, 4, Policy::Easy).max_wait_seconds, 9098.0);
    assert_eq!(run(&jobs, 4, Policy::Default).max_wait_seconds, 109.0);
}

#[test]
#[ignore = "needs KTH-SP2.swf.gz, of the Parallel Workloads Archive, in $GANGER_TRACES"]
fn the_kth_trace_meets_its_targets() {
    let usual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/traces");
    let path = PathBuf::from(env::var_os("GANGER_TRACES").unwrap_or(usual.into()));
    let path = path.join("KTH-SP2.swf.gz");
    let trace = Trace::open(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let [easy, default] = [Policy::Easy, Policy::Default]
        .map(|policy| replay(&trace, 100.try_into().unwrap(), policy).unwrap());
    println!("easy: {easy:?}\ndefault: {default:?}");
    assert!((easy.mean_bounded_slowdown / 92.6 - 1.0).abs() <= 0.02);
    assert!(default.mean_bounded_slowdown <= 45.0);
    assert!(default.max_wait_seconds <= easy.max_wait_seconds);
}
