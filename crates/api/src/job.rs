//! Jobs and their tasks, as clients see them.

use std::collections::BTreeMap;

use ganger_spec::{JobId, Name, Role, Span};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Pending,
    Running,
    Suspended,
    /// The verdict is known, and processes or `finally` tasks remain.
    Finishing,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Job,
    /// The job of one instance of a service.
    Instance,
    Service,
    Schedule,
    Template,
}

/// Why something is in its state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    /// A code for programs, such as `exit_code`; null when there is nothing to explain.
    pub reason: Option<String>,
    /// The same in words, which may change between releases.
    pub message: Option<String>,
}

/// Replicas by what became of them in the current run. They add up to `total`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub total: u64,
    pub pending: u64,
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub skipped: u64,
    pub cancelled: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub name: Name,
    pub kind: Kind,
    /// The service, schedule or template that made it.
    pub made_by: Option<JobId>,
    pub namespace: Name,
    pub owner: Name,
    pub labels: BTreeMap<String, String>,
    pub queue: Name,
    /// Higher goes first within the queue.
    pub priority: i32,
    pub state: JobState,
    #[serde(flatten)]
    pub why: Reason,
    /// The final state that a `finishing` job is heading for.
    pub verdict: Option<JobState>,
    /// Counts from 1; `retry` opens the next run.
    pub run: u32,
    pub replicas: Counts,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UpdatedJob {
    #[serde(flatten)]
    pub job: Job,
    /// If a timeout was set, the other limits that run out before it; the shortest 10.
    #[serde(default)]
    pub binding_limits: Vec<BindingLimit>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BindingLimit {
    /// Null for the job's own timeout.
    pub task: Option<Name>,
    pub limit: Span,
    /// Which limit it is and how to raise it, in words that may change between releases.
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: Job,
    pub task_count: u32,
    /// In the order of the file. When there are more than were asked for, those that run or
    /// failed are chosen first.
    pub tasks: Vec<Task>,
    /// The first few replicas that failed for good in this run.
    pub failures: Vec<Failure>,
    /// Null unless one of its tasks is a team.
    pub team: Option<Team>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = TeamStatus)]
pub struct Team {
    pub epoch: u64,
    pub members: u32,
    /// Those that have joined, and not left.
    pub present: u32,
    /// Those that have got to their end.
    pub done: u32,
    /// As many as the job asks for.
    pub standbys: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Pending,
    Running,
    Succeeded,
    Failed,
    Skipped,
    Cancelled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub name: Name,
    pub role: Role,
    /// The tasks that its `after` and `after_any` name.
    pub after: Vec<Name>,
    pub state: TaskState,
    #[serde(flatten)]
    pub why: Reason,
    pub replicas: Counts,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

/// Why a job is in its state, and what holds back each task that waits or was skipped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    #[serde(flatten)]
    pub job: Job,
    /// At most 50.
    pub tasks: Vec<Task>,
    /// Its place among the jobs that wait in its queue, from 1; null if it is not in line.
    pub place_in_line: Option<u64>,
    /// A guess from expected durations; null if it is not in line, or there is nothing to go by.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub estimated_start: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Rises over all jobs.
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub job: JobId,
    pub job_name: Name,
    /// `submitted`, `task_started`, `task_ended`, `task_skipped`, `attempt_failed`,
    /// `preempted`, `drained`, `gang_restarted`, `priority_changed`, `updated`, `cancel_requested`,
    /// `held_up`, `policy`, `took_over`, `end_requested`, `suspended`, `resumed`, `finishing`, `ended` or `retried`.
    pub kind: String,
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// A whole line for people, which names the task where there is one.
    pub message: String,
    /// The token or account that asked for it; null for what nobody asked for.
    pub by: Option<Name>,
}

/// One line of a watch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Event(Event),
    /// The last line is one of these, with a final state.
    Job(Box<JobDetail>),
}

/// How many tasks an update describes.
pub const TASKS_WATCHED: usize = 20;
