//! A job: named tasks, and what applies to all of them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Condition, JobRef, Name, Span, TaskSpec};

/// Environment variables by name.
pub type Env = BTreeMap<String, String>;

/// A job as its author wrote it. What was left out stays out; methods supply the defaults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSpec {
    pub name: Name,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Name>,
    /// Higher goes first within the queue. The default is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// False keeps the job from being evicted, in a queue that allows it to say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemptible: Option<bool>,
    /// Other jobs that must first have `succeeded`, `failed` or `ended`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<JobRef, Condition>,
    /// Counted from the job's first launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// How long the finished job and its logs are kept. The default is 7 days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// Stop the job once this many replicas have failed for good.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u32>,
    /// Relative to the submitter's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// What runs a `run` that is text, such as `bash -l`. The default is `sh`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Whether tasks inherit the submitter's environment. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture_env: Option<bool>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    pub tasks: IndexMap<Name, TaskSpec>,
}

impl JobSpec {
    pub const DEFAULT_TTL: Span = Span::secs(7 * 86_400);

    pub fn new(name: Name, tasks: IndexMap<Name, TaskSpec>) -> Self {
        Self {
            name,
            labels: BTreeMap::new(),
            queue: None,
            priority: None,
            preemptible: None,
            after: BTreeMap::new(),
            timeout: None,
            ttl: None,
            max_failures: None,
            workdir: None,
            shell: None,
            capture_env: None,
            env: Env::new(),
            tasks,
        }
    }

    pub fn ttl(&self) -> Span {
        self.ttl.unwrap_or(Self::DEFAULT_TTL)
    }

    pub fn queue(&self) -> Name {
        self.queue.clone().unwrap_or_else(crate::QueueSpec::default_name)
    }

    pub fn captures_env(&self) -> bool {
        self.capture_env.unwrap_or(true)
    }
}
