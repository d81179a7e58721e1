//! Done means done: the verdict comes first, and the final state last.

use ganger_api::JobState::{Cancelled, Failed, Finishing, Succeeded};

use crate::harness::{Sandbox, assert_reason};

#[test]
fn the_final_state_and_wait_come_only_after_the_last_process() {
    for reason in ["max_failures", "timeout"] {
        let g = Sandbox::new();
        let job = g.submit(
            "
            max_failures: 1
            tasks:
              slow: {run: trap 'sh hold stopping; exit' TERM; sh hold slow & wait, grace: 10m}
              bad: sh hold bad; exit 1",
        );
        let mut wait = g.spawn(&format!("wait {job}"));
        wait.wait_for_output("started");
        let slow = g.held("slow");
        match reason {
            "timeout" => drop(g.ok(&format!("update {job} --timeout 1ms"))),
            _ => g.release("bad"),
        }
        let stopping = g.held("stopping");
        assert_eq!(g.reaches(&job, Finishing).verdict, Some(Failed));
        assert!(wait.is_running());
        g.release("stopping");
        wait.finish().exits(1);
        assert!(!slow.is_alive() && !stopping.is_alive());
        assert_reason(&g.ends(&job, Failed).why, reason, &[]);
        g.assert_nothing_is_reserved();
    }
}

#[test]
fn main_tasks_end_then_sidecars_stop_then_finally_runs() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          report: {run: echo $GANGER_VERDICT >> trace; sh hold report, finally: true}
          proxy:
            run: trap 'echo proxy >> trace; exit' TERM; sh hold proxy & wait
            sidecar: true
            ready: {run: test -e proxy.pids}
          main: {run: echo main >> trace, after: {proxy: ready}}",
    );
    g.held("report");
    assert_eq!(g.lines("trace"), ["main", "proxy", "succeeded"]);
    assert_eq!(g.reaches(&job, Finishing).verdict, Some(Succeeded));
    g.release("report");
    g.ends(&job, Succeeded);
}

const WITH_FINALLY: &str = "
    tasks:
      main: sh hold main
      report: {run: echo $GANGER_VERDICT >> trace, finally: true}";

#[test]
fn finally_runs_after_a_cancel_unless_it_is_forced() {
    for (cancel, trace) in [("cancel", vec!["cancelled"]), ("cancel --force", vec![])] {
        let g = Sandbox::new();
        let job = g.submit(WITH_FINALLY);
        g.held("main");
        g.ok(&format!("{cancel} {job}"));
        g.ends(&job, Cancelled);
        assert_eq!(g.lines("trace"), trace);
    }
}

#[test]
fn finally_does_not_run_if_nothing_started() {
    let g = Sandbox::new();
    g.submit_with("--cpu 2 -- sh hold machine");
    let job = g.submit(WITH_FINALLY);
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
    assert!(g.lines("trace").is_empty());
}

#[test]
fn a_finally_that_fails_or_hangs_fails_the_job() {
    let g = Sandbox::new();
    for report in ["run: exit 1", "run: sleep 600, timeout: 200ms"] {
        let job =
            g.submit(&format!("tasks: {{main: 'true', report: {{finally: true, {report}}}}}"));
        g.ends(&job, Failed);
    }
}
