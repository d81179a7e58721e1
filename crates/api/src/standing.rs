//! What stands until it is removed, and makes jobs: services, schedules and templates.

use std::collections::BTreeMap;

use ganger_spec::{JobId, Name, Overlap, Span};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Job, Reason};

/// It has a job's fields, and is never in a final state. A service's `replicas` are its indexes,
/// of which those that serve are `running`; a stored job's are its live runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Standing)]
pub struct Parent {
    #[serde(flatten)]
    pub job: Job,
    pub revision: u32,
    /// When a suspend or a resume is undone.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub state_until: Option<Timestamp>,
    pub service: Option<Service>,
    /// For a schedule too.
    pub template: Option<Template>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Service {
    /// By index, and then oldest first.
    pub instances: Vec<Instance>,
    /// The latest, whether or not it has ended.
    pub operation: Option<Operation>,
    /// The last ten or so, oldest first.
    pub revisions: Vec<Revision>,
    /// For each index that has had one of late, its last instance that failed.
    pub failures: Vec<InstanceFailure>,
    /// When a scale is undone.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub scaled_until: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Instance {
    pub index: u32,
    pub job: JobId,
    pub revision: u32,
    pub state: InstanceState,
    pub node: Option<Name>,
    /// `HOST:PORT`
    pub address: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum InstanceState {
    Pending,
    Starting,
    /// And in the balancer, if there is one.
    Ready,
    Stopping,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InstanceFailure {
    pub index: u32,
    pub job: JobId,
    pub in_a_row: u32,
    pub message: String,
}

/// A deploy or a bounce.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    pub number: u32,
    /// What it deploys; null for a bounce.
    pub revision: Option<u32>,
    /// Null until it has ended.
    pub outcome: Option<Outcome>,
    /// What it waits for, or how it ended.
    #[serde(flatten)]
    pub why: Reason,
    pub by: Option<Name>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// Of its present step.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub deadline: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub number: u32,
    /// Of its deploy; null while that is under way.
    pub outcome: Option<Outcome>,
    /// The revision that a rollback copied.
    pub copy_of: Option<u32>,
    pub by: Option<Name>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub cron: Option<String>,
    pub time_zone: Option<String>,
    pub overlap: Option<Overlap>,
    pub max_runs: u32,
    /// The next five.
    #[schema(value_type = Vec<String>, format = DateTime)]
    pub next_runs: Vec<Timestamp>,
    pub live_runs: Vec<JobId>,
    pub last_run: Option<JobId>,
}

/// A line of the history of a service, a schedule or a template. The last 200 are kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StandingEvent)]
pub struct ParentEvent {
    /// Rises within what it is about.
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub id: JobId,
    pub name: Name,
    pub kind: String,
    pub message: String,
    pub by: Option<Name>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bounce {
    /// Only this instance.
    pub index: Option<u32>,
    /// A step at a time, and not all at once.
    pub incremental: bool,
    /// The default is 1h.
    pub timeout: Option<Span>,
    /// A request that is sent again with the same key begins no second operation.
    pub key: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub replicas: u32,
    /// Undo it after this long.
    #[serde(default, rename = "for")]
    pub span: Option<Span>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lapse {
    /// Undo it after this long.
    #[serde(rename = "for")]
    pub span: Option<Span>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// The default is the last revision that ran before the present one.
    pub to: Option<u32>,
    /// As for a bounce.
    pub key: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// A request with the key of an earlier one gets that one's job, for as long as it is kept.
    pub key: Option<String>,
}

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

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ParentEventsQuery {
    /// Only those with a greater `seq`.
    pub after: Option<u64>,
    /// Answer only once there is one.
    pub wait: Option<bool>,
}
