//! Attempts that are more than one plain process.
//!
//! The keeper starts a runner, which is our own program, as the attempt's main process. When
//! all of the attempt's processes are gone, however they went, a cleaner undoes what the runner
//! set up.

mod blueprint;
mod cleanup;
mod crew;
mod directory;
mod member;
mod mounts;
mod outputs;
mod places;
mod ports;
mod pulse;
mod revival;
mod rewrite;
mod roster;
mod runner;
mod runtimes;
mod site;
mod stage;
mod volumes;
mod workspace;

use std::{
    fmt::Display,
    io::{self, Write},
    net::SocketAddr,
};

use ganger_engine::{Exit, Obstacle, Stop};
use ganger_spec::{Bytes, Env};
use ganger_task_env::Identity;
use serde::{Deserialize, Serialize};

#[cfg(test)]
pub use self::cleanup::Record;
pub use self::{
    blueprint::{Blueprint, needs_runner},
    cleanup::{
        CLEAN_UP_RETRY, CLEANER_ARG, clean_up_anywhere, cleaner_main, cleaner_words, describe_stuck,
    },
    places::Places,
    rewrite::rewritten_paths,
    roster::{Roster, Rosters},
    runner::{RUNNER_ARG, runner_main},
    runtimes::{DELETER_ARG, delete_as_account, delete_state_folder, deleter_main},
    workspace::{restore_snapshot, shelf_of_account},
};
use crate::protocol::KeeperId;

/// From a keeper to its runner, on the runner's standard input.
#[derive(Debug, Serialize, Deserialize)]
pub enum Directive {
    /// It comes first.
    Run(Box<Assignment>),
    Stop(Stop),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// A [`Blueprint`], in JSON.
    pub blueprint: String,
    pub identity: Identity,
    /// Counts the replica's attempts from 1.
    pub number: u32,
    /// The attempt's own variables.
    pub env: Env,
    pub keeper: KeeperId,
    pub places: Places,
}

/// From a runner to its keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// Where an instance of a service will take requests.
    Address(SocketAddr),
    Ready,
    /// The first main process has started.
    Entrance(Box<crate::session::Entrance>),
    /// The main processes have ended. Sidecars and leftovers may remain.
    Decided(Outcome),
    /// The first process cannot start yet.
    HeldUp(Obstacle),
    /// The first process has started, be it an init step or a main one.
    Started,
    /// Of the attempt's containers, which have ended.
    PeakMemory(Bytes),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub exit: Exit,
    /// An order to stop came before the end, and before any failure.
    pub stopped: bool,
}

impl Outcome {
    /// A runner may be another account's process, and its words must fit the keeper's journal.
    pub fn bounded(mut self) -> Self {
        if let Exit::CouldNotStart { cause, .. }
        | Exit::Lost(cause)
        | Exit::Evicted(cause)
        | Exit::Unhealthy(cause)
        | Exit::OutputsNotKept(cause)
        | Exit::DiskFull(cause)
        | Exit::OverDiskQuota(cause) = &mut self.exit
        {
            cause.truncate(cause.floor_char_boundary(crate::journal::TEXT_BYTES));
        }
        self
    }
}

/// For a runner or a cleaner, whose standard error is the attempt's log. It is one write, so that
/// no task's output lands within the line.
pub fn say(words: impl Display) {
    let _ = io::stderr().write_all(format!("ganger: {words}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::TEXT_BYTES;

    #[test]
    fn whatever_a_runner_says_is_cut_to_fit_the_journal() {
        let ways: [fn(String) -> Exit; 7] = [
            |cause| Exit::CouldNotStart { code: 126, cause },
            Exit::Lost,
            Exit::Evicted,
            Exit::Unhealthy,
            Exit::OutputsNotKept,
            Exit::DiskFull,
            Exit::OverDiskQuota,
        ];
        for exit in ways {
            let outcome = Outcome { exit: exit("x".repeat(2 * TEXT_BYTES)), stopped: false };
            assert_eq!(outcome.bounded().exit, exit("x".repeat(TEXT_BYTES)));
        }
    }
}
