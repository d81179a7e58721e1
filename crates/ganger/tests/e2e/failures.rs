//! Retries, tolerated failures, timeouts, and the reasons that they leave.

use ganger_api::{
    JobState::{Failed, Succeeded},
    TaskState, UpdatedJob,
};

use crate::harness::{Sandbox, assert_reason};

#[test]
fn an_exit_code_that_is_not_retried_fails_at_once() {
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
fn a_task_is_given_more_time_and_the_limit_that_still_binds_is_named() {
    let g = Sandbox::new();
    let job = g.submit("{suspended: true, tasks: {t: {run: sh hold t, timeout: 1ms}}}");
    g.ok(&format!("update {job} --timeout 1h"))
        .mentions(&["t's own timeout of 1ms still binds", &format!("update {job}/t --timeout")]);
    g.ok(&format!("update {job}/t --timeout 2h"))
        .mentions(&["timeout 2h for t", "the job's timeout of 1h still binds"]);
    let (status, reply) =
        g.http(&format!("POST /v1/jobs/{job}/update"), r#"{"task": "t", "timeout": "10m"}"#);
    let updated: UpdatedJob = serde_json::from_str(&reply).unwrap();
    assert_eq!((status, updated.binding_limits), (200, Vec::new()));
    g.run(&format!("update {job}/u --timeout 1h")).exits(2);

    g.crash_and_restart_server();
    g.ok(&format!("resume {job}"));
    g.held("t");
    g.ok(&format!("update {job}/t --timeout 2ms"));
    assert_reason(&g.ends(&job, Failed).why, "timeout", &["t timed out after 2ms"]);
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

#[test]
fn a_closed_pipe_is_explained_wherever_the_failure_is_told() {
    let g = Sandbox::new();
    let file = |shell, run| format!("{{name: p, shell: {shell}, tasks: {{t: '{run}'}}}}");
    g.write("job.yaml", file("bash -e -o pipefail", "yes | head -1"));
    let advice = ["141", "a pipe closed early", "`|| true`", "`shell: bash -e`"];
    g.run("run job.yaml").exits(1).mentions(&advice);
    for command in ["status p", "tasks p", "why p", "events p"] {
        g.ok(command).mentions(&advice);
    }
    let latest = g.replica("p").latest;
    assert_eq!((latest.why.reason.as_deref(), latest.exit_code), (Some("exit_code"), Some(141)));

    g.ends(&g.submit(&file("bash -e -o pipefail", "yes | head -1 || true")), Succeeded);
    g.ends(&g.submit(&file("bash -e", "yes | head -1")), Succeeded);
    let list = g.run("run -- bash -o pipefail -c 'yes | head -1'").exits(141);
    assert!(!list.mentions(&advice[..3]).output.contains("shell:"));
}

#[test]
fn what_a_success_rule_cuts_short_has_not_succeeded() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        succeed_when: [{tasks: short}]
        tasks:
          short: sh hold short
          long: trap 'exit 0' TERM; sh hold long & wait",
    );
    g.held("long");
    g.release("short");
    let counts = g.ends(&job, Succeeded).replicas;
    assert_eq!((counts.succeeded, counts.cancelled), (1, 1));
    assert_reason(&g.task(&job, "long").why, "not_needed", &[]);
    let long = g.replica(&format!("{job}/long"));
    assert_eq!(long.state, TaskState::Cancelled);
    assert_reason(&long.latest.why, "not_needed", &[]);
}
