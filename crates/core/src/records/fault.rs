//! How attempts fail: a code for programs, and words for people.

use std::fmt;

use ganger_spec::{Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{Exit, plan::TaskPlan};

/// The way in which an attempt failed. Each fault has a stable [code](Self::code), and displays as
/// words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Exit(Exit),
    Timeout(Span),
    /// A member of a team sent no heartbeat for this long.
    Silent(Span),
    /// The attempt left its GPUs idle for its queue's `idle_gpu_timeout`.
    IdleGpus(Span),
    /// The process exited with 0 while another task still waited for its probe to pass.
    NeverReady,
    /// These processes could not be ended.
    Abandoned(String),
    /// The attempt was evicted or drained, and a policy counts that as a failure.
    Evicted,
    /// A text `run` exited with 141 under `pipefail`, so another `shell` would have allowed it.
    ClosedPipe,
}

const SIGPIPE: u8 = 13;
/// What a shell exits with after that signal.
const CLOSED_PIPE_CODE: u8 = 128 + SIGPIPE;
const CLOSED_PIPE: &str =
    "a pipe closed early, as with `| head`; to allow that, put `|| true` after the pipeline";

/// The signals' names by number, as Linux has them on the common architectures.
const SIGNAL_NAMES: [&str; 16] = [
    "0", "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM",
];

impl Fault {
    pub(crate) fn of_exit(exit: &Exit, task: &TaskPlan) -> Self {
        if *exit == Exit::Code(CLOSED_PIPE_CODE) && task.has_pipefail {
            Self::ClosedPipe
        } else {
            Self::Exit(exit.clone())
        }
    }

    pub fn exit_code(&self) -> Option<u8> {
        match self {
            Self::Exit(exit) => exit.code(),
            Self::ClosedPipe => Some(CLOSED_PIPE_CODE),
            _ => None,
        }
    }

    /// Whether it fails the whole job at once, whatever retries and policies say. Any further
    /// attempt of a job that fills the disk would only fill it more.
    pub(crate) fn fails_job(&self) -> bool {
        matches!(self, Self::Exit(Exit::DiskFull(_) | Exit::OverDiskQuota(_)))
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Exit(Exit::Code(_)) | Self::ClosedPipe => "exit_code",
            Self::Exit(Exit::Signal(_)) => "signal",
            Self::Exit(Exit::OutOfMemory) => "out_of_memory",
            Self::Exit(Exit::CouldNotStart { .. }) => "could_not_start",
            Self::Exit(Exit::Unhealthy(_)) => "unhealthy",
            Self::Exit(Exit::OutputsNotKept(_)) => "outputs",
            Self::Exit(Exit::BadItems(_)) => "items",
            Self::Exit(Exit::DiskFull(_)) => "disk_full",
            Self::Exit(Exit::OverDiskQuota(_)) => "disk_quota",
            Self::Exit(Exit::Lost(_)) => "lost",
            Self::Exit(Exit::OverStorageLimit(_)) => "storage_limit",
            Self::Timeout(_) | Self::Exit(Exit::PastDeadline(_)) => "timeout",
            Self::IdleGpus(_) => "idle_gpu_timeout",
            Self::NeverReady => "never_ready",
            Self::Silent(_) => "heartbeat",
            Self::Abandoned(_) => "abandoned",
            Self::Evicted | Self::Exit(Exit::Evicted(_)) => "evicted",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ClosedPipe => {
                write!(
                    f,
                    "exited with code {CLOSED_PIPE_CODE}: {CLOSED_PIPE}, or set `shell: bash -e`"
                )
            }
            Self::Exit(Exit::Code(CLOSED_PIPE_CODE)) => {
                write!(f, "exited with code {CLOSED_PIPE_CODE}: {CLOSED_PIPE}")
            }
            Self::Exit(Exit::Signal(SIGPIPE)) => {
                write!(f, "was killed by signal {SIGPIPE} (SIGPIPE): {CLOSED_PIPE}")
            }
            Self::Exit(Exit::Code(code)) => write!(f, "exited with code {code}"),
            Self::Exit(Exit::Signal(signal)) => match SIGNAL_NAMES.get(usize::from(*signal)) {
                Some(name) => write!(f, "was killed by signal {signal} (SIG{name})"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::Exit(Exit::OutOfMemory) => f.write_str("ran out of memory and was killed"),
            Self::Exit(Exit::CouldNotStart { cause, .. }) => write!(f, "could not start: {cause}"),
            Self::Exit(Exit::Unhealthy(cause)) => write!(f, "failed its liveness check: {cause}"),
            Self::Exit(Exit::OutputsNotKept(cause)) => {
                write!(f, "left outputs that could not be kept: {cause}")
            }
            Self::Exit(Exit::BadItems(cause)) => {
                write!(f, "wrote items to $GANGER_ITEMS that cannot be used: {cause}")
            }
            Self::Exit(Exit::DiskFull(cause)) => write!(f, "was filling the disk: {cause}"),
            Self::Exit(Exit::OverDiskQuota(cause)) => {
                write!(f, "went over the disk quota: {cause}")
            }
            Self::Exit(Exit::PastDeadline(limit)) => {
                write!(f, "timed out after {limit}, its pod's activeDeadlineSeconds")
            }
            Self::Exit(Exit::OverStorageLimit(cause)) => {
                write!(f, "went over its storage limit: {cause}")
            }
            Self::Exit(Exit::Lost(cause)) => write!(f, "was lost: {cause}"),
            Self::Exit(Exit::Evicted(cause)) => write!(f, "was evicted: {cause}"),
            Self::Timeout(limit) => write!(f, "timed out after {limit}"),
            Self::Silent(limit) => write!(f, "sent no heartbeat for {limit}, and was killed"),
            Self::IdleGpus(limit) => {
                write!(f, "left its GPUs idle for {limit}, its queue's idle_gpu_timeout")
            }
            Self::NeverReady => f.write_str("exited before it was ready"),
            Self::Evicted => f.write_str("was evicted"),
            Self::Abandoned(processes) => write!(f, "was abandoned: {processes} would not end"),
        }
    }
}

/// A failure of one replica, as events and a run's record keep it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedReplica {
    pub task: TaskIx,
    pub index: u32,
    /// The replica's name in messages: `build`, or `worker[3]`.
    pub label: String,
    pub attempt: u32,
    pub fault: Fault,
    pub tolerated: bool,
}

impl fmt::Display for FailedReplica {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.label, self.fault)?;
        if self.attempt > 1 { write!(f, " (attempt {})", self.attempt) } else { Ok(()) }
    }
}
