//! Attempts with init steps and several processes, on the host.

use ganger_engine::{
    Exit,
    log::Stream::{Stderr, Stdout},
};
use ganger_spec::{Span, StopScope};
use serde_json::{Value, json};

use crate::rig::{FOREVER, GATE, Rig};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        init_steps_run_in_order_before_the_rest,
        a_failed_init_step_is_the_attempts_exit,
        a_runner_passes_on_the_exact_exit,
        a_sidecar_step_is_awaited_and_stopped_last,
        a_sidecar_step_that_ends_unready_fails_the_start,
        a_sidecar_step_that_ends_runs_again,
        the_first_failure_stops_the_other_processes,
        a_pod_is_ready_when_every_probe_has_passed,
        a_stop_reaches_the_mains_then_sidecars_then_leftovers,
        a_stop_of_the_tree_reaches_each_process_once,
        a_stop_during_an_init_step_starts_nothing_more,
        what_ignores_a_stop_is_killed_after_grace,
        a_stop_after_the_mains_have_ended_changes_nothing,
        the_death_of_a_runner_or_its_keeper_loses_the_attempt,
        an_image_never_runs_on_the_host_unasked,
        a_container_that_cannot_be_removed_is_stuck,
    ]
}

/// A script that says when it gets SIGTERM, and then exits with 0.
fn polite(name: &str) -> String {
    format!(
        "trap 'echo {name} stopped; exit 0' TERM; echo $$ >{name}; while :; do sleep 0.01; done"
    )
}

fn sidecar(name: &str) -> Value {
    json!({"run": polite(name), "sidecar": true, "ready": {"run": format!("test -s {name}")}})
}

fn init_steps_run_in_order_before_the_rest() {
    let mut rig = Rig::new();
    let init =
        json!([{"run": "echo one $A $X"}, {"run": ["echo", "two", "$(X)"], "env": {"X": "own"}}]);
    let ending = rig.run(1, json!({"init": init, "run": "echo main $C", "env": {"X": "task"}}));
    assert_eq!((ending.exit, ending.ready, ending.stopped), (Exit::Code(0), true, false));
    assert_eq!(rig.output(1, Stdout), "one job task\ntwo own\nmain captured\n");
}

fn a_failed_init_step_is_the_attempts_exit() {
    let mut rig = Rig::new();
    let init = json!([{"run": "echo one; exit 7"}, {"run": "echo two"}]);
    let ending = rig.run(1, json!({"init": init, "run": "echo main"}));
    assert_eq!((ending.exit, ending.ready), (Exit::Code(7), false));
    assert_eq!(rig.output(1, Stdout), "one\n");
    assert_eq!(rig.output(1, Stderr), "ganger: init step 1 exited with code 7\n");
}

fn a_runner_passes_on_the_exact_exit() {
    let mut rig = Rig::new();
    let mut exit =
        |id, run: Value| rig.run(id, json!({"init": [{"run": "true"}], "run": run})).exit;
    assert_eq!(exit(1, json!("exit 143")), Exit::Code(143));
    assert_eq!(exit(2, json!("kill -PIPE $$")), Exit::Signal(libc::SIGPIPE as u8));
    let cause = r#""no-such-program" was not found in PATH"#.into();
    assert_eq!(exit(3, json!(["no-such-program"])), Exit::CouldNotStart { code: 127, cause });
}

fn a_sidecar_step_is_awaited_and_stopped_last() {
    let mut rig = Rig::new();
    let init = json!([sidecar("a"), {"run": "test -s a"}, sidecar("b")]);
    let ending = rig.run(1, json!({"init": init, "run": "test -s b && echo main"}));
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), false));
    assert_eq!(rig.output(1, Stdout), "main\nb stopped\na stopped\n");
}

fn a_sidecar_step_that_ends_unready_fails_the_start() {
    let mut rig = Rig::new();
    let init = json!([{"run": "true", "sidecar": true, "ready": {"run": "false"}}]);
    let exit = rig.run(1, json!({"init": init, "run": "true"})).exit;
    assert!(
        matches!(&exit, Exit::CouldNotStart { cause, .. } if cause.contains("ready")),
        "{exit:?}"
    );
}

fn a_sidecar_step_that_ends_runs_again() {
    let mut rig = Rig::new();
    let side =
        "echo >>runs; n=$(wc -l <runs); [ $n = 3 ] || exit $((2 - n)); echo >up; exec sleep 600";
    let init = json!([{"name": "proxy", "run": side, "sidecar": true}]);
    let run = "until [ -e up ]; do sleep 0.01; done";
    let ending = rig.run(1, json!({"init": init, "run": run, "backoff": "100ms"}));
    assert_eq!(ending.exit, Exit::Code(0));
    let told = "ganger: sidecar `proxy` exited with code 1, and runs again in 100ms\n\
                ganger: sidecar `proxy` exited with code 0, and runs again in 200ms\n";
    assert_eq!(rig.output(1, Stderr), told);
}

fn the_first_failure_stops_the_other_processes() {
    let mut rig = Rig::new();
    let deaf = "trap '' TERM; echo $$ >deaf; exec sleep 600".to_owned();
    for (id, name, run, grace) in [(1, "a", polite("a"), "1h"), (2, "deaf", deaf, "50ms")] {
        let fails = format!("until [ -s {name} ]; do sleep 0.01; done; exit 3");
        let processes = json!([{"run": "true"}, {"run": fails}]);
        let ending = rig.run(id, json!({"run": run, "processes": processes, "grace": grace}));
        assert_eq!((ending.exit, ending.stopped), (Exit::Code(3), false));
        assert!(rig.output(id, Stderr).ends_with("ganger: process 3 exited with code 3\n"));
        assert!(rig.process(name).is_gone());
    }
    assert_eq!(rig.output(1, Stdout), "a stopped\n");
}

fn a_pod_is_ready_when_every_probe_has_passed() {
    let mut rig = Rig::new();
    let second = json!({"run": ["sleep", "600"], "ready": {"run": "echo >tried; test -e gate"}});
    rig.start(1, json!({"run": ["sleep", "600"], "ready": {"run": "true"}, "processes": [second]}));
    rig.line("tried");
    rig.running(1, false);
    rig.open_gate();
    rig.running(1, true);
}

fn a_stop_reaches_the_mains_then_sidecars_then_leftovers() {
    let mut rig = Rig::new();
    let run = format!("( ({}) & ); {}", polite("left"), polite("main"));
    rig.start(1, json!({"init": [sidecar("side")], "run": run}));
    let _ = ["left", "main"].map(|name| rig.line(name));
    rig.stop(1, StopScope::Main, FOREVER);
    let ending = rig.ended(1);
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), true));
    assert_eq!(rig.output(1, Stdout), "main stopped\nside stopped\nleft stopped\n");
}

fn a_stop_of_the_tree_reaches_each_process_once() {
    let mut rig = Rig::new();
    let child = format!("trap 'echo term >>got' TERM; echo >child; {GATE}");
    let run = format!("trap '' TERM; (trap - TERM; {child}) & wait");
    rig.start(1, json!({"init": [{"run": "true"}], "run": run}));
    rig.line("child");
    rig.stop(1, StopScope::Tree, FOREVER);
    rig.line("got");
    rig.open_gate();
    assert!(rig.ended(1).stopped);
    assert_eq!(rig.line("got"), "term");
}

fn a_stop_during_an_init_step_starts_nothing_more() {
    let mut rig = Rig::new();
    rig.start(1, json!({"init": [{"run": polite("step")}], "run": "echo main"}));
    rig.line("step");
    rig.stop(1, StopScope::Main, FOREVER);
    let ending = rig.ended(1);
    assert_eq!((ending.exit, ending.stopped), (Exit::Signal(libc::SIGTERM as u8), true));
    assert_eq!(rig.output(1, Stdout), "step stopped\n");
}

fn what_ignores_a_stop_is_killed_after_grace() {
    let mut rig = Rig::new();
    let deaf = json!({"run": "trap '' TERM; echo $$ >deaf; exec sleep 600"});
    rig.start(1, json!({"processes": [deaf]}));
    let deaf = rig.process("deaf");
    rig.stop(1, StopScope::Main, FOREVER);
    rig.stop(1, StopScope::Main, Span::micros(50_000));
    let ending = rig.ended(1);
    assert_eq!((ending.exit, ending.stopped), (Exit::Signal(libc::SIGKILL as u8), true));
    assert!(deaf.is_gone());
}

fn a_stop_after_the_mains_have_ended_changes_nothing() {
    let mut rig = Rig::new();
    let slow = "trap 'echo >told' TERM; echo >up; while :; do sleep 0.01; done";
    let init = json!([{"run": slow, "sidecar": true, "ready": {"run": "test -s up"}}]);
    rig.start(1, json!({"init": init, "run": "true", "grace": "1h"}));
    rig.line("told");
    rig.stop(1, StopScope::Main, Span::ZERO);
    let ending = rig.ended(1);
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), false));
}

fn the_death_of_a_runner_or_its_keeper_loses_the_attempt() {
    let mut rig = Rig::new();
    for (id, cause) in [(1, "its runner died"), (2, "its keeper died")] {
        let run = format!("echo $$ >main{id}; exec sleep 600");
        rig.start(id, json!({"run": run, "ports": {"a": "any"}}));
        let main = rig.process(&format!("main{id}"));
        (0..id).fold(main, |process, _| process.parent()).kill();
        assert_eq!(rig.ended(id).exit, Exit::Lost(cause.into()));
        assert!(main.is_gone() && !rig.path(&format!("run/sites/{id}")).exists());
    }
}

fn an_image_never_runs_on_the_host_unasked() {
    let mut rig = Rig::new();
    let exit = rig.run(1, json!({"image": "any", "run": "touch ran"})).exit;
    assert!(matches!(&exit, Exit::CouldNotStart { cause, .. } if cause.contains("runtime")));
    assert!(!rig.path("ran").exists());
}

/// No real runtime can be made to refuse this, so a script stands in for one.
fn a_container_that_cannot_be_removed_is_stuck() {
    let mut rig = Rig::new();
    let script = r#"#!/bin/sh
        case $1 in
            create) echo 'Error: no room' >&2; exit 125 ;;
            ps) [ -e "${0%/*}/gate" ] || echo c0ffee ;;
        esac"#;
    rig.write_program("docker", script);
    rig.runtime = rig.path("docker").to_str().map(String::from);
    rig.start(1, json!({"image": "any"}));
    let stuck = rig.expect(|report| match report {
        ganger_engine::Report::Stuck { processes, .. } => Some(processes.clone()),
        _ => None,
    });
    assert!(stuck.contains("label ganger.keeper="), "{stuck}");
    rig.open_gate();
    let cause = "cannot make its container: docker: no room".into();
    assert_eq!(rig.ended(1).exit, Exit::CouldNotStart { code: 126, cause });
}
