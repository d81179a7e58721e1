//! One function for each rule of the contract.

use ganger_engine::{Effect, Exit, Report, Stop};
use ganger_spec::Span;

use crate::harness::{Harness, UNTIL_RELEASED};

/// A grace that no test waits out.
const LONG_GRACE: Span = Span::secs(3600);

pub fn every_resync_describes_the_nodes(engine: &mut Harness) {
    let nodes = engine.resync().into_iter().filter_map(|report| match report {
        Report::Node(node) => Some(node),
        _ => None,
    });
    let nodes: Vec<_> = nodes.collect();
    assert!(!nodes.is_empty());
    assert!(nodes.iter().all(|node| node.cpu.0 > 0 && node.memory.0 > 0), "{nodes:?}");
}

pub fn an_attempt_ends_with_its_exit_status_and_a_complete_log(engine: &mut Harness) {
    let start = engine.start("echo one; echo two; exit 7");
    let ending = engine.wait_until_ended(&start);
    assert_eq!((&ending.exit, ending.stopped), (&Exit::Code(7), false));
    assert!(ending.started <= ending.ended);
    assert_eq!(engine.log_between(&start, ending.log), "one\ntwo\n");
}

pub fn an_attempt_is_told_who_it_is(engine: &mut Harness) {
    let mut start = engine.describe("echo $GANGER_JOB $GANGER_TASK $GANGER_INDEX $GANGER_ATTEMPT");
    start.number = 3;
    engine.apply(Effect::Start(start.clone()));
    engine.wait_until_ended(&start);
    assert_eq!(engine.log(&start), format!("{} main 0 3\n", start.job));
}

pub fn a_start_that_is_sent_again_runs_nothing_more(engine: &mut Harness) {
    let start = engine.start(&format!("echo ran; {UNTIL_RELEASED}"));
    engine.apply(Effect::Start(start.clone()));
    engine.wait_until_running(&start);
    engine.apply(Effect::Start(start.clone()));
    engine.release(&start);
    let ending = engine.wait_until_ended(&start);

    engine.apply(Effect::Start(start.clone()));
    engine.run_another_attempt();
    assert_eq!(engine.remembered(&start), Some(Report::Ended(start.attempt, ending)));
    assert_eq!(engine.log(&start), "ran\n");
}

pub fn a_stopped_attempt_gets_its_signal_and_counts_as_stopped(engine: &mut Harness) {
    let start = engine.start(&format!("trap 'echo saved; exit 0' TERM; echo up; {UNTIL_RELEASED}"));
    engine.wait_for_output(&start, "up\n");
    engine.apply(Effect::Stop(start.attempt, stop(LONG_GRACE)));
    let ending = engine.wait_until_ended(&start);
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), true));
    assert!(engine.log(&start).contains("saved\n"), "{}", engine.log(&start));
}

pub fn an_attempt_that_ignores_its_signal_is_killed_after_its_grace(engine: &mut Harness) {
    let start = engine.start(&format!("trap '' TERM; echo up; {UNTIL_RELEASED}"));
    engine.wait_for_output(&start, "up\n");
    engine.apply(Effect::Stop(start.attempt, stop(Span::secs(1))));
    let ending = engine.wait_until_ended(&start);
    assert_eq!((ending.exit.code(), ending.stopped), (Some(137), true));
}

pub fn a_second_stop_brings_the_kill_forward(engine: &mut Harness) {
    let script = "trap 'echo signalled' TERM; echo up; while :; do sleep 0.05 || :; done";
    let start = engine.start(script);
    engine.wait_for_output(&start, "up\n");
    engine.apply(Effect::Stop(start.attempt, stop(LONG_GRACE)));
    engine.wait_for_output(&start, "signalled\n");
    engine.apply(Effect::Stop(start.attempt, stop(Span::ZERO)));
    let ending = engine.wait_until_ended(&start);
    assert_eq!((ending.exit.code(), ending.stopped), (Some(137), true));
}

pub fn stopping_or_withdrawing_an_unknown_attempt_reports_it_withdrawn(engine: &mut Harness) {
    let stopped = engine.unknown_attempt();
    engine.apply(Effect::Stop(stopped, stop(LONG_GRACE)));
    engine.wait_for(&Report::Withdrawn(stopped));

    let withdrawn = engine.unknown_attempt();
    engine.apply(Effect::Withdraw(withdrawn));
    engine.wait_for(&Report::Withdrawn(withdrawn));
}

pub fn withdrawing_leaves_a_running_attempt_alone(engine: &mut Harness) {
    let start = engine.start(UNTIL_RELEASED);
    engine.wait_until_running(&start);
    engine.apply(Effect::Withdraw(start.attempt));
    engine.release(&start);
    let ending = engine.wait_until_ended(&start);
    assert_eq!((ending.exit, ending.stopped), (Exit::Code(0), false));
}

pub fn an_ending_is_remembered_until_it_is_forgotten(engine: &mut Harness) {
    let start = engine.start("exit 3");
    let ending = engine.wait_until_ended(&start);
    assert_eq!(engine.remembered(&start), Some(Report::Ended(start.attempt, ending)));
    engine.forget(&start);
    assert_eq!(engine.remembered(&start), None);
}

pub fn the_next_engine_adopts_a_running_attempt(engine: &mut Harness) {
    let mut start = engine.start(&format!("echo before; {UNTIL_RELEASED}; echo after; exit 5"));
    engine.wait_for_output(&start, "before\n");
    engine.restart();
    // A recovered core sends every live attempt's start again.
    start.has_started = true;
    engine.apply(Effect::Start(start.clone()));
    engine.wait_until_running(&start);
    engine.release(&start);
    assert_eq!(engine.wait_until_ended(&start).exit, Exit::Code(5));
    assert_eq!(engine.log(&start), "before\nafter\n");
}

pub fn the_next_engine_reports_an_ending_that_was_not_forgotten(engine: &mut Harness) {
    let mut start = engine.start("echo ran; exit 4");
    engine.wait_until_ended(&start);
    engine.restart();
    start.has_started = true;
    engine.apply(Effect::Start(start.clone()));
    assert_eq!(engine.wait_until_ended(&start).exit, Exit::Code(4));
    assert_eq!(engine.log(&start), "ran\n");
}

pub fn an_attempt_that_once_ran_and_left_no_trace_is_not_run_again(engine: &mut Harness) {
    let mut start = engine.describe("echo ran");
    start.has_started = true;
    engine.apply(Effect::Start(start.clone()));
    // The core counts a withdrawal of such an attempt as a loss too.
    if let Some(ending) = engine.wait_for_outcome(&start) {
        assert!(matches!(ending.exit, Exit::Lost(_)), "{ending:?}");
    }
    assert_eq!(engine.log(&start), "");
}

pub fn syncing_a_log_is_answered_whether_or_not_there_is_one(engine: &mut Harness) {
    for script in ["echo output", "true"] {
        let start = engine.start(script);
        engine.wait_until_ended(&start);
        engine.apply(Effect::SyncLog { job: start.job, run: 1 });
        engine.wait_for(&Report::LogSynced { job: start.job, run: 1, outcome: Ok(()) });
    }
}

pub fn exec_runs_a_command_inside_the_attempt(engine: &mut Harness) {
    let start = engine.start(UNTIL_RELEASED);
    engine.wait_until_running(&start);
    let (output, exit_code) = engine.exec(&start, "echo $GANGER_JOB; exit 9");
    assert_eq!((output, exit_code), (format!("{}\n", start.job), 9));
}

fn stop(grace: Span) -> Stop {
    Stop { signal: Default::default(), scope: Default::default(), grace }
}
