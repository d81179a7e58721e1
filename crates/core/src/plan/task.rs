//! The core's model of a task: what it needs, how it is timed and stopped, and whom it runs with.

use std::sync::LazyLock;

use ganger_spec::{Milli, Name, Placement, Role, Signal, Span, StopScope, TaskIx};
use serde::{Deserialize, Serialize};

use crate::Amounts;

/// All that the lifecycle and the scheduler know of a task, besides its rules and dependencies.
#[derive(Debug, PartialEq)]
pub(crate) struct TaskPlan {
    pub name: Name,
    pub role: Role,
    pub is_helper: bool,
    pub replicas: u32,
    /// Its replicas have parameters, from `each` or `matrix`.
    pub is_swept: bool,
    /// Its items are yet to be found, and its one replica only stands for them.
    pub awaits_items: bool,
    /// Another task takes its items from what this one writes.
    pub is_source: bool,
    /// Each of its replicas waits for the one with its index in another task.
    pub follows: bool,
    pub is_followed: bool,
    pub parallelism: Option<u32>,
    pub shape: ShapeIx,
    /// The position of its gang among the job's.
    pub gang: Option<u32>,
    /// How many of its replicas its gang needs.
    pub gang_minimum: u32,
    /// How many of its replicas must be ready for the task to be.
    pub ready_minimum: u32,
    /// The limit for one attempt.
    pub timeout: Option<Span>,
    /// The factor by which a replica's memory grows when it has run out.
    pub memory_growth: Option<Milli>,
    /// Its limit is the memory that it reserves, even if that is a queue's default.
    pub has_default_memory_limit: bool,
    pub stop: Stop,
    pub readiness: Readiness,
    /// Exiting before it is ready is a failure, because another task waits for its probe.
    pub must_become_ready: bool,
    /// Its starts may be committed before their turn.
    pub may_start_ahead: bool,
    /// Its command is a script under `pipefail`, whose exit code may come from a closed pipe.
    pub has_pipefail: bool,
}

/// When an attempt that has started counts as ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    OnceStarted,
    OnceReported,
}

/// The position of a [`Demand`] in its plan. Tasks of a job that need the same share a shape, and
/// are scheduled as one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShapeIx(pub(crate) usize);

/// What one replica needs, before its queue and the cluster fill in the defaults.
#[derive(Debug, PartialEq)]
pub(crate) struct Demand {
    pub(super) first_task: TaskIx,
    /// The amounts that the task names.
    pub amounts: Amounts,
    /// The cpu that it usually gets, if it names none.
    pub default_cpu: Option<Milli>,
    pub has_default_memory: bool,
    pub(super) precedence: i32,
    /// `None` if any node will do.
    pub(super) placement: Option<Box<Placement>>,
}

/// A task whose replicas hold member ids and go through epochs together.
#[derive(Debug, PartialEq)]
pub(crate) struct TeamPlan {
    pub task: TaskIx,
    pub members: u32,
    pub standbys: u32,
    /// The names of the links on which members raise flags, in rising order.
    pub links: Vec<Name>,
    /// How long a member may go without a heartbeat.
    pub heartbeat: Option<Span>,
    pub exit_timeout: Span,
}

/// How an attempt is to be stopped. A second stop can bring SIGKILL forward, never put it off, and
/// sends no second signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub signal: Signal,
    pub scope: StopScope,
    /// The time until SIGKILL.
    pub grace: Span,
}

impl Demand {
    pub fn placement(&self) -> &Placement {
        static ANYWHERE: LazyLock<Placement> = LazyLock::new(Placement::default);
        self.placement.as_deref().unwrap_or_else(|| &ANYWHERE)
    }
}
