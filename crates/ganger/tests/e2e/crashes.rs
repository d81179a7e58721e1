//! A crash loses nothing: `kill -9` of each of Ganger's processes, and of all of them.

use std::fs;

use ganger_api::JobState::{Cancelled, Failed, Succeeded};

use crate::harness::{Process, Sandbox, assert_reason, wait_until};

/// Notes an overlap if any process of an earlier attempt still holds the lock.
const EXCLUSIVE: &str = "
    tasks:
      t: exec 9> lock; flock -n 9 || echo overlap >> trace; sh hold t & sh hold t; wait";

fn supervisor(g: &Sandbox) -> Process {
    let is_supervisor = |process: &Process| process.is_named("ganger-super");
    let mut candidates = g.processes().into_iter().filter(is_supervisor);
    candidates
        .find(|process| !process.parent().is_some_and(|parent| is_supervisor(&parent)))
        .unwrap()
}

/// The parent of the main process of [`EXCLUSIVE`].
fn keeper(g: &Sandbox) -> Process {
    g.all_held("t", 2)[0].parent().and_then(Process::parent).unwrap()
}

fn reboot(g: &Sandbox) {
    g.kill_everything();
    fs::remove_file(g.home.join("run/incarnation")).unwrap();
    g.start_server();
}

#[test]
fn a_restarted_server_still_controls_its_tasks() {
    for stop in [Sandbox::kill_server, Sandbox::stop_server] {
        let g = Sandbox::new();
        let job = g.submit_with("-- sh hold t");
        let task = g.held("t");
        stop(&g);
        g.start_server();
        assert!(task.is_alive());
        g.ok(&format!("cancel {job}"));
        g.ends(&job, Cancelled);
        assert!(!task.is_alive());
        assert_eq!(g.lines("t.pids").len(), 1);
    }
}

/// After `crash`, the job succeeds though it has no retries, and its attempts never overlap.
fn survives(crash: impl Fn(&Sandbox)) {
    for g in [Sandbox::new(), Sandbox::unprivileged()] {
        let job = g.submit(EXCLUSIVE);
        let first = g.all_held("t", 2);
        crash(&g);
        // Once later work runs, the crash has been noticed.
        g.ok("run -- true");
        g.release("t");
        g.ends(&job, Succeeded);
        assert!(first.iter().all(|process| !process.is_alive()));
        assert_eq!(g.lines("trace"), [""; 0]);
        g.assert_nothing_is_reserved();
    }
}

#[test]
fn a_task_whose_keeper_is_killed_is_ended_before_it_is_replaced() {
    survives(|g| {
        keeper(g).kill();
        wait_until("a second attempt", || g.lines("t.pids").len() == 4);
    });
}

#[test]
fn tasks_of_a_killed_supervisor_are_adopted_or_ended() {
    survives(|g| supervisor(g).kill());
}

#[test]
fn tasks_are_adopted_or_ended_when_all_of_ganger_is_killed() {
    survives(|g| {
        let processes = [keeper(g), supervisor(g)];
        g.kill_server();
        processes.into_iter().rev().for_each(Process::kill);
        g.start_server();
    });
}

#[test]
fn a_loss_in_a_reboot_spends_no_retry() {
    survives(reboot);
}

#[test]
fn a_finished_task_never_runs_again() {
    let g = Sandbox::new();
    let finished = g.submit("tasks: {t: echo finished >> trace}");
    g.ends(&finished, Succeeded);
    let halfway = g.submit("tasks: {a: echo halfway >> trace, b: {run: sh hold b, after: a}}");
    g.held("b");
    g.crash_and_restart_server();
    reboot(&g);
    g.release("b");
    g.ends(&halfway, Succeeded);
    assert_eq!(g.state(&finished), Succeeded);
    assert_eq!(g.lines("trace"), ["finished", "halfway"]);
}

#[test]
fn a_task_that_ends_with_no_server_keeps_its_exit_status_and_output() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: sh hold t; echo unwatched; exit 42}");
    let main = g.held("t").parent().unwrap();
    g.kill_server();
    g.release("t");
    main.wait_until_gone();
    g.start_server();
    g.ends(&job, Failed);
    let replica = g.replica(&job);
    assert_eq!((replica.attempts, replica.latest.exit_code), (1, Some(42)));
    assert_eq!(g.ok(&format!("logs {job}")).text(), "unwatched\n");
}

#[test]
fn an_array_runs_each_replica_once_through_repeated_crashes() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: echo $GANGER_INDEX >> trace, replicas: 2000}}");
    for progress in [100, 500, 900, 1300] {
        wait_until("progress", || g.lines("trace").len() >= progress);
        g.crash_and_restart_server();
    }
    assert_eq!(g.ends(&job, Succeeded).replicas.succeeded, 2000);
    let mut indices: Vec<u32> = g.lines("trace").iter().map(|line| line.parse().unwrap()).collect();
    indices.sort_unstable();
    assert!(indices.iter().copied().eq(0..2000), "{indices:?}");
}

#[test]
fn on_lost_fail_keeps_a_lost_task_from_running_again() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: sh hold t, on_lost: fail, retries: 3}}");
    g.held("t");
    reboot(&g);
    assert_reason(&g.ends(&job, Failed).why, "lost", &[]);
    assert_eq!(g.lines("t.pids").len(), 1);
}

#[test]
fn losses_are_bounded() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: kill -KILL $PPID; sleep 600, backoff: 10ms}}");
    assert_reason(&g.ends(&job, Failed).why, "lost", &[]);
    assert_eq!(g.replica(&job).attempts, 6);
}

#[test]
fn a_timeout_outlives_a_crash() {
    let g = Sandbox::new();
    let job = g.submit_with("--timeout 2s -- sleep 600");
    g.crash_and_restart_server();
    assert_reason(&g.ends(&job, Failed).why, "timeout", &[]);
}

#[test]
fn run_wait_and_logs_ride_out_a_crash() {
    let g = Sandbox::new();
    let run = g.spawn("run --name long -- sh -c 'echo before; sh hold t; echo after; exit 42'");
    run.wait_for_output("before");
    let (wait, logs) = (g.spawn("wait long"), g.spawn("logs -f long"));
    logs.wait_for_output("before");
    g.kill_server();
    g.release("t");
    // Whichever command comes first starts the next server.
    g.ok("ls");
    wait.finish().exits(1).mentions(&["42"]);
    assert_eq!(logs.finish().text(), "before\nafter\n");
    assert_eq!(run.finish().exits(42).text(), "before\nafter\n");
}
