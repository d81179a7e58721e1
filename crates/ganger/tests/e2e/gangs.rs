//! Replicas that start together, fail together and restart together.

use ganger_api::JobState::{Failed, Pending, Succeeded};

use crate::harness::{Sandbox, assert_reason};

#[test]
fn of_two_gangs_that_each_need_the_machine_one_starts_whole() {
    let g = Sandbox::with_server("--cpus 4");
    let gang = "tasks: {t: {run: sh hold $GANGER_JOB, replicas: 4, gang: true}}";
    let ids = g.submit(&format!("{gang}\n---\n{gang}"));
    let (first, second) = ids.split_once('\n').unwrap();
    g.all_held(first, 4);
    assert_eq!(g.state(second), Pending);
    assert!(g.lines(&format!("{second}.pids")).is_empty());
    g.release(first);
    g.all_held(second, 4);
    g.release(second);
    g.ok(&format!("wait {first} {second}"));
}

#[test]
fn a_waiting_gang_holds_nothing() {
    let g = Sandbox::new();
    g.submit_with("-- sh hold one");
    g.held("one");
    let gang = g.submit_with("--replicas 2 --gang -- sh hold gang");
    assert_eq!((g.state(&gang), g.reserved("cpu")), (Pending, 1.0));
    g.release("one");
    g.all_held("gang", 2);
}

#[test]
fn a_gang_that_can_never_fit_is_refused() {
    let g = Sandbox::new();
    g.run("submit --replicas 3 --cpu 1 --gang -- true").exits(2).mentions(&["gang", "3 cpu"]);
}

#[test]
fn the_last_attempt_of_a_gang_is_torn_down_like_the_others() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          bad: {run: sh hold bad$GANGER_ATTEMPT; exit 1, gang: all, retries: 2, backoff: 1ms}
          sleeper: {run: exec sh hold sleeper$GANGER_ATTEMPT, gang: all}",
    );
    let sleepers = [1, 2, 3].map(|attempt| {
        let sleeper = g.held(&format!("sleeper{attempt}"));
        g.release(&format!("bad{attempt}"));
        sleeper
    });
    assert_reason(&g.ends(&job, Failed).why, "exit_code", &["bad"]);
    assert!(sleepers.iter().all(|sleeper| !sleeper.is_alive()));
    assert_eq!(g.count_events(&job, "gang_restarted"), 2);
    g.assert_nothing_is_reserved();
}

#[test]
fn a_gang_restarts_only_when_its_slowest_member_has_gone() {
    // There is room for the new attempt beside the old one.
    let g = Sandbox::with_server("--cpus 4");
    g.write(
        "member",
        r#"
        echo "start $GANGER_ATTEMPT" >> trace
        case $GANGER_ATTEMPT.$GANGER_INDEX in
            1.0) sh hold bad; exit 1 ;;
            1.1) trap 'sh hold stopping; echo gone >> trace; exit' TERM; sh hold slow & wait ;;
        esac"#,
    );
    let job = g.submit(
        "tasks: {t: {run: [sh, member], replicas: 2, gang: true, retries: 1, backoff: 1ms, grace: 10m}}",
    );
    g.held("slow");
    g.release("bad");
    g.held("stopping");
    g.crash_and_restart_server();
    g.ok("run -- true");
    g.release("stopping");
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("trace"), ["start 1", "start 1", "gone", "start 2", "start 2"]);
}

#[test]
fn the_minimum_to_start_is_no_minimum_to_succeed() {
    for (allow_failure, verdict) in [(false, Failed), (true, Succeeded)] {
        let g = Sandbox::new();
        let job = g.submit(&format!(
            "
            tasks:
              t:
                run: sh hold $GANGER_INDEX; exit $GANGER_INDEX
                replicas: 2
                gang: {{min: 1}}
                allow_failure: {allow_failure}"
        ));
        g.release("0");
        g.ok(&format!("wait {job}/t/0"));
        g.release("1");
        g.ends(&job, verdict);
    }
}

#[test]
fn a_gang_starts_at_its_minimum_and_the_rest_follow() {
    let g = Sandbox::new();
    let job =
        g.submit("tasks: {t: {run: sh hold t, replicas: 3, resources: {cpu: 1}, gang: {min: 2}}}");
    g.all_held("t", 2);
    g.release("t");
    assert_eq!(g.ends(&job, Succeeded).replicas.succeeded, 3);
}

#[test]
fn a_member_restarts_alone_if_the_job_says_so() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          t:
            run: test $GANGER_INDEX.$GANGER_ATTEMPT != 0.1 && sh hold t
            replicas: 2
            gang: {restart: member}
            retries: 1
            backoff: 1ms",
    );
    g.all_held("t", 2);
    g.release("t");
    g.ends(&job, Succeeded);
    let attempts: Vec<_> = g.replicas(&job).iter().map(|replica| replica.attempts).collect();
    assert_eq!(attempts, [2, 1]);
}
