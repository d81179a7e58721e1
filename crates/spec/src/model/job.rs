//! A job: named tasks, and what applies to all of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{
    Action, Bytes, Command, Env, File, FileSet, Framework, JobCondition, JobRef, KubernetesJob,
    Name, Policy, QueueSpec, Schedule, Span, SuccessRule, TaskSpec,
};

/// A job as its author wrote it: named tasks, and the settings that apply to all of them.
///
/// A field that was left out stays out when the job is stored or printed, and means its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobSpec {
    pub name: Name,
    /// Names and values by which jobs can be selected.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The queue that the job waits in. The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Name>,
    /// Jobs of higher priority go first within the queue. The default is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// False keeps the job from being evicted, in a queue that allows it to say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemptible: Option<bool>,
    /// False has the job wait for room, and evict nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempts: Option<bool>,
    /// A key. The job cancels its owner's earlier jobs that have the same key and have not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersede: Option<String>,
    /// A limit on how many of the owner's jobs with the same key run at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,
    /// Other jobs, each of which must first meet its condition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<JobRef, JobCondition>,
    /// Other jobs, one of which must first meet its condition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after_any: BTreeMap<JobRef, JobCondition>,
    /// The longest that the job may take, counted from its first launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// A suspend stops the clock of `timeout`, which starts afresh with the next launch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend_resets_timeout: bool,
    /// How long the finished job and its logs are kept. The default is 7 days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// Stop the job once this many replicas have failed for good.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u32>,
    /// The folder that tasks start in, relative to the submitter's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// What runs a `run` that is text, such as `bash -l`. The default is `bash -e -o pipefail`, or
    /// `sh -e` where there is no bash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Whether tasks inherit the submitter's environment. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture_env: Option<bool>,
    /// Variables for every task.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    /// The job waits for `resume` before anything runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// When the job recurs. A job that has one is stored, not run at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// The earliest time at which the job may start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<jiff::Timestamp>,
    /// About how much of the job's latest output is kept. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_limit: Option<Bytes>,
    /// A command that runs as the job's owner once the job has ended, even if nothing started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<Command>,
    /// The longest that `notify` may take. The default is 5 minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify_timeout: Option<Span>,
    /// The image in which `notify` runs on a cluster. The default is the job's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify_image: Option<String>,
    /// The training framework of the tasks that look like its ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framework: Option<Framework>,
    /// Ignore images, and run the commands as plain processes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_host: bool,
    /// Policies for every task that is no sidecar or `finally`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    /// How many restarts policies may order; the next fails the job. The default is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_restarts: Option<u32>,
    /// Rules for success. One of them must be met, and is enough.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeed_when: Vec<SuccessRule>,
    pub tasks: IndexMap<Name, TaskSpec>,
    /// Sets of files for `mounts`, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, BTreeMap<String, File>>)]
    pub files: BTreeMap<Name, FileSet>,
    /// What the Kubernetes engine makes for the job as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub kubernetes: Option<KubernetesJob>,
}

/// Has the jobs of one owner that share a key take turns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Concurrency {
    pub key: String,
    /// The job gets a turn only while fewer than this many others have one.
    #[schema(value_type = u32, minimum = 1)]
    pub limit: NonZeroU32,
}

impl JobSpec {
    pub const DEFAULT_TTL: Span = Span::secs(7 * 86_400);

    pub fn new(name: Name, tasks: IndexMap<Name, TaskSpec>) -> Self {
        Self { name, tasks, ..Self::default() }
    }

    pub fn ttl(&self) -> Span {
        self.ttl.unwrap_or(Self::DEFAULT_TTL)
    }

    pub fn queue(&self) -> Name {
        self.queue.clone().unwrap_or_else(QueueSpec::default_name)
    }

    /// The jobs that `after` and `after_any` name.
    pub fn awaited_jobs(&self) -> impl Iterator<Item = &JobRef> {
        self.after.keys().chain(self.after_any.keys())
    }

    /// The tasks that another waits for to be started or ready.
    pub(crate) fn awaited_alongside(&self) -> BTreeSet<&Name> {
        let conditions = self.tasks.values().flat_map(TaskSpec::conditions);
        conditions
            .filter(|(_, condition)| condition.runs_alongside())
            .map(|(name, _)| name)
            .collect()
    }

    pub fn all_policies(&self) -> impl Iterator<Item = &Policy> {
        self.tasks.values().flat_map(|task| &task.policies).chain(&self.policies)
    }

    pub(crate) fn has_restart_policy(&self) -> bool {
        self.all_policies().any(|policy| policy.action.restarts())
    }

    /// Whether a policy can run a replica again after it has ended, so that each is remembered.
    pub fn restarts_ended_replicas(&self) -> bool {
        let is_immediate =
            |policy: &Policy| policy.action == Action::RestartReplica && policy.after.is_none();
        self.all_policies().any(|policy| policy.action.restarts() && !is_immediate(policy))
    }

    /// Whether the numbers of its replicas may change while it runs.
    pub fn is_resizable(&self) -> bool {
        self.kubernetes.as_ref().is_some_and(|part| part.resizable)
    }

    /// Whether running the job on one machine takes a container runtime.
    pub fn needs_containers(&self) -> bool {
        !self.on_host && self.tasks.values().any(TaskSpec::has_image)
    }

    pub fn uses_frameworks(&self) -> bool {
        self.framework.is_some() || self.tasks.values().any(|task| task.framework.is_some())
    }

    pub fn captures_env(&self) -> bool {
        self.capture_env.unwrap_or(true)
    }
}
