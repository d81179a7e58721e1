//! How tasks are started, measured and stopped.

use std::fs;

use ganger_api::JobState::{Cancelled, Failed, Succeeded};

use crate::harness::{Running, Sandbox, assert_reason};

/// A child, a daemon in a session of its own, one with no environment, and one deaf to SIGTERM.
const TREE: &str = "
    tasks:
      t:
        grace: 300ms
        run: |
          sh hold tree &
          (setsid sh hold tree &)
          (env -i PATH=\"$PATH\" setsid sh hold tree &)
          (trap '' TERM; setsid sh hold tree &)
          sh hold main";

fn cancel_ends_the_whole_tree(g: &Sandbox) {
    let job = g.submit(TREE);
    let tree = [g.all_held("tree", 4), g.all_held("main", 1)].concat();
    g.ok(&format!("cancel {job}"));
    g.reaches(&job, Cancelled);
    assert!(tree.iter().all(|process| !process.is_alive()));
}

#[test]
fn cancel_ends_every_process_of_a_task() {
    cancel_ends_the_whole_tree(&Sandbox::new());
}

#[test]
fn cancel_ends_every_process_of_a_task_without_privileges() {
    cancel_ends_the_whole_tree(&Sandbox::unprivileged());
}

#[test]
fn what_a_task_leaves_behind_is_ended_and_other_tasks_are_spared() {
    for g in [Sandbox::new(), Sandbox::unprivileged()] {
        g.submit_with("-- sh -c '(setsid sh hold neighbour &); sleep 600'");
        let job = g.submit(TREE);
        let (tree, neighbour) = (g.all_held("tree", 4), g.held("neighbour"));
        g.release("main");
        g.ends(&job, Succeeded);
        assert!(tree.iter().all(|process| !process.is_alive()));
        assert!(neighbour.is_alive());
    }
}

#[test]
fn a_task_may_ask_for_its_whole_tree_to_be_told_at_once() {
    let g = Sandbox::new();
    // The main process is no shell and is deaf to the signal. It ends only because its child does.
    g.write("deaf", "trap '' TERM; echo child | exec xargs env --default-signal sh hold");
    let job = g.submit("tasks: {t: {run: [sh, deaf], stop_scope: tree, grace: 10m}}");
    g.held("child");
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
}

#[test]
fn a_forced_cancel_cuts_the_grace_short() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: trap '' TERM; sh hold t, grace: 10m}}");
    g.held("t");
    g.ok(&format!("cancel {job}"));
    g.ok(&format!("cancel --force {job}"));
    g.ends(&job, Cancelled);
}

#[test]
fn a_task_gets_its_folder_its_variables_and_an_empty_input() {
    let g = Sandbox::new();
    fs::create_dir_all(g.path("outer/inner")).unwrap();
    g.write(
        "job.yaml",
        r#"
        workdir: outer
        env: {A: job, B: job}
        tasks:
          shell: {run: 'cat; echo "$A $B $C" > trace', workdir: inner, env: {B: task}}
          list: [touch, "$(A) $$(A) $(UNSET) $A"]"#,
    );
    Running::start(g.command("run job.yaml").envs([("A", "user"), ("C", "user")]))
        .finish()
        .exits(0);
    assert_eq!(g.lines("outer/inner/trace"), ["job task user"]);
    assert!(g.path("outer/job $(A) $(UNSET) $A").exists());
}

#[test]
fn an_attempt_records_its_cpu_time_and_peak_memory() {
    let g = Sandbox::new();
    let job = g.submit_with("-- dd if=/dev/urandom of=/dev/null bs=32M count=2 iflag=fullblock");
    g.ends(&job, Succeeded);
    let attempt = g.replica(&job).latest;
    assert!(attempt.cpu_seconds > Some(0.0), "{attempt:?}");
    assert!(attempt.peak_memory_bytes >= Some(30 << 20), "{attempt:?}");
}

#[test]
#[ignore = "needs the right to make memory cgroups"]
fn a_task_over_its_memory_is_reported_as_out_of_memory() {
    let g = Sandbox::new();
    assert!(g.server().limits_memory);
    let job = g.submit_with(
        "--memory 32Mi -- dd if=/dev/urandom of=/dev/null bs=256M count=1 iflag=fullblock",
    );
    assert_reason(&g.ends(&job, Failed).why, "out_of_memory", &[]);
    // The next task to be killed in the same place must not inherit the blame.
    let job = g.submit_with("--memory 32Mi -- sh -c 'kill -KILL $$'");
    assert_reason(&g.ends(&job, Failed).why, "signal", &[]);
}
