//! A task: one command, run once or as an array of replicas.
//!
//! A field of [`TaskSpec`] is declared here alone. Job files, their JSON Schema, printing and the
//! API all follow from the struct, and its doc comment is the field's description in both schemas.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{
    Bytes, Command, Condition, Container, Each, Env, ExitCodes, Gang, KubernetesTask, Liveness,
    MemoryLimit, Milli, Mount, Name, Placement, Policy, PortNumber, Probe, Process, Resources,
    Signal, Span, Team,
};

/// One command of a job, with how often it runs, what it needs, what it waits for, and what follows
/// its failure.
///
/// Each copy of the command is a replica, and each try of a replica is an attempt. A field that was
/// left out means its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    /// The container image to run in. Without one, the command is a plain process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The command. Under an image it replaces the entry point and arguments, and may be left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Command,
    /// Arguments for the image's own entry point, when there is no `run`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// What runs a `run` that is text. The default is the job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// The folder that the task starts in, relative to the job's `workdir`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// Variables, which override the job's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    /// How many copies run. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// One replica for each item: of a list, or of those that an earlier task finds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Each>,
    /// One replica for each combination; the last variable changes fastest.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub matrix: IndexMap<String, Vec<String>>,
    /// The most replicas that run at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    /// The task waits for room behind the job's tasks of higher precedence. The default is 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub precedence: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<Gang>,
    /// The replicas cooperate as the members of a team, in epochs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<Team>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// Conditions on other tasks, all of which must hold before this one starts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<Name, Condition>,
    /// Conditions on other tasks, one of which must hold before this one starts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after_any: BTreeMap<Name, Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Probe>,
    /// How many replicas must be ready for the task to be. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<Liveness>,
    /// Further attempts after the first, for each replica.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Retry only these exit codes. Death by signal N counts as 128 + N.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retry_on: Vec<ExitCodes>,
    /// The delay before the first retry; it doubles each time. The default is 1s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_lost: OnLost,
    /// The longest that one attempt may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The time from the stop signal to SIGKILL. The default is 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_signal: Signal,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_scope: StopScope,
    /// The task's failure does not fail the job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_failure: bool,
    /// The task runs beside the others, and is stopped when they have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: bool,
    /// The task runs after all the others, whatever the verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finally: bool,
    /// All replicas draw on one count of `retries`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub share_retries: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    /// How many neighbouring replicas `restart_partition` restarts. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_size: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framework: Option<Framework>,
    /// Ports by name, each with its number in a container, or `any`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub ports: IndexMap<Name, PortNumber>,
    /// The names of a replica under an image. Peers are told the first. The default is
    /// `TASK-INDEX`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
    /// More names that resolve in its containers, each with its address.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub host_aliases: BTreeMap<String, std::net::Ipv4Addr>,
    /// The most memory that an attempt may use. The default is the `memory` that it reserves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<MemoryLimit>,
    /// After an attempt has run out of memory, the next gets this many times as much, up to what
    /// can fit. Without `retries`, a replica is retried for as long as its memory can grow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "2")]
    pub memory_growth: Option<Milli>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// Paths or globs in the working folder, which are kept when an attempt ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// A plain file to which each replica's output is also appended. The path may name variables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Container,
    /// Init steps, which run first, one after another. Each must succeed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init: Vec<Process>,
    /// Processes that run beside `run`. All must succeed, and a failure stops the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<Process>,
    /// The task whose processes this one only hosts, as MPI's workers do. On the host this task is
    /// left out, and the other has its resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts_for: Option<Name>,
    /// Where standard input comes from. The task waits for a client to attach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    /// What the Kubernetes engine makes of a replica, in place of the fields that describe its
    /// processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub kubernetes: Option<KubernetesTask>,
}

impl TaskSpec {
    /// The deadline that the task's pod gives the kubelet.
    pub fn pod_deadline(&self) -> Option<Span> {
        let pod = self.kubernetes.as_ref()?.pod.as_ref()?;
        let seconds = pod["spec"]["activeDeadlineSeconds"].as_u64()?;
        Some(Span::secs(seconds.min(i32::MAX as u64)))
    }

    pub fn role(&self) -> Role {
        if self.sidecar {
            Role::Sidecar
        } else if self.finally {
            Role::Finally
        } else {
            Role::Main
        }
    }

    /// The conditions of `after`, and then those of `after_any`.
    pub fn conditions(&self) -> impl Iterator<Item = (&Name, &Condition)> {
        self.after.iter().chain(&self.after_any)
    }

    /// Whether the task was translated from a manifest, and so keeps Kubernetes' meaning.
    pub fn is_from_manifest(&self) -> bool {
        self.kubernetes.is_some()
    }

    pub fn has_image(&self) -> bool {
        let mut others = self.init.iter().chain(&self.processes);
        self.image.is_some() || others.any(|process| process.image.is_some())
    }

    /// Whether an attempt is more than one plain process.
    pub fn is_pod(&self) -> bool {
        self.has_image() || !self.init.is_empty() || !self.processes.is_empty()
    }

    /// Whether any of the task's main processes has a probe.
    pub fn has_probe(&self) -> bool {
        self.ready.is_some() || self.processes.iter().any(|process| process.ready.is_some())
    }

    /// The most memory that an attempt may use.
    pub fn memory_limit(&self) -> Option<Bytes> {
        let limit = match self.memory_limit {
            Some(MemoryLimit(stated)) => stated,
            None => self.resources.memory,
        };
        limit.filter(|limit| limit.0 > 0)
    }

    pub fn grace(&self) -> Span {
        self.grace.unwrap_or(Span::secs(10))
    }

    /// The delay after a replica's `failures`-th failure, counted from 1.
    pub fn delay_after(&self, failures: u32) -> Span {
        let first = self.backoff.unwrap_or(Span::secs(1));
        let longest = first.max(Span::secs(600));
        first.times(1 << failures.saturating_sub(1).min(40)).min(longest)
    }
}

/// A training framework, whose ranks are told how to find each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    PyTorch,
    TensorFlow,
    Jax,
    Mpi,
    XgBoost,
}

/// The part that a task plays in the end of its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Main,
    Sidecar,
    Finally,
}

/// How a client feeds a task's standard input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Through a pipe. The task's output goes to its log, as usual.
    Pipe,
    /// Through a terminal. The task's output goes to the client alone.
    Terminal,
}

/// What follows an attempt whose outcome cannot be known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLost {
    #[default]
    Retry,
    Fail,
}

/// Who gets the stop signal first: the main program with the shells that wait for it, or every
/// process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopScope {
    #[default]
    Main,
    Tree,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_ten_minutes() {
        let task = TaskSpec { backoff: Some(Span::secs(100)), ..TaskSpec::default() };
        let delays = [1, 2, 3, 4, u32::MAX].map(|failures| task.delay_after(failures));
        assert_eq!(delays, [100, 200, 400, 600, 600].map(Span::secs));
    }
}
