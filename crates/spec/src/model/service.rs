//! A service: instances of one task that are kept running, and how they are replaced.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{Command, JobSpec, Span, TaskSpec};

/// A service: instances of one task that are kept running until the service is removed. Each
/// instance runs as an ordinary job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceSpec {
    /// What an instance is: a job of one task, whose `replicas` is the number of instances.
    pub job: JobSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deploy: Deploy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balancer: Option<Balancer>,
}

/// How instances are replaced, in a deploy or a bounce.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deploy {
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: Rollout,
    /// How many instances are replaced at a time. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// How many instances go first. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canaries: Option<u32>,
    /// How long canaries run before the rest follow. Without it, they wait for `promote`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promote_after: Option<Span>,
    /// The time for each deploy step, and for an instance to become ready. The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// A deploy fails once this many new instances have failed. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u32>,
    /// How long an instance must be ready before it counts. The default is 2s if it has no probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<Span>,
    /// Where there is no room for an extra instance, stop an old one first.
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: bool,
    /// False never runs an instance beside the one that it replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<bool>,
}

/// The order in which a deploy replaces instances.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rollout {
    #[default]
    Rolling,
    AllAtOnce,
    Canary,
}

/// The load balancer that is told when an instance may get requests, and when it no longer may.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Balancer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Command>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<String>,
    /// The time from an instance's removal to its stop. The default is 2s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Span>,
}

impl Deploy {
    pub fn step(&self) -> u32 {
        self.step.unwrap_or(1)
    }

    pub fn timeout(&self) -> Span {
        self.timeout.unwrap_or(Span::secs(600))
    }
}

impl Balancer {
    pub fn drain(&self) -> Span {
        self.drain.unwrap_or(Span::secs(2))
    }
}

impl ServiceSpec {
    pub const MAX_REPLICAS: u32 = 1000;
    /// The fields of a job that a service may set. Any other is refused, so a new field of jobs
    /// stays out of services until it is listed here.
    pub const JOB_FIELDS: &[&str] = &[
        "name",
        "labels",
        "queue",
        "priority",
        "preemptible",
        "preempts",
        "ttl",
        "workdir",
        "shell",
        "env",
        "log_limit",
        "on_host",
        "files",
        "kubernetes",
    ];
    /// The fields of a task that a service may set. Any other is refused.
    pub const TASK_FIELDS: &[&str] = &[
        "image",
        "run",
        "args",
        "log",
        "shell",
        "workdir",
        "env",
        "replicas",
        "resources",
        "placement",
        "ready",
        "live",
        "backoff",
        "grace",
        "stop_signal",
        "stop_scope",
        "ports",
        "host_aliases",
        "memory_limit",
        "mounts",
        "outputs",
        "container",
        "init",
        "processes",
        "kubernetes",
    ];

    /// The service's one task. Panics for an invalid service that has none.
    pub(crate) fn task(&self) -> &TaskSpec {
        &self.job.tasks[0]
    }

    pub fn replicas(&self) -> u32 {
        self.task().replicas.unwrap_or(1)
    }
}
