//! Jobs and their tasks, as clients see them.

use std::collections::BTreeMap;

use ganger_spec::{JobId, Name, Role, Span};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    replica::Failure,
    state::{Counts, JobState, Reason, TaskState},
};

/// Whether something is an ordinary job, or makes jobs.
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

/// A summary of a job's current run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub name: Name,
    pub kind: Kind,
    /// The service, schedule or template that made the job.
    pub made_by: Option<JobId>,
    /// The job that runs this one's `notify`, once the run has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notification: Option<JobId>,
    /// The job whose `notify` this one runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notifies_of: Option<JobId>,
    pub namespace: Name,
    pub owner: Name,
    pub labels: BTreeMap<String, String>,
    pub queue: Name,
    /// Jobs with a higher priority go first within their queue.
    pub priority: i32,
    pub state: JobState,
    #[serde(flatten)]
    pub why: Reason,
    /// The final state that a `finishing` job is heading for.
    pub verdict: Option<JobState>,
    /// The number of the current run, from 1. A retry opens the next.
    pub run: u32,
    pub replicas: Counts,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// When a finished job will be removed.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// The token or account whose request cancelled this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<Name>,
}

/// A job after an update or a retry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UpdatedJob {
    #[serde(flatten)]
    pub job: Job,
    /// If a timeout was set, the other limits that would run out before it. At most the shortest 10
    /// are listed.
    #[serde(default)]
    pub binding_limits: Vec<BindingLimit>,
    /// If resources were set, the tasks that have got them. At most the first 100 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_tasks: Vec<Name>,
}

/// A time limit that is shorter than the one that an update has set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BindingLimit {
    /// The task that has the limit; null for the job's own timeout.
    pub task: Option<Name>,
    pub limit: Span,
    /// Which limit it is and how to raise it, in words that may change between releases.
    pub message: String,
}

/// A job with its tasks and its failures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: Job,
    /// The number of tasks in the job, which may be more than `tasks` lists.
    pub task_count: u32,
    /// The tasks, in the order of the file. When there are more than were asked for, those that run
    /// or have failed are chosen first.
    pub tasks: Vec<Task>,
    /// The first few replicas that failed for good in this run.
    pub failures: Vec<Failure>,
    /// The job's team; null unless one of its tasks is a team.
    pub team: Option<Team>,
    /// Whether the tasks run in a snapshot of their `folder`.
    #[serde(default)]
    pub has_snapshot: bool,
}

/// The members of a job's team.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = TeamStatus)]
pub struct Team {
    pub epoch: u64,
    pub members: u32,
    /// The number of members that have joined, and not left.
    pub present: u32,
    /// The number of members that have finished their work.
    pub done: u32,
    /// The number of standbys that the job asks for.
    pub standbys: u32,
}

/// A task of a job, in the current run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub name: Name,
    pub role: Role,
    /// The tasks that this task's `after` and `after_any` name.
    pub after: Vec<Name>,
    pub state: TaskState,
    #[serde(flatten)]
    pub why: Reason,
    pub replicas: Counts,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// What the task runs, as a shell would take it, cut short after 4,096 bytes. Like `image` and
    /// `folder`, it is null unless the caller is the job's owner or an admin.
    pub command: Option<String>,
    pub image: Option<String>,
    /// The folder in which it starts; null if its image decides.
    pub folder: Option<String>,
    /// What one replica reserves, by resource, defaults included. Memory is in bytes.
    #[serde(default)]
    pub resources: BTreeMap<String, f64>,
    /// Up to 10 of the nodes on which it runs, or else on which it has run.
    #[serde(default)]
    pub nodes: Vec<Name>,
    /// The same for GPUs, as they appear in `CUDA_VISIBLE_DEVICES`. A cluster's are not known.
    #[serde(default)]
    pub gpus: Vec<String>,
    /// What its finished attempts really used; null if none was measured.
    pub used: Option<TaskUse>,
}

/// What a task's attempts really used, to set beside its `resources`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskUse {
    /// How many CPUs an attempt kept busy, on average.
    pub mean_cpu: f64,
    /// The most that any one attempt had.
    pub peak_memory_bytes: u64,
    /// The mean utilization of its GPUs, from 0 to 100; null if they were never sampled.
    pub mean_gpu_percent: Option<f64>,
    /// The most that an attempt's processes were seen to have of any one GPU's memory; null if
    /// they were never seen on one.
    pub peak_gpu_memory_bytes: Option<u64>,
}

/// A job that has room, and when it should give that back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Holder {
    #[serde(flatten)]
    pub job: Job,
    /// What it has reserved now, by resource. Memory is in bytes.
    pub holds: BTreeMap<String, f64>,
    /// Up to 10 of the nodes on which it runs.
    pub nodes: Vec<Name>,
    /// When its running attempts should have ended, going by earlier runs or else by `latest_end`;
    /// null if there is nothing to go by.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expected_end: Option<Timestamp>,
    /// When they will have been stopped; null if any has no timeout.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub latest_end: Option<Timestamp>,
}

/// Why a job is in its state, and what holds back each task that waits or was skipped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    #[serde(flatten)]
    pub job: Job,
    /// The tasks that have something to explain, at most 50.
    pub tasks: Vec<Task>,
    /// The job's place among those that wait in its queue, from 1; null if it is not in line.
    pub place_in_line: Option<u64>,
    /// When the job may start, judging by expected durations; null if it is not in line, or there
    /// is nothing to go by.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub estimated_start: Option<Timestamp>,
    /// The job that it waits its turn behind.
    pub behind: Option<Box<Job>>,
    /// Up to 20 of the jobs that have what it waits for, with those first that should end first.
    #[serde(default)]
    pub holders: Vec<Holder>,
    /// The number of such jobs.
    #[serde(default)]
    pub holder_count: u64,
}

/// Something that happened to a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// The event's number, which rises over all jobs.
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub job: JobId,
    pub job_name: Name,
    /// One of `submitted`, `task_started`, `task_ended`, `task_skipped`, `attempt_failed`,
    /// `preempted`, `drained`, `gang_restarted`, `priority_changed`, `updated`, `cancel_requested`,
    /// `held_up`, `policy`, `took_over`, `end_requested`, `suspended`, `resumed`, `requeued`,
    /// `finishing`, `ended` and `retried`.
    pub kind: String,
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// A whole line for people, which names the task where there is one.
    pub message: String,
    /// The token or account whose request caused the event; null if no request did.
    pub by: Option<Name>,
}

/// One line of a watch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Event(Event),
    /// The job's present state. The last line of a watch is one of these, with a final state.
    Job(Box<JobDetail>),
}

/// How many tasks an update describes.
pub const TASKS_WATCHED: usize = 20;
