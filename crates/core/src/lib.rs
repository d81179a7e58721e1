//! Ganger's lifecycle and scheduler, as a pure state machine.
//!
//! The core has no IO, clock, thread or random source. A driver gives it inputs and the time,
//! then calls [`Core::step`], commits the changes, and only then carries out the effects and
//! answers its callers. If the commit fails, the driver drops the core and restores a new one.

mod allocation;
mod amounts;
mod awaiting;
mod cause;
mod dates;
mod engine;
mod environment;
mod event;
mod fault;
mod job;
mod lifecycle;
mod machine;
mod origin;
mod plan;
mod records;
mod scheduler;
mod settings;
mod slots;
mod stages;
mod steering;
mod task;
mod team;
mod time;
mod timers;
mod todo;

pub use allocation::{Allocation, Attempt, StopCause};
pub use amounts::{Amounts, Dimension};
pub use cause::{Cause, Shortage};
pub use dates::{ClockChange, Date, Dates, Skew};
pub use engine::{
    AllocationId, AttemptId, Effect, Ending, Exit, Incarnation, NodeInfo, Obstacle, ObstacleKind,
    Report, SharedNode, Start, Stop, Usage, Verdict,
};
pub use environment::{Environment, Piece, PieceContent};
pub use event::{Event, EventKind};
pub use fault::{FailedReplica, Fault};
pub use job::Job;
pub use lifecycle::{
    BindingLimit, Command, Denial, Freeze, MemberCall, NewJob, Part, Refusal, ReleaseState, Rerun,
    RerunPlanner, StartBackoff, Update, UpdateError,
};
pub use machine::{Core, Footprint, Output};
pub use origin::{Origin, SoleAttempt};
pub use plan::{Contact, Plan, RunAs, Submission};
pub use records::{
    AttemptRecord, Awaited, Change, Counters, Counts, JobRecord, JobState, Outcome, Parked,
    ParkedUntil, Run, SavedJob, SavedState, TaskKey, TaskRecord, Tries,
};
pub(crate) use scheduler::Cluster;
pub use scheduler::{
    Applied, DurationEstimate, Hold, NODE_LOST_AFTER, NodeCommand, NodeRecord, NodeState,
    NodeStatus, QueueError, QueuePosition, QueueStatus, UserStatus, UserUsage,
};
pub use settings::{Limit, ProcessSettings, Ulimit, Umask};
pub use steering::PolicyState;
pub use task::TaskState;
pub use team::{Checkpoint, Flag, Holder, TeamEnding, TeamMember, TeamRecord};
pub use time::Time;
pub use todo::PendingReplicas;
