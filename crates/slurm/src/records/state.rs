//! Slurm's states of a job, and its reasons for them.

use ganger_api::{JobBrief, JobState};

/// The states that a job can have here, in the order in which `squeue` sorts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Cancelled,
    Completed,
    Completing,
    Failed,
    NodeFail,
    OutOfMemory,
    Pending,
    Preempted,
    Running,
    Timeout,
}

const NAMES: [(State, &str, &str); 10] = [
    (State::Cancelled, "CA", "CANCELLED"),
    (State::Completed, "CD", "COMPLETED"),
    (State::Completing, "CG", "COMPLETING"),
    (State::Failed, "F", "FAILED"),
    (State::NodeFail, "NF", "NODE_FAIL"),
    (State::OutOfMemory, "OOM", "OUT_OF_MEMORY"),
    (State::Pending, "PD", "PENDING"),
    (State::Preempted, "PR", "PREEMPTED"),
    (State::Running, "R", "RUNNING"),
    (State::Timeout, "TO", "TIMEOUT"),
];

/// No job is ever in one of these, but filters name them.
const UNUSED: &str = "BF BOOT_FAIL CF CONFIGURING DL DEADLINE RD RESV_DEL_HOLD RF REQUEUE_FED RH \
    REQUEUE_HOLD RQ REQUEUED RS RESIZING RV REVOKED SE SPECIAL_EXIT SI SIGNALING SO STAGE_OUT S \
    SUSPENDED ST STOPPED";

impl State {
    pub const LIVE: [Self; 3] = [Self::Pending, Self::Running, Self::Completing];

    pub fn of(job: &JobBrief) -> Self {
        match job.state {
            JobState::Succeeded => Self::Completed,
            JobState::Cancelled => Self::Cancelled,
            JobState::Finishing => Self::Completing,
            JobState::Failed => Self::of_failure(job),
            _ if job.running > 0 => Self::Running,
            // Between two runs, too: clients take most other states for final.
            _ => Self::Pending,
        }
    }

    fn of_failure(job: &JobBrief) -> Self {
        let of_attempt = job.latest.as_ref().and_then(|attempt| attempt.why.reason.as_deref());
        for reason in [job.reason.as_deref(), of_attempt] {
            match reason {
                Some("timeout") => return Self::Timeout,
                Some("out_of_memory") => return Self::OutOfMemory,
                Some("lost") => return Self::NodeFail,
                Some("evicted") => return Self::Preempted,
                Some("dependency_failed") => return Self::Cancelled,
                _ => {}
            }
        }
        Self::Failed
    }

    /// Reads a list of states by either of their names, or `all`. `None` if one is unknown.
    pub fn parse_list(list: &str) -> Option<Vec<Self>> {
        let mut states = Vec::new();
        for name in crate::values::items(&list.to_ascii_uppercase()) {
            let named =
                NAMES.iter().filter(|(_, short, long)| [*short, *long, "ALL"].contains(&name));
            let before = states.len();
            states.extend(named.map(|(state, ..)| *state));
            if states.len() == before && !UNUSED.split(' ').any(|unused| unused == name) {
                return None;
            }
        }
        Some(states)
    }

    pub fn is_final(self) -> bool {
        !Self::LIVE.contains(&self)
    }

    pub fn short(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub fn long(self) -> &'static str {
        NAMES[self as usize].2
    }
}

/// Slurm's name for the reason that has this code in Ganger, if it has one.
pub(super) fn reason_for(code: &str) -> Option<&'static str> {
    Some(match code {
        "completed" | "cancelled" | "superseded" => "None",
        "dependency" | "concurrency" => "Dependency",
        "dependency_failed" => "DependencyNeverSatisfied",
        "scheduled" | "backoff" => "BeginTime",
        "resources" | "gang" => "Resources",
        "queued" => "Priority",
        "suspended" | "suspending" => "JobHeldUser",
        "queue_paused" | "frozen" => "PartitionDown",
        "queue_ceiling" => "QOSGrpResourceLimit",
        "user_ceiling" => "QOSMaxResourcePerUserLimit",
        "no_node" => "ReqNodeNotAvail",
        "unschedulable" => "BadConstraints",
        "exit_code" => "NonZeroExitCode",
        "signal" => "RaisedSignal",
        "could_not_start" => "JobLaunchFailure",
        "timeout" => "TimeLimit",
        "out_of_memory" => "OutOfMemory",
        "lost" => "NodeDown",
        _ => return None,
    })
}
