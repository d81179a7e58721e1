//! What was submitted, and the core's own model of it.
//!
//! Only `lower` interprets the job that was submitted, and only `submission` and `notification` carry it.
//! The crate's `clippy.toml` keeps every other module from looking at it. `packing` keeps it small.

mod environment;
#[expect(
    clippy::disallowed_types,
    clippy::disallowed_fields,
    reason = "it reads the submitted job"
)]
mod lower;
#[expect(clippy::disallowed_fields, reason = "it makes one submitted job of another")]
mod notification;
mod origin;
mod packing;
mod settings;
#[expect(
    clippy::disallowed_types,
    clippy::disallowed_fields,
    clippy::disallowed_methods,
    reason = "it carries the submitted job"
)]
mod submission;
mod task;

use std::{ops::Deref, sync::Arc};

use ganger_spec::{Graph, Name, Placement, Role, Span, TaskIx, Trigger};

pub use self::{
    environment::{Environment, Piece, PieceContent},
    origin::Origin,
    packing::{PackableSubmission, Packer},
    settings::{Limit, ProcessSettings, Ulimit, Umask},
    submission::{Contact, RunAs, Submission},
    task::Stop,
};
pub(crate) use self::{
    notification::EndedRun,
    task::{Demand, Readiness, ShapeIx, TaskPlan, TeamPlan},
};
use crate::rules::{FailureRules, Section, SuccessRules};

/// A submitted job, lowered into what the lifecycle and the scheduler need to know.
///
/// A plan has three sides. What to run stays in the submission, which is opaque to the core and
/// goes to the engine with each start. What the job needs is a demand for each shape of task, and
/// the graph of its tasks. What follows each event is in two tables of rules, for failure and for
/// success.
///
/// A plan never changes, though a resize, an update, a retry or a task's items may give its job
/// another. It is never stored: it is lowered again from the stored submission.
/// Lowering takes time in proportion to the job, so it is done before the core sees the job.
///
/// While the job waits its submission is packed, and any use of it unpacks it for good. So code that
/// may visit every waiting job reads only the lowered sides.
#[derive(Debug)]
pub struct Plan {
    pub submission: PackableSubmission,
    model: Arc<Model>,
}

/// The lowered sides of a [`Plan`]. Jobs that differ only in what they run can share one.
#[derive(Debug, PartialEq)]
pub struct Model {
    /// The distinct demands, by [`ShapeIx`].
    shapes: Box<[Demand]>,
    tasks: Box<[TaskPlan]>,
    pub graph: Graph,
    gangs: Box<[Box<[TaskIx]>]>,
    /// The helpers, in groups that never run at the same time.
    stages: Box<[Vec<TaskIx>]>,
    team: Option<Box<TeamPlan>>,
    /// The job's limit as it was submitted. `update` puts another in the job's record.
    pub(crate) timeout: Option<Span>,
    pub(crate) suspend_resets_timeout: bool,
    pub(crate) refuses_eviction: bool,
    pub(crate) never_evicts: bool,
    /// Whether a command is to run when a run has ended.
    pub(crate) notifies: bool,
    /// A newer job of the same owner with this key cancels this one.
    pub(crate) supersede_key: Option<Box<str>>,
    pub(crate) failure: FailureRules,
    pub(crate) success: SuccessRules,
    /// The states of tasks that a policy acts on if they last.
    pub(crate) watched: Box<[(TaskIx, Trigger)]>,
    /// Whether it has policies or quotas, so that the end of any attempt may decide the job.
    pub(crate) has_custom_rules: bool,
    /// Whether a policy may restart replicas that have ended, which must then be remembered.
    pub(crate) restarts_ended_replicas: bool,
    /// The most items that one of its tasks may find.
    pub(crate) max_found_items: u32,
    pub(crate) sizing: Sizing,
}

/// Whether the numbers of a job's replicas can change, and whether they have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sizing {
    Fixed,
    Resizable,
    Resized,
}

/// What a queue needs to know of a job in order to accept it.
#[derive(Debug, Clone, Default)]
pub struct QueueTerms {
    pub(crate) queue: Name,
    pub(crate) refuses_eviction: bool,
    /// The longest of the timeouts that the job and its tasks have.
    pub(crate) longest_timeout: Option<Span>,
    pub is_service: bool,
    /// The groups of the job's owner.
    pub groups: Vec<String>,
}

impl Deref for Plan {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl Model {
    pub fn tasks(&self) -> impl Iterator<Item = TaskIx> + use<> {
        (0..self.tasks.len() as u32).map(TaskIx)
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// The core's model of a task.
    pub(crate) fn lowered(&self, task: TaskIx) -> &TaskPlan {
        &self.tasks[task.at()]
    }

    pub fn task_name(&self, task: TaskIx) -> &Name {
        &self.lowered(task).name
    }

    /// How many replicas the task is to have. Their indexes are those below that number.
    pub fn replicas(&self, task: TaskIx) -> u32 {
        self.lowered(task).replicas
    }

    /// Whether the task's items are yet to be found.
    pub(crate) fn awaits_items(&self, task: TaskIx) -> bool {
        self.lowered(task).awaits_items
    }

    /// Whether the task was to fan out over what another found, and that was nothing.
    pub(crate) fn has_no_items(&self, task: TaskIx) -> bool {
        self.lowered(task).is_swept && self.replicas(task) == 0
    }

    pub(crate) fn is_source(&self, task: TaskIx) -> bool {
        self.lowered(task).is_source
    }

    pub(crate) fn follows(&self, task: TaskIx) -> bool {
        self.lowered(task).follows
    }

    /// Whether the task follows another or is followed, and so has a [mark](crate::Mark) for each
    /// replica.
    pub fn has_marks(&self, task: TaskIx) -> bool {
        self.follows(task) || self.lowered(task).is_followed
    }

    pub(crate) fn is_resizable(&self) -> bool {
        self.sizing != Sizing::Fixed
    }

    /// Whether no task has a replica. Such a job waits to be resized, and has no verdict meanwhile.
    pub(crate) fn is_empty(&self) -> bool {
        self.is_resizable() && self.tasks.iter().all(|task| task.replicas == 0)
    }

    pub(crate) fn precedence(&self, task: TaskIx) -> i32 {
        self.shapes[self.shape(task).0].precedence
    }

    pub fn role(&self, task: TaskIx) -> Role {
        self.lowered(task).role
    }

    /// Whether the task holds its room while others run: a sidecar, or one that others wait for
    /// to be started or ready. The other tasks are workers.
    pub fn is_helper(&self, task: TaskIx) -> bool {
        self.lowered(task).is_helper
    }

    pub(crate) fn stages(&self) -> &[Vec<TaskIx>] {
        &self.stages
    }

    /// The tasks of the gang that this one is in.
    pub fn gang(&self, task: TaskIx) -> Option<&[TaskIx]> {
        Some(&self.gangs[self.lowered(task).gang? as usize])
    }

    pub(crate) fn has_gangs(&self) -> bool {
        !self.gangs.is_empty()
    }

    /// The task whose replicas form a team.
    pub fn team(&self) -> Option<TaskIx> {
        self.team_plan().map(|team| team.task)
    }

    pub(crate) fn team_plan(&self) -> Option<&TeamPlan> {
        self.team.as_deref()
    }

    pub(crate) fn shape(&self, task: TaskIx) -> ShapeIx {
        self.lowered(task).shape
    }

    /// The group in which a runnable task waits: `None` for a helper, and otherwise its shape.
    pub(crate) fn group(&self, task: TaskIx) -> Option<ShapeIx> {
        (!self.is_helper(task)).then(|| self.shape(task))
    }

    /// The first task of each shape, in the order of the shapes.
    pub(crate) fn shapes(&self) -> impl ExactSizeIterator<Item = TaskIx> {
        self.shapes.iter().map(|demand| demand.first_task)
    }

    /// The demand of each shape.
    pub(crate) fn demands(&self) -> &[Demand] {
        &self.shapes
    }

    pub(crate) fn placement(&self, task: TaskIx) -> &Placement {
        self.shapes[self.shape(task).0].placement()
    }

    pub(crate) fn failure_rules(&self, task: TaskIx) -> Section<'_> {
        self.failure.of_task(task)
    }
}
