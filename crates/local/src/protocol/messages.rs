//! What an engine and its keepers say to each other.
//!
//! The engine sends [`Order`]s. A keeper sends lists of [`Status`]: on a new connection first
//! one with all that it holds, and then what changes.

use std::net::SocketAddr;

use ganger_engine::{AllocationId, AttemptId, Clock, Ending, Exit, Obstacle, Stop, Time};
use serde::{Deserialize, Serialize};

use super::launch::{Launch, Template};

/// A message from the engine to a keeper. The order of the variants is their encoding.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Replaces the keeper's clock with that of the engine that has just connected.
    Clock(Clock),
    /// Applies to the starts that follow.
    Template(Box<Template>),
    /// Queues an attempt behind those that the keeper has.
    Start(Launch),
    Stop(AttemptId, Stop),
    /// Takes an attempt out of the queue, with those behind it, unless it has started.
    Withdraw(AttemptId),
    /// Drops an attempt whose end the server has stored.
    Forget(AttemptId),
    /// Starts a session's relay in the attempt, which connects to the socket with this name.
    Exec(AttemptId, String),
    /// Tells the keeper to exit.
    Retire,
}

/// What a keeper says of one attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub attempt: AttemptId,
    pub allocation: AllocationId,
    pub progress: Progress,
}

/// How far an attempt has got. The order of the variants is their encoding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Queued,
    Running(Running),
    Ended(Ending),
    Withdrawn,
    /// The attempt is next in its allocation, and none of its own processes has started yet.
    HeldUp(Obstacle),
}

/// What is known of an attempt that has started and not ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub started: Time,
    pub ready: bool,
    /// An offset in the job's log before which the attempt has written nothing.
    pub log_from: u64,
    /// Where an instance of a service takes requests.
    pub address: Option<SocketAddr>,
    /// The processes that have outlasted SIGKILL.
    pub stuck: Option<String>,
}

impl Running {
    /// All that is known of an attempt at its start.
    pub fn since(started: Time) -> Self {
        Self { started, ready: false, log_from: 0, address: None, stuck: None }
    }
}

impl Progress {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Ended(_) | Self::Withdrawn)
    }

    pub fn is_unstarted(&self) -> bool {
        matches!(self, Self::Queued | Self::HeldUp(_))
    }

    /// Whether the starts behind this attempt in its allocation must be withdrawn.
    pub fn halts_allocation(&self) -> bool {
        match self {
            Self::Queued | Self::HeldUp(_) | Self::Running(_) => false,
            Self::Ended(ending) => ending.stopped || ending.exit != Exit::Code(0),
            Self::Withdrawn => true,
        }
    }

    /// Cuts the free text in it to at most `max_bytes`. That text may come from a runner, which may
    /// be another account's process, and it must fit a cell of the journal.
    pub fn truncate_text(&mut self, max_bytes: usize) {
        let text = match self {
            Self::HeldUp(Obstacle { message, .. }) => message,
            Self::Running(Running { stuck: Some(processes), .. }) => processes,
            Self::Running(_) | Self::Queued | Self::Withdrawn => return,
            Self::Ended(ending) => match &mut ending.exit {
                Exit::CouldNotStart { cause, .. }
                | Exit::Lost(cause)
                | Exit::Evicted(cause)
                | Exit::Unhealthy(cause)
                | Exit::OutputsNotKept(cause)
                | Exit::BadItems(cause)
                | Exit::DiskFull(cause)
                | Exit::OverStorageLimit(cause)
                | Exit::OverDiskQuota(cause) => cause,
                Exit::Code(_) | Exit::Signal(_) | Exit::OutOfMemory | Exit::PastDeadline(_) => {
                    return;
                }
            },
        };
        text.truncate(text.floor_char_boundary(max_bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_progress_with(text: &str) -> Vec<Progress> {
        let exits: [fn(String) -> Exit; 9] = [
            |cause| Exit::CouldNotStart { code: 126, cause },
            Exit::Lost,
            Exit::Evicted,
            Exit::Unhealthy,
            Exit::OutputsNotKept,
            Exit::BadItems,
            Exit::DiskFull,
            Exit::OverStorageLimit,
            Exit::OverDiskQuota,
        ];
        let now = Time::default();
        let mut all =
            Vec::from(exits.map(|exit| Progress::Ended(Ending::bare(now, now, exit(text.into())))));
        let kind = ganger_engine::ObstacleKind::Preparing;
        all.push(Progress::HeldUp(Obstacle { kind, message: text.into() }));
        all.push(Progress::Running(Running { stuck: Some(text.into()), ..Running::since(now) }));
        all
    }

    #[test]
    fn every_free_text_is_cut_at_a_whole_character() {
        let mut all = every_progress_with("ééé");
        for progress in &mut all {
            progress.truncate_text(5);
        }
        assert_eq!(all, every_progress_with("éé"));
    }
}
