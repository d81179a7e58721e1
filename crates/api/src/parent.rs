//! Services, schedules and templates, which stay until they are removed and make jobs.

use std::collections::BTreeMap;

use ganger_spec::{JobId, Name, Overlap, Span};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{job::Job, state::Reason};

/// A service, a schedule or a template. It has a job's fields, but is never in a final state. A
/// service's `replicas` count its indexes, of which those that serve are `running`. Those of a
/// schedule or a template count its live runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Standing)]
pub struct Parent {
    #[serde(flatten)]
    pub job: Job,
    pub revision: u32,
    /// When a suspend or a resume that was only for a while is undone.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub state_until: Option<Timestamp>,
    /// The details of a service; otherwise null.
    pub service: Option<Service>,
    /// The details of a template or a schedule; otherwise null.
    pub template: Option<Template>,
}

/// The instances and the deploys of a service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Service {
    /// The instances by index, and then oldest first.
    pub instances: Vec<Instance>,
    /// The latest deploy or bounce, whether or not it has ended.
    pub operation: Option<Operation>,
    /// The last ten or so revisions, oldest first.
    pub revisions: Vec<Revision>,
    /// The last failure at each index that has had one recently.
    pub failures: Vec<InstanceFailure>,
    /// When a scale that was only for a while is undone.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub scaled_until: Option<Timestamp>,
}

/// One copy of a service, which runs as a job of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Instance {
    pub index: u32,
    pub job: JobId,
    pub revision: u32,
    pub state: InstanceState,
    pub node: Option<Name>,
    /// Where the instance listens, as `HOST:PORT`.
    pub address: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
}

/// How far an instance is from serving.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum InstanceState {
    Pending,
    Starting,
    /// The instance is ready, and in the balancer if there is one.
    Ready,
    Stopping,
}

/// The last instance that failed at one index of a service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InstanceFailure {
    pub index: u32,
    pub job: JobId,
    /// How many instances have failed there in a row.
    pub in_a_row: u32,
    pub message: String,
}

/// A deploy or a bounce.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    pub number: u32,
    /// The revision that is deployed; null for a bounce.
    pub revision: Option<u32>,
    /// How the operation ended; null until it has.
    pub outcome: Option<Outcome>,
    /// What the operation waits for, or how it ended.
    #[serde(flatten)]
    pub why: Reason,
    pub by: Option<Name>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// When the operation's present step runs out of time; null once it has ended.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub deadline: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

/// How a deploy or a bounce ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Overdue,
    Cancelled,
    /// Another deploy took over.
    Superseded,
}

/// One version of a service, made by an apply or a rollback.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub number: u32,
    /// How the revision's deploy ended; null while that is under way.
    pub outcome: Option<Outcome>,
    /// The revision that a rollback copied.
    pub copy_of: Option<u32>,
    pub by: Option<Name>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// The runs of a stored job, and its schedule if it has one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub cron: Option<String>,
    pub time_zone: Option<String>,
    pub overlap: Option<Overlap>,
    pub max_runs: u32,
    /// The next five times at which the schedule is due.
    #[schema(value_type = Vec<String>, format = DateTime)]
    pub next_runs: Vec<Timestamp>,
    pub live_runs: Vec<JobId>,
    pub last_run: Option<JobId>,
}

/// Something that happened to a service, a schedule or a template. The last 200 events of each are
/// kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StandingEvent)]
pub struct ParentEvent {
    /// The event's number, which rises within its service, schedule or template.
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub id: JobId,
    pub name: Name,
    pub kind: String,
    pub message: String,
    pub by: Option<Name>,
}

/// A request to replace a service's instances with new ones of the same revision.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bounce {
    /// Replace only the instance at this index.
    pub index: Option<u32>,
    /// Replace a few instances at a time, and not all at once.
    pub incremental: bool,
    /// How long the bounce may take. The default is 1h.
    pub timeout: Option<Span>,
    /// An idempotency key. A request that repeats a key begins no second operation.
    pub key: Option<String>,
}

/// A request to change the number of a service's instances.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub replicas: u32,
    /// Undo the scale after this long.
    #[serde(default, rename = "for")]
    pub span: Option<Span>,
}

/// How long a suspend or a resume lasts.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lapse {
    /// Undo the change after this long. By default it stays.
    #[serde(rename = "for")]
    pub span: Option<Span>,
}

/// A request to deploy an earlier revision of a service again.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// The revision to go back to. The default is the last that ran before the present one.
    pub to: Option<u32>,
    /// An idempotency key. A request that repeats a key begins no second operation.
    pub key: Option<String>,
}

/// A request to run a template or a schedule now.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    /// Arguments for this run's commands.
    pub args: Vec<String>,
    /// Variables for this run, which override the job's own.
    pub env: BTreeMap<String, String>,
    /// An idempotency key. A request that repeats a key gets the job of the first, for as long as
    /// that is kept.
    pub key: Option<String>,
}

/// What to wait for before a service, a schedule or a template is described.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ParentWaitQuery {
    /// Answer once this operation has ended, and show it in place of the latest.
    pub operation: Option<u32>,
    /// Answer once there is an instance whose job is newer than this.
    pub newer_than: Option<JobId>,
    /// Answer once a suspend or a removal has stopped every instance.
    pub stopped: Option<bool>,
}

/// Which events of a service, a schedule or a template to list.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ParentEventsQuery {
    /// Only events with a greater `seq`.
    pub after: Option<u64>,
    /// Answer only once there is such an event.
    pub wait: Option<bool>,
}
