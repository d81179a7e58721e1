//! The loss of the engine, the supervisor or a keeper.

use std::fs;

use ganger_engine::{AttemptId, Effect, Exit, Report, log::Stream::Stdout};
use ganger_spec::StopScope;
use rustix::process::Signal;
use serde_json::json;

use crate::rig::{FOREVER, GATE, Process, Rig, until};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_running_task_is_adopted,
        a_keeper_finishes_its_queue_without_an_engine,
        the_death_of_the_supervisor_costs_nothing,
        the_supervisor_ends_what_a_dead_keeper_left,
        the_engine_ends_what_is_left_when_all_have_died,
        a_terminated_keeper_stops_its_task_gracefully,
        a_silent_keeper_holds_up_only_its_own_allocation,
        a_journal_of_another_version_is_refused,
        an_adopted_keeper_leaves_new_starts_to_its_successor,
        an_attempt_that_ran_and_left_no_trace_is_not_run_again,
    ]
}

/// Queues a script that waits at the gate, and gives its keeper.
fn gated(rig: &mut Rig, attempt: u64, before: &str, after: &str) -> Process {
    rig.queue(attempt, &format!("{before}\necho $$ >main; {GATE}\n{after}"));
    rig.running(attempt, false);
    rig.process("main").parent()
}

fn a_running_task_is_adopted() {
    let mut rig = Rig::new();
    let keeper = gated(&mut rig, 1, "echo before", "echo after; exit 9");
    rig.restart();
    assert!(matches!(rig.reports[..], [Report::Running { .. }, Report::Node(_)]));
    rig.queue(1, "echo again");
    rig.open_gate();
    assert_eq!(rig.ended(1).exit, Exit::Code(9));
    assert_eq!(rig.output(1, Stdout), "before\nafter\n");
    rig.apply([Effect::Forget(AttemptId(1))]);
    until("the adopted keeper to retire", || keeper.is_gone());
}

fn an_adopted_keeper_leaves_new_starts_to_its_successor() {
    let mut rig = Rig::new();
    let keeper = gated(&mut rig, 1, "", "");
    rig.restart();
    rig.queue(2, "true");
    rig.open_gate();
    assert_eq!(rig.ended(1).exit, Exit::Code(0));
    rig.apply([Effect::Forget(AttemptId(1))]);
    assert_eq!(rig.ended(2).exit, Exit::Code(0));
    until("the adopted keeper to retire", || keeper.is_gone());
}

fn an_attempt_that_ran_and_left_no_trace_is_not_run_again() {
    let mut rig = Rig::new();
    let start = rig.describe(1, 1, json!({"run": "true"}));
    rig.apply([Effect::Start(ganger_engine::Start { has_started: true, ..start })]);
    assert_eq!(rig.outcome(1), None);
}

fn a_keeper_finishes_its_queue_without_an_engine() {
    let mut rig = Rig::new();
    let keeper = gated(&mut rig, 1, "", "");
    let supervisor = keeper.parent();
    rig.queue(2, "exit 4");
    rig.queue(3, "true");
    rig.shut_down();
    rig.open_gate();
    until("both to exit", || keeper.is_gone() && supervisor.is_gone());
    rig.restart();
    assert_eq!(rig.reports.len(), 3);
    assert_eq!([1, 2].map(|id| rig.ended(id).exit), [Exit::Code(0), Exit::Code(4)]);
    rig.queue(3, "true");
    assert_eq!(rig.outcome(3), None);
}

fn the_death_of_the_supervisor_costs_nothing() {
    let mut rig = Rig::new();
    gated(&mut rig, 1, "", "exit 6").parent().kill();
    assert_eq!(rig.run(2, json!({"run": "true"})).exit, Exit::Code(0));
    rig.open_gate();
    assert_eq!(rig.ended(1).exit, Exit::Code(6));
}

fn the_supervisor_ends_what_a_dead_keeper_left() {
    let mut rig = Rig::new();
    let keeper =
        gated(&mut rig, 1, "(setsid env -i sh -c 'echo $$ >daemon; exec sleep 600' &)", "");
    let processes = [rig.process("main"), rig.process("daemon")];
    rig.queue(2, "true");
    rig.start(3, json!({"run": GATE}));
    rig.running(3, false);
    keeper.kill();
    assert!(matches!(rig.ended(1).exit, Exit::Lost(_)));
    assert!(processes.iter().all(|process| process.is_gone()));
    assert_eq!(rig.outcome(2), None);
    rig.open_gate();
    assert_eq!(rig.ended(3).exit, Exit::Code(0));
}

fn the_engine_ends_what_is_left_when_all_have_died() {
    let mut rig = Rig::new();
    rig.queue(1, "true");
    let marked = "(setsid sh -c 'echo $$ >daemon; exec sleep 600' &)";
    let unmarked = "env -i sh -c 'echo $$ >child; exec sleep 600' &";
    let keeper = gated(&mut rig, 2, &format!("echo said; {marked}; {unmarked}"), "");
    let processes = ["main", "daemon", "child"].map(|name| rig.process(name));
    until("its output", || rig.path("logs/2.log").metadata().is_ok_and(|log| log.len() > 0));
    rig.shut_down();
    keeper.parent().kill();
    keeper.kill();
    rig.restart();
    assert_eq!(rig.ended(1).exit, Exit::Code(0));
    let ending = rig.ended(2);
    assert!(matches!(ending.exit, Exit::Lost(_)) && ending.log[0] < ending.log[1]);
    assert!(processes.iter().all(|process| process.is_gone()));
}

fn a_terminated_keeper_stops_its_task_gracefully() {
    let mut rig = Rig::new();
    let keeper = gated(&mut rig, 1, "trap 'echo saved; exit 0' TERM", "");
    rig.queue(2, "true");
    keeper.signal(Signal::TERM);
    assert!(matches!(rig.ended(1).exit, Exit::Lost(_)));
    assert_eq!((rig.output(1, Stdout), rig.outcome(2)), ("saved\n".into(), None));
    until("the keeper to exit", || keeper.is_gone());
}

fn a_silent_keeper_holds_up_only_its_own_allocation() {
    let mut rig = Rig::new();
    let keeper = gated(&mut rig, 1, "", "");
    rig.queue(2, "echo once");
    rig.queue(3, "true");
    rig.shut_down();
    until("the keeper to read its orders", || keeper.status("State:").unwrap().starts_with('S'));
    keeper.signal(Signal::STOP);
    rig.restart();
    rig.running(1, false);
    rig.queue(2, "echo once");
    rig.stop(3, StopScope::Main, FOREVER);
    assert_eq!(rig.run(4, json!({"run": "true"})).exit, Exit::Code(0));
    assert!(!rig.reports.contains(&Report::Withdrawn(AttemptId(3))));
    keeper.signal(Signal::CONT);
    assert_eq!(rig.outcome(3), None);
    rig.open_gate();
    rig.ended(2);
    assert_eq!(rig.output(2, Stdout), "once\n");
}

fn a_journal_of_another_version_is_refused() {
    let mut rig = Rig::new();
    rig.shut_down();
    let path = rig.path("run/keepers/00000000000000ab.journal");
    let mut journal = b"GNGJ\x63".to_vec();
    journal.resize(8192, 0);
    fs::write(&path, &journal).unwrap();
    let error = rig.start_engine(Box::new(drop)).err().unwrap().to_string();
    assert!(error.contains("ab.journal") && error.contains("version 99"), "{error}");
    assert_eq!(fs::read(&path).unwrap(), journal);
    fs::remove_file(path).unwrap();
}
