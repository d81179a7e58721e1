//! Retries, tolerated failures, timeouts, and the reasons that they leave.

use ganger_api::JobState::{Failed, Succeeded};
use ganger_api::TaskState;

use crate::harness::{Sandbox, assert_reason};

#[test]
fn k02_an_exit_code_that_is_not_retried_fails_at_once() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: exit 1, retries: 5, retry_on: 129-255}}");
    assert_reason(&g.ends(&job, Failed).why, "exit_code", &["1"]);
    let replica = g.replica(&job);
    assert_eq!((replica.attempts, replica.latest.exit_code), (1, Some(1)));
}

#[test]
fn listed_exit_codes_and_signals_are_retried() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          t:
            run: case $GANGER_ATTEMPT in 1) exit 75;; 2) kill -9 $$;; esac
            retries: 5
            retry_on: [75, 129-255]
            backoff: 10ms",
    );
    g.ends(&job, Succeeded);
    assert_eq!(g.replica(&job).attempts, 3);
}

#[test]
fn the_backoff_doubles() {
    let g = Sandbox::new();
    let job =
        g.submit("tasks: {t: {run: date +%s%3N >> trace; exit 1, retries: 3, backoff: 100ms}}");
    g.ends(&job, Failed);
    let starts: Vec<u64> = g.lines("trace").iter().map(|millis| millis.parse().unwrap()).collect();
    assert_eq!(starts.len(), 4);
    // Only lower bounds: load can lengthen a delay but not shorten it.
    for (pair, delay) in starts.windows(2).zip([100, 200, 400]) {
        assert!(pair[1] - pair[0] >= delay - 5, "{starts:?}");
    }
}

#[test]
fn one_failed_replica_does_not_stop_the_others() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: test $GANGER_INDEX != 3, replicas: 100}}");
    let counts = g.ends(&job, Failed).replicas;
    assert_eq!((counts.succeeded, counts.failed), (99, 1));
    assert_eq!(g.replica(&format!("{job} --state failed")).index, 3);
}

#[test]
fn max_failures_stops_the_job_early() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        max_failures: 3
        tasks:
          bystander: sh hold bystander
          t: {run: sh hold t; exit 1, replicas: 1000}",
    );
    let bystander = g.held("bystander");
    g.release("t");
    let job = g.ends(&job, Failed);
    assert_reason(&job.why, "max_failures", &[]);
    assert_eq!((job.replicas.failed, g.lines("t.pids").len()), (3, 3));
    assert!(!bystander.is_alive());
}

#[test]
fn an_allowed_failure_fails_nothing_else() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          lint: {run: exit 1, allow_failure: true}
          build: {run: touch built, after: lint}",
    );
    g.ends(&job, Succeeded);
    assert_eq!(g.task(&job, "lint").state, TaskState::Failed);
    assert!(g.path("built").exists());
}

#[test]
fn a_task_timeout_covers_one_attempt() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: sleep 600, timeout: 200ms, retries: 1, backoff: 10ms}}");
    assert_reason(&g.ends(&job, Failed).why, "timeout", &[]);
    assert_eq!(g.replica(&job).attempts, 2);
}

#[test]
fn a_job_timeout_stops_everything_and_still_runs_finally() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        timeout: 1h
        tasks:
          t: {run: sh hold t, replicas: 5, retries: 3}
          report: {run: echo $GANGER_VERDICT >> trace, finally: true}",
    );
    // A job whose time is up before any process has begun has no `finally` to run.
    g.held("t");
    g.ok(&format!("update {job} --timeout 1ms"));
    assert_reason(&g.ends(&job, Failed).why, "timeout", &[]);
    assert_eq!(g.lines("trace"), ["failed"]);
    g.assert_nothing_is_reserved();
}

#[test]
fn a_job_timeout_does_not_run_while_the_job_is_queued() {
    let g = Sandbox::new();
    let ahead = g.submit_with("--cpu 2 --timeout 1s -- sleep 600");
    let queued = g.submit_with("--timeout 100ms -- sleep 600");
    let (ahead, queued) = (g.ends(&ahead, Failed), g.ends(&queued, Failed));
    assert!(queued.started_at > ahead.started_at, "{queued:#?}");
}

#[test]
fn each_kind_of_failure_has_its_reason() {
    let g = Sandbox::new();
    for (task, code, mention) in [
        ("{run: exit 42}", "exit_code", "42"),
        ("{run: kill -KILL $$}", "signal", "signal 9"),
        ("{run: [no-such-program]}", "could_not_start", "no-such-program"),
        ("{run: pwd, workdir: no-such-folder}", "could_not_start", "no-such-folder"),
        ("{run: pwd, resources: {cpu: 3}}", "unschedulable", "cpu"),
        ("{run: pwd, resources: {dongle: 1}}", "unschedulable", "dongle"),
    ] {
        let job = g.submit(&format!("tasks: {{t: {task}}}"));
        assert_reason(&g.ends(&job, Failed).why, code, &[mention]);
    }
}

#[test]
fn a_failure_ends_with_what_failed_why_and_its_last_lines() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {compile: seq 1000; echo no such header >&2; exit 42}");
    let wait =
        g.run(&format!("wait {job}")).exits(1).mentions(&["compile", "42", "no such header"]);
    assert!(wait.output.lines().count() < 100, "{}", wait.output);
}
