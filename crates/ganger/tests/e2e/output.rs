//! What `run`, `logs` and `events` show, and how `run` answers signals.

mod limits;
mod live;

use ganger_api::{
    Event,
    JobState::{Cancelled, Finishing, Running, Succeeded},
};
use rustix::process::Signal;

use crate::harness::{Process, Sandbox};

#[test]
fn run_passes_both_streams_through_untouched() {
    let g = Sandbox::new();
    let binary: Vec<u8> =
        (0..3_000_000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    g.write("binary", &binary);
    let run = g.ok(r"run -- sh -c 'cat binary; printf no\\rnewline >&2'");
    assert!(run.stdout == binary, "{} bytes came out", run.stdout.len());
    assert_eq!(run.stderr, b"no\rnewline");
}

#[test]
fn run_passes_its_arguments_through_untouched() {
    let g = Sandbox::new();
    assert_eq!(
        g.ok("run -- printf '<%s>' '$(HOME)' 'a b' '' --json").text(),
        "<$(HOME)><a b><><--json>"
    );
}

#[test]
fn run_exits_as_its_one_command_did() {
    let g = Sandbox::new();
    g.run("run -- sh -c 'exit 42'").exits(42);
    g.run("run -- sh -c 'kill -KILL $$'").exits(137);
    g.run("run -- no-such-program").exits(127).mentions(&["no-such-program"]);
    g.run("run -- ./hold").exits(126);
    g.run("run --cpu 3 -- true").exits(2);
    g.run("run --after 1 -- true").exits(125).mentions(&["needed job 1"]);
    g.run("run --replicas 2 -- sh -c 'exit 42'").exits(1);
}

#[test]
fn in_a_pipe_run_prints_plain_lines() {
    let g = Sandbox::new();
    g.write("job.yaml", "tasks: {greet: echo hello, part: {run: echo goodbye, after: greet}}");
    let run = g.ok("run job.yaml").mentions(&["greet", "hello", "part", "goodbye", "succeeded"]);
    assert!(!run.output.contains(['\x1b', '\r']), "{:?}", run.output);
}

#[test]
#[ignore = "needs `script`, for a terminal"]
fn on_a_terminal_run_shows_live_progress() {
    let g = Sandbox::new();
    g.write("job.yaml", "tasks: {crunch: sh hold t}");
    let run = g.spawn_script(r#"TERM=xterm script -qefc "'$0' run job.yaml" /dev/null"#);
    // Progress is redrawn in place, by erasing its lines.
    run.wait_for_output("\x1b[2K");
    run.wait_for_output("1 running");
    g.release("t");
    run.finish().exits(0).mentions(&["succeeded"]);
}

#[test]
#[ignore = "needs `script`, for a terminal"]
fn a_third_ctrl_c_leaves_no_progress_behind() {
    let g = Sandbox::new();
    g.write("job.yaml", "tasks: {crunch: sh hold t}");
    g.write("start", r#"echo $$ > pid; exec "$1" run job.yaml"#);
    let run = g.spawn_script(r#"TERM=xterm script -qefc "sh start '$0'" /dev/null"#);
    run.wait_for_output("1 running");
    let client = Process::find(g.lines("pid")[0].parse().unwrap()).unwrap();
    // A frozen server keeps the job from ending first.
    let server = Process::find(g.server().pid).unwrap();
    server.freeze();
    for remark in ["cancelling", "killing"] {
        client.signal(Signal::INT);
        run.wait_for_output(remark);
    }
    client.signal(Signal::INT);
    let run = run.finish();
    server.signal(Signal::CONT);
    let (_, after_last_erasure) = run.text().rsplit_once("\x1b[2K").unwrap();
    assert!(!after_last_erasure.contains("running"), "{after_last_erasure:?}");
}

#[test]
fn a_line_left_open_is_shown_while_the_job_runs() {
    let g = Sandbox::new();
    g.write("job.yaml", "tasks: {brief: printf unended, long: sh hold t}");
    let run = g.spawn("run job.yaml");
    run.wait_for_output("brief | unended\n");
    g.release("t");
    run.finish().exits(0);
}

#[test]
fn a_closed_pipe_cancels() {
    let g = Sandbox::new();
    let script = g.spawn_script(
        r#""$0" run --name endless -- sh -c 'while echo y; do sleep 0.01; done' | head -n 1"#,
    );
    assert_eq!(script.finish().exits(0).text(), "y\n");
    g.ends("endless", Cancelled);
}

#[test]
fn ctrl_c_and_sigterm_cancel_and_run_waits_for_the_end() {
    let g = Sandbox::new();
    for signal in [Signal::INT, Signal::TERM] {
        let run = g.spawn("run --name attached -- sh -c 'echo begun; sh hold t'");
        run.wait_for_output("begun");
        let task = g.held("t");
        run.signal(signal);
        assert!(!run.finish().status.success());
        assert_eq!(g.state("attached"), Cancelled);
        assert!(!task.is_alive());
    }
}

#[test]
fn a_second_ctrl_c_kills_at_once() {
    let g = Sandbox::new();
    let run =
        g.spawn(r#"run --name deaf --grace 10m -- sh -c 'trap "" TERM; echo begun; sh hold t'"#);
    run.wait_for_output("begun");
    run.signal(Signal::INT);
    g.reaches("deaf", Finishing);
    run.signal(Signal::INT);
    run.finish().exits(137);
    assert_eq!(g.state("deaf"), Cancelled);
}

#[test]
fn a_hang_up_detaches() {
    let g = Sandbox::new();
    let run = g.spawn("run --name attached -- sh -c 'echo begun; sh hold t'");
    run.wait_for_output("begun");
    run.signal(Signal::HUP);
    run.finish();
    assert_eq!(g.state("attached"), Running);
    g.release("t");
    g.ends("attached", Succeeded);
}

#[test]
fn ctrl_c_in_wait_leaves_the_job_alone() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {patient: sh hold t}");
    let wait = g.spawn(&format!("wait {job}"));
    g.held("t");
    wait.signal(Signal::INT);
    assert!(!wait.finish().status.success());
    g.release("t");
    g.ends(&job, Succeeded);
}

#[test]
fn logs_shows_a_job_a_task_a_replica_or_an_earlier_attempt() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          single: echo alone
          array:
            run: echo replica $GANGER_INDEX try $GANGER_ATTEMPT; test $GANGER_ATTEMPT = 2
            replicas: 2
            retries: 1
            backoff: 10ms",
    );
    g.ends(&job, Succeeded);
    g.ok(&format!("logs {job}")).mentions(&["alone", "replica 0 try 2", "replica 1 try 2"]);
    assert_eq!(g.ok(&format!("logs {job} single")).text(), "alone\n");
    assert_eq!(g.ok(&format!("logs {job}/array/1")).text(), "replica 1 try 2\n");
    assert_eq!(g.ok(&format!("logs {job}/array/1 --attempt 1")).text(), "replica 1 try 1\n");
    g.run(&format!("logs {job} singel")).exits(2).mentions(&["singel"]);
}

#[test]
fn following_logs_shows_output_as_it_comes_and_ends_with_the_job() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: echo before; sh hold t; echo after}");
    let logs = g.spawn(&format!("logs -f {job}"));
    logs.wait_for_output("before");
    g.release("t");
    assert_eq!(logs.finish().exits(0).text(), "before\nafter\n");
}

#[test]
fn events_tell_the_story_in_order() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: test $GANGER_ATTEMPT = 2, retries: 1, backoff: 10ms}}");
    g.ends(&job, Succeeded);
    let events = g.ok(&format!("events {job} --json"));
    let mut kinds =
        events.text().lines().map(|line| serde_json::from_str::<Event>(line).unwrap().kind);
    for kind in ["submitted", "task_started", "attempt_failed", "task_ended", "ended"] {
        assert!(kinds.any(|found| found == kind), "{kind} is out of place in:\n{}", events.output);
    }
}
