//! A task: one command, run once or as an array of replicas.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Command, Condition, Container, Env, ExitCodes, Framework, Gang, Item, Liveness, MemoryLimit,
    Mount, Name, Placement, Policy, PortNumber, Probe, Process, Resources, Signal, Span, Team,
    is_default,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Under an image it replaces the entry point and arguments, and may be left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Command,
    /// For the image's own entry point, when there is no `run`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Relative to the job's `workdir`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: Env,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// One replica for each item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Vec<Item>>,
    /// One replica for each combination; the last variable changes fastest.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub matrix: IndexMap<String, Vec<String>>,
    /// The most replicas that run at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<Gang>,
    /// Its replicas cooperate, in epochs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<Team>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// All of these must hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<Name, Condition>,
    /// One of these must hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after_any: BTreeMap<Name, Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Probe>,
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
    /// For one attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// From the stop signal to SIGKILL. The default is 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_signal: Signal,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_scope: StopScope,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_failure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: bool,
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
    /// The default is the `memory` that it reserves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<MemoryLimit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// Paths or globs in the working folder, which are kept when an attempt ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Container,
    /// These run first, one after another, and each must succeed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init: Vec<Process>,
    /// These run beside `run`. All must succeed, and a failure stops the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<Process>,
    /// It only hosts processes that this other task starts, as MPI's workers do. On the host it
    /// is left out, and that task has its resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts_for: Option<Name>,
    /// Where its standard input comes from. It waits for a client to attach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    /// What the Kubernetes engine makes of a replica, in place of the fields that describe its
    /// processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub kubernetes: Option<crate::KubernetesTask>,
}

impl TaskSpec {
    pub fn role(&self) -> Role {
        match (self.sidecar, self.finally) {
            (true, _) => Role::Sidecar,
            (_, true) => Role::Finally,
            _ => Role::Main,
        }
    }

    /// Those of `after`, and then those of `after_any`.
    pub fn conditions(&self) -> impl Iterator<Item = (&Name, &Condition)> {
        self.after.iter().chain(&self.after_any)
    }

    /// Whether it was translated from a manifest, and so keeps Kubernetes' meaning.
    pub fn is_from_manifest(&self) -> bool {
        self.kubernetes.is_some()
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

    /// Whether `retry_on` allows a retry after this exit code, or after a failure without one.
    pub fn retries_exit(&self, code: Option<u8>) -> bool {
        let listed = |code| self.retry_on.iter().any(|codes| codes.contains(code));
        self.retry_on.is_empty() || code.is_some_and(listed)
    }
}

/// The part that a task plays in the end of its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Main,
    Sidecar,
    Finally,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Its output goes to its log, as usual.
    Pipe,
    /// Its output goes to the client alone.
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
