//! Ganger's lifecycle and scheduler, as a pure state machine.
//!
//! The core has no IO, clock, thread or random source. A driver gives it inputs and the time,
//! then calls [`Core::step`], commits the changes, and only then carries out the effects and
//! answers its callers. If the commit fails, the driver drops the core and restores a new one.
//!
//! The parts, from the bottom up:
//!
//! - `collections` and `invariant`: small containers, and a way to check indexes.
//! - `units`: times, dates and amounts of resources.
//! - `rules`: the tables of rules for failure and for success, each with its evaluator.
//! - `plan`: a submitted job, lowered once into the small model that the parts above read.
//! - `engine`: the effects that go to an engine, and the reports that come back.
//! - `records`: everything that is stored.
//! - `scheduler`: the nodes, the queues, and who gets room. It knows jobs only by their demands.
//! - `machine`: [`Core`] itself, with its jobs in memory and their lifecycle.

mod collections;
mod engine;
mod invariant;
mod machine;
mod plan;
mod records;
mod rules;
mod scheduler;
mod units;

pub use collections::{Empty, Rare};
pub use engine::{
    AllocationId, AttemptId, Claimant, Effect, Ending, EvictionRequest, Exit, GpuUsage,
    Incarnation, ItemsRequest, NodeInfo, Obstacle, ObstacleKind, Placing, RealSize, Report,
    SharedNode, Spent, Start, Unplaced, Usage, Verdict, Victim,
};
pub use machine::{
    Amendment, BindingLimit, Command, Core, Denial, Footprint, FoundAttempt, FoundState, Holders,
    Holding, Job, MemberCall, NewJob, Output, Part, Refusal, Remains, Rerun, RerunPlanner,
    ResizeError, SoleAttempt, Subset, Update, UpdateError,
};
pub use plan::{
    Contact, Environment, Limit, Model, Origin, PackableSubmission, Packer, Piece, PieceContent,
    Plan, ProcessSettings, QueueTerms, RunAs, Stop, Submission, Ulimit, Umask,
};
pub use records::{
    Allocation, Attempt, AttemptRecord, Awaited, Cause, Change, Checkpoint, Counters, Counts,
    DurationEstimate, Event, EventKind, FailedReplica, Fault, Flag, Freeze, Hold, Holder,
    JobRecord, JobState, Mark, MarkedRange, NodeRecord, Outcome, Parked, ParkedUntil,
    PendingReplicas, Place, Places, PolicyState, ReleaseState, Run, SavedJob, SavedState, Shortage,
    StartBackoff, StopCause, TaskKey, TaskRecord, TaskState, TaskUsage, TeamEnding, TeamMember,
    TeamRecord, Tries, UsageKey, UsageRecord, UserUsage,
};
pub use scheduler::{
    Applied, NODE_LOST_AFTER, NodeCommand, NodeState, NodeStatus, QueueError, QueuePosition,
    QueueStatus, UserStatus,
};
pub use units::{Amounts, ClockChange, Date, Dates, Dimension, Skew, Time};
