//! `srun` alone, and `salloc`.

use ganger_api::JobState::{Cancelled, Failed, Succeeded};
use rustix::process::Signal;

use crate::harness::{Terminal, Workstation};

#[test]
fn srun_alone_is_a_job_that_ends_as_its_tasks_do() {
    let w = Workstation::new();
    assert_eq!(w.ok("echo in | srun -n 2 -l cat | sort").text(), "0: in\n1: in\n");
    w.run("srun sh -c 'exit 7'").exits(7);
    assert_eq!(w.final_states(), [Succeeded, Failed]);
}

#[test]
fn srun_gives_its_job_up_when_it_is_interrupted_or_killed() {
    let w = Workstation::new();
    let running = w.spawn("exec srun -c 4 sh hold a");
    let task = w.g.held("a");
    w.run("srun --immediate true").exits(1).mentions(&["Unable to allocate resources"]);
    let waiting = w.spawn("exec srun true");
    waiting.wait_for_output("job 3 queued and waiting for resources");
    waiting.signal(Signal::INT);
    waiting.finish().exits(1);

    running.signal(Signal::KILL);
    task.wait_until_gone();
    assert_eq!(w.final_states(), [Failed, Cancelled, Cancelled]);
}

#[test]
fn srun_pty_gives_a_terminal_and_restores_the_users() {
    let w = Workstation::new();
    let mut terminal = Terminal::start(&w.g.command("slurm srun --pty env PS1=ready: sh"));
    terminal.shows("ready:");
    assert!(terminal.is_raw());
    terminal.resize(100, 30);
    terminal.type_in(
        "until [ \"$(stty size)\" = '30 100' ]; do sleep 0.01; done; srun echo step $((6 * 7))\r",
    );
    terminal.shows("step 42");
    terminal.type_in("exit 5\r");
    terminal.exits(5);
    assert!(!terminal.is_raw());
}

#[test]
fn salloc_keeps_its_allocation_for_as_long_as_its_command_runs() {
    let w = Workstation::new();
    // The command finds `srun` though the user's own PATH lacks it.
    let salloc = w.g.spawn("slurm salloc -n 2 sh -c 'srun sh hold a; exit 3'");
    w.g.all_held("a", 2);
    assert_eq!(w.g.reserved("cpu"), 2.0);
    w.g.release("a");
    salloc.finish().exits(3).mentions(&["Granted job allocation 1", "Relinquishing"]);
    w.g.assert_nothing_is_reserved();
}
