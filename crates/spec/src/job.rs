//! A job: named tasks, and what applies to all of them.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Condition, File, FileSet, Framework, JobRef, Name, Policy, Role, Schedule, Span, SuccessRule,
    TaskSpec, is_default,
};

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
    /// It cancels its owner's earlier jobs that have the same key and have not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersede: Option<String>,
    /// Other jobs that must first have `succeeded`, `failed` or `ended`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<JobRef, Condition>,
    /// Counted from the job's first launch.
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
    /// Relative to the submitter's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// What runs a `run` that is text, such as `bash -l`. The default is `bash -e -o pipefail`, or
    /// `sh -e` where there is no bash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Whether tasks inherit the submitter's environment. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture_env: Option<bool>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    /// It waits for `resume` before anything runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// Nothing of it starts before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<jiff::Timestamp>,
    /// Of its output, about this much of the latest is kept. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_limit: Option<crate::Bytes>,
    /// For the tasks that look like its ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framework: Option<Framework>,
    /// Ignore images, and run the commands as plain processes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_host: bool,
    /// For every task that is no sidecar or `finally`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    /// How many restarts policies may order; the next fails the job. The default is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_restarts: Option<u32>,
    /// One of these must be met, and is enough.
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
    pub kubernetes: Option<crate::KubernetesJob>,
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
            supersede: None,
            after: BTreeMap::new(),
            timeout: None,
            suspend_resets_timeout: false,
            ttl: None,
            max_failures: None,
            workdir: None,
            shell: None,
            capture_env: None,
            env: Env::new(),
            suspended: false,
            schedule: None,
            at: None,
            log_limit: None,
            framework: None,
            on_host: false,
            policies: Vec::new(),
            max_restarts: None,
            succeed_when: Vec::new(),
            tasks,
            files: BTreeMap::new(),
            kubernetes: None,
        }
    }

    pub fn ttl(&self) -> Span {
        self.ttl.unwrap_or(Self::DEFAULT_TTL)
    }

    pub fn queue(&self) -> Name {
        self.queue.clone().unwrap_or_else(crate::QueueSpec::default_name)
    }

    /// The tasks that another waits for to be started or ready.
    pub(crate) fn awaited_alongside(&self) -> BTreeSet<&Name> {
        let conditions = self.tasks.values().flat_map(TaskSpec::conditions);
        conditions.filter(|(_, it)| it.runs_alongside()).map(|(name, _)| name).collect()
    }

    /// Those that apply to the task, in the order in which they are tried.
    pub fn policies_of<'a>(&'a self, task: &'a TaskSpec) -> impl Iterator<Item = &'a Policy> {
        task.policies.iter().chain(self.policies.iter().filter(|_| task.role() == Role::Main))
    }

    pub fn all_policies(&self) -> impl Iterator<Item = &Policy> {
        self.tasks.values().flat_map(|task| &task.policies).chain(&self.policies)
    }

    /// Whether a policy can run a replica again after it has ended, so that each is remembered.
    pub fn revives_replicas(&self) -> bool {
        let at_once =
            |it: &Policy| it.action == crate::Action::RestartReplica && it.after.is_none();
        self.all_policies().any(|policy| policy.action.restarts() && !at_once(policy))
    }

    pub fn captures_env(&self) -> bool {
        self.capture_env.unwrap_or(true)
    }
}
