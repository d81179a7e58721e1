//! Ending a whole tree of processes.

use ganger_engine::Exit;
use ganger_spec::{Span, StopScope};
use rustix::process::Signal;
use serde_json::json;

use crate::rig::{FOREVER, Rig, until};

/// Leaves a process in a session of its own, with no parent and no environment.
const DAEMON: &str = "(setsid env -i sh -c 'echo $$ >daemon; exec sleep 600' &)";

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        the_main_process_is_signalled_before_what_it_leaves,
        the_whole_tree_can_be_signalled_at_once,
        a_second_stop_brings_the_kill_forward,
        what_a_task_leaves_behind_is_ended,
        a_leftover_that_ignores_the_signal_is_killed,
        a_process_that_keeps_forking_is_caught,
        a_suspended_process_gets_its_signal,
    ]
}

fn the_main_process_is_signalled_before_what_it_leaves() {
    let mut rig = Rig::new();
    let save = "trap 'kill -0 $(cat daemon) && exit 0; exit 1' TERM";
    rig.queue(1, &format!("{save}; {DAEMON}; while :; do sleep 0.01; done"));
    rig.queue(2, "true");
    let daemon = rig.process("daemon");
    rig.stop(1, StopScope::Main, FOREVER);
    let ending = rig.ended(1);
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), true));
    assert!(daemon.is_gone());
    assert_eq!(rig.outcome(2), None);
}

fn the_whole_tree_can_be_signalled_at_once() {
    let mut rig = Rig::new();
    let deaf = "trap '' TERM; echo | xargs env --default-signal";
    rig.queue(1, &format!("{deaf} sh -c 'echo $$ >child; exec sleep 600' || exit 7"));
    rig.process("child");
    rig.stop(1, StopScope::Tree, FOREVER);
    assert_eq!(rig.ended(1).exit, Exit::Code(7));
}

fn a_second_stop_brings_the_kill_forward() {
    let mut rig = Rig::new();
    rig.queue(
        1,
        &format!("trap 'echo term >>got' TERM; {DAEMON}; while :; do sleep 0.01 || :; done"),
    );
    let daemon = rig.process("daemon");
    rig.stop(1, StopScope::Main, FOREVER);
    rig.line("got");
    rig.stop(1, StopScope::Main, Span::millis(100));
    rig.stop(1, StopScope::Main, FOREVER);
    assert_eq!(rig.ended(1).exit, Exit::Signal(9));
    assert_eq!(rig.line("got"), "term");
    assert!(daemon.is_gone());
}

fn what_a_task_leaves_behind_is_ended() {
    let mut rig = Rig::new();
    let script = format!("{DAEMON}; until [ -s daemon ]; do sleep 0.01; done");
    let ending = rig.run(1, json!({"run": script, "grace": FOREVER}));
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), false));
    assert!(rig.process("daemon").is_gone());
    // These tasks exit while their daemon is still being made.
    for id in 2..30 {
        assert_eq!(rig.run(id, json!({"run": DAEMON, "grace": FOREVER})).exit, Exit::Code(0));
    }
}

fn a_leftover_that_ignores_the_signal_is_killed() {
    let mut rig = Rig::new();
    let script = format!("trap '' TERM; {DAEMON}; until [ -s daemon ]; do sleep 0.01; done");
    assert_eq!(rig.run(1, json!({"run": script, "grace": "50ms"})).exit, Exit::Code(0));
    assert!(rig.process("daemon").is_gone());
}

fn a_process_that_keeps_forking_is_caught() {
    let mut rig = Rig::new();
    let hop = "trap '' TERM; echo '[ -e hop ] && sh hop &' >hop; sh hop";
    assert_eq!(rig.run(1, json!({"run": hop, "grace": "50ms"})).exit, Exit::Code(0));
}

fn a_suspended_process_gets_its_signal() {
    let mut rig = Rig::new();
    rig.queue(1, "trap 'exit 5' TERM; echo $$ >main; while :; do sleep 0.01; done");
    let main = rig.process("main");
    main.signal(Signal::STOP);
    until("it to be suspended", || main.status("State:").unwrap().starts_with('T'));
    rig.stop(1, StopScope::Main, FOREVER);
    assert_eq!(rig.ended(1).exit, Exit::Code(5));
}
