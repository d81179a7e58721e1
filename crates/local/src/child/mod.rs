//! Starting, probing and stopping child processes, as both keepers and runners do.

mod command;
mod probe;
mod signal_sequence;
mod start_error;
mod stopping;

pub use self::{
    command::{ExecEnv, Program, SpawnOptions, find_program, script_words},
    probe::{Check, LOOPBACK, NETWORK_TIMEOUT, ProbeCommand, Prober, accepts, answers},
    start_error::{Shortage, StartError, cannot_start, could_not_start, too_large},
    stopping::{STUCK_AFTER, StopRule, Stopping, native_signal},
};
