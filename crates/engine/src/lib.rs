//! What an engine is: the part of Ganger that starts and stops attempts, and reports what exists.
//!
//! An engine implements [`Engine`] and [`RunningEngine`]. It writes its attempts' output in the
//! [`log`] format, and reads the time from a [`Clock`]. It makes no decision, and never sees the
//! core: the messages that the two exchange are all exported here.
//!
//! The parts, from the bottom up: `clock`, `log`, `items` (what a task finds for others), `meter` (real use), `needs` (the rights that a job would use),
//! `tenure` (whether the store still stands for its installation), `context` (what the server gives an engine) and `interface` (the traits).
//!
//! # The contract
//!
//! - [`Effect`]s reach the engine in order, and any of them may be sent again. Each is keyed by
//!   its attempt or its job, and does nothing more the second time.
//! - [`Report`]s state facts, so they may be late, doubled or reordered.
//! - The engine remembers an attempt from [`Effect::Start`] until [`Effect::Forget`]. After
//!   [`Effect::Resync`] it reports again all that it remembers.
//! - Attempts outlive a [`RunningEngine`]. The next one adopts them, with all that was remembered.
//!
//! The `conformance` crate tests an engine against these rules.

mod clock;
mod context;
mod interface;
mod items;
pub mod log;
mod meter;
mod needs;
mod tenure;

pub use ganger_core::{
    AllocationId, AttemptId, Claimant, Contact, Date, Effect, Ending, EvictionRequest, Exit, Fault,
    FoundAttempt, FoundState, GpuUsage, Incarnation, ItemsRequest, Limit, NodeInfo, Obstacle,
    ObstacleKind, Origin, Placing, Plan, ProcessSettings, RealSize, Remains, Report, RunAs,
    SharedNode, Skew, Spent, Start, Stop, Submission, Time, Ulimit, Umask, Unplaced, Usage,
    Verdict, Victim,
};

pub use self::{
    clock::Clock,
    context::{Context, MayAct, Quotas},
    interface::{Connecting, Connection, Engine, Reporter, Restoring, RunningEngine},
    items::{ITEMS_FILE, ITEMS_FOLDER, read_items},
    meter::{JobUse, Measurement, Meter},
    needs::Needs,
    tenure::{InheritedIds, Moment, Predecessor, Tenure},
};
