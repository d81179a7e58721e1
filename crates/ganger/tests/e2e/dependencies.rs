//! `after`, between tasks and between jobs.

use ganger_api::{
    JobState::{Failed, Pending, Succeeded},
    TaskState,
};

use crate::harness::{Sandbox, assert_mentions, assert_reason};

#[test]
fn a_task_that_dies_before_it_is_ready_skips_its_dependant() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          database: {run: exit 1, ready: {run: 'false'}}
          client: {run: echo client >> trace, after: {database: ready}}",
    );
    g.ends(&job, Failed);
    let client = g.task(&job, "client");
    assert_eq!(client.state, TaskState::Skipped);
    assert_mentions(&client.why.message.unwrap(), &["database"]);
    assert!(g.lines("trace").is_empty());
}

#[test]
fn a_step_out_of_retries_skips_what_follows_and_the_handler_runs_once() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          flaky: {run: echo try $GANGER_ATTEMPT >> trace; exit 1, retries: 2, backoff: 10ms}
          next: {run: echo next >> trace, after: flaky}
          last: {run: echo last >> trace, after: next}
          handler: {run: echo $GANGER_VERDICT >> trace, finally: true}",
    );
    assert_eq!(g.ends(&job, Failed).replicas.skipped, 2);
    assert_eq!(g.lines("trace"), ["try 1", "try 2", "try 3", "failed"]);
}

#[test]
fn jobs_behind_a_failed_job_end_and_name_it() {
    let g = Sandbox::new();
    g.submit_with("--name extract -- sh -c 'sh hold extract; exit 1'");
    let second = g.submit_with("--name transform --after extract -- touch ran");
    let third = g.submit_with("--after transform -- touch ran");
    assert_eq!(g.state(&second), Pending);
    g.release("extract");
    for job in [second, third] {
        assert_reason(&g.ends(&job, Failed).why, "dependency_failed", &["extract"]);
    }
    assert!(!g.path("ran").exists());
}

#[test]
fn a_job_can_wait_for_the_success_failure_or_end_of_another() {
    let g = Sandbox::new();
    g.submit_with("--name good -- sh hold both");
    g.submit_with("--name bad -- sh -c 'sh hold both; exit 1'");
    let after = |conditions| g.submit(&format!("{{after: {conditions}, tasks: {{t: 'true'}}}}"));
    let met = ["[good]", "{bad: failed}", "{good: ended, bad: ended}"].map(after);
    let unmet = after("{good: failed}");
    assert!(met.iter().all(|job| g.state(job) == Pending));
    g.release("both");
    g.ok(&format!("wait {}", met.join(" ")));
    assert_reason(&g.ends(&unmet, Failed).why, "dependency_failed", &["good"]);
    // The same holds when the other job has long ended.
    g.ends(&after("[good]"), Succeeded);
    g.ends(&after("[bad]"), Failed);
}

#[test]
fn each_outcome_starts_the_tasks_that_wait_for_it_and_the_rest_goes_on() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        x-note: &note echo $GANGER_TASK >> trace
        tasks:
          good: 'true'
          bad: 'false'
          good-succeeded: {run: *note, after: {good: succeeded}}
          good-failed: {run: *note, after: {good: failed}}
          good-ended: {run: *note, after: {good: ended}}
          bad-succeeded: {run: *note, after: {bad: succeeded}}
          bad-failed: {run: *note, after: {bad: failed}}
          bad-ended: {run: *note, after: {bad: ended}}
          both-succeeded: {run: *note, after: [good, bad]}",
    );
    assert_eq!(g.ends(&job, Failed).replicas.skipped, 3);
    assert_eq!(
        g.sorted_lines("trace"),
        ["bad-ended", "bad-failed", "good-ended", "good-succeeded"]
    );
}

#[test]
fn started_holds_at_launch_and_ready_only_after_the_probe() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          server: {run: sh hold server, ready: {run: test -e up}}
          early: {run: sh hold early, after: {server: started}, resources: {cpu: 0.5}}
          late: {run: sh hold late, after: {server: ready}, resources: {cpu: 0.5}}",
    );
    g.held("early");
    assert_eq!(g.task(&job, "late").state, TaskState::Pending);
    g.ok(&format!("why {job}")).mentions(&["late", "server", "ready"]);
    g.write("up", "");
    g.held("late");
    for task in ["server", "early", "late"] {
        g.release(task);
    }
    g.ends(&job, Succeeded);
}

#[test]
fn any_of_starts_at_the_first_and_is_skipped_only_when_none_is_left() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          slow: sh hold slow; exit 1
          broken: 'false'
          fast: {run: 'true', after: {broken: ended}}
          winner: {run: sh hold winner, after_any: [slow, broken, fast]}
          hopeful: {run: 'true', after_any: [slow, broken]}",
    );
    g.held("winner");
    assert_eq!(g.task(&job, "hopeful").state, TaskState::Pending);
    g.release("winner");
    g.release("slow");
    g.ends(&job, Failed);
    assert_eq!(g.task(&job, "hopeful").state, TaskState::Skipped);
    assert_eq!(g.lines("winner.pids").len(), 1);
}

#[test]
fn the_wordcount_example_runs_to_its_end() {
    let g = Sandbox::without_server();
    g.write("wordcount.yaml", include_str!("../../../../examples/wordcount.yaml"));
    g.ok("run wordcount.yaml").mentions(&["2000000 the", "600000 gang", "verdict: succeeded"]);
}
