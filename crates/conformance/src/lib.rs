//! The tests that every engine must pass: [the contract](ganger_engine#the-contract), rule by rule.
//!
//! A case plays the core's part against a real engine, through a [`Harness`]. It learns what
//! happened only from reports, the log and `exec`, so the same case runs on a machine and on a
//! cluster. An engine's own tests call [`each_case!`] to get a test for each case.

pub mod cases;
mod harness;

pub use harness::Harness;

/// Calls a macro with the names of all the functions in [`cases`], separated by commas.
#[macro_export]
macro_rules! each_case {
    ($define_tests:ident) => {
        $define_tests! {
            every_resync_describes_the_nodes,
            an_attempt_ends_with_its_exit_status_and_a_complete_log,
            an_attempt_is_told_who_it_is,
            a_start_that_is_sent_again_runs_nothing_more,
            a_stopped_attempt_gets_its_signal_and_counts_as_stopped,
            an_attempt_that_ignores_its_signal_is_killed_after_its_grace,
            a_second_stop_brings_the_kill_forward,
            stopping_or_withdrawing_an_unknown_attempt_reports_it_withdrawn,
            withdrawing_leaves_a_running_attempt_alone,
            an_ending_is_remembered_until_it_is_forgotten,
            the_next_engine_adopts_a_running_attempt,
            the_next_engine_reports_an_ending_that_was_not_forgotten,
            an_attempt_that_once_ran_and_left_no_trace_is_not_run_again,
            syncing_a_log_is_answered_whether_or_not_there_is_one,
            exec_runs_a_command_inside_the_attempt,
        }
    };
}
