//! What the core asks to have stored.
//!
//! Everything else is derived from these records when the core is restored, so a change that
//! affects many tasks, such as a cancel, is still a small write. The serialized names are the
//! store's format: a field that is renamed here keeps its stored name with `serde(rename)`.

mod allocation;
mod cause;
mod change;
mod event;
mod fault;
mod granted;
mod job;
mod marks;
mod pending;
mod phase;
mod policy_state;
mod scheduling;
mod task;
mod team;
mod usage;

pub use allocation::{Allocation, Attempt, StopCause};
pub(crate) use allocation::{GangWait, Presence, Recall, WriteOff};
pub use cause::{Cause, Shortage};
pub use change::{Change, Counters, SavedJob, SavedState};
pub use event::{Event, EventKind};
pub use fault::{FailedReplica, Fault};
pub(crate) use granted::Granted;
pub use job::{Awaited, Counts, JobRecord, JobState, ReleaseState, Run, StartBackoff};
pub use marks::{Mark, MarkedRange};
pub use pending::PendingReplicas;
pub(crate) use phase::{Phase, Transition};
pub use policy_state::PolicyState;
pub(crate) use policy_state::{DelayedPolicy, Incident, Restarting};
pub use scheduling::{DurationEstimate, Freeze, Hold, NodeRecord, UserUsage};
pub(crate) use scheduling::{LearnedSize, Spot};
pub use task::{
    AttemptRecord, Outcome, Parked, ParkedUntil, TaskKey, TaskRecord, TaskState, Tries,
};
pub use team::{Checkpoint, Flag, Holder, TeamEnding, TeamMember, TeamRecord};
pub use usage::{Place, Places, TaskUsage, UsageKey, UsageRecord};

fn is_zero(count: &u32) -> bool {
    *count == 0
}
